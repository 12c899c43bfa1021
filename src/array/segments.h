/* Reads only the wanted segments of a packed chunk, each with its own checksum. */
#ifndef AF_ARRAY_SEGMENTS_H
#define AF_ARRAY_SEGMENTS_H

#include "array/reader.h"

/* Whether its chunks are read in that way. From a server, a whole one costs less than two
 * requests. */
bool af_array_has_segments(const af_array *array);

/* That turns false when a chunk shows that it is of the older kind. This looks at the first now. */
AF_MUST_USE annfeed_status af_segments_probe(const af_array *array, annfeed_error *error);

/* Opens the located chunk, unless it can only be read, or found damaged, as a whole. */
AF_MUST_USE annfeed_status af_segments_open(af_reader *reader, int64_t chunk, bool *is_open,
                                            annfeed_error *error);

/* Reads and checks the segments with items first .. end - 1 of the chunk that it has opened. They
 * stay in that room, for af_decode_segments. */
AF_MUST_USE annfeed_status af_segments_read(af_reader *reader, int64_t first, int64_t end,
                                            af_segment_room *room, annfeed_error *error);

/* Adds what the located chunk is likely to be asked for, for items first .. end - 1. Reads nothing,
 * since waiting for a chunk's head would hold up the requests for all later ones. */
void af_segments_list(const af_reader *reader, int64_t chunk, int64_t first, int64_t end,
                      af_ranges *ranges);

#endif
