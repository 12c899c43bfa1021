/* A chunk that several threads need is decoded by the first, into a cache from which all copy. That
 * is the chunk in which two of a window's requests meet, and any that is so tall that most windows
 * need it. The reader's `sharing` says which those are. */
#ifndef AF_ARRAY_SHARED_CHUNK_H
#define AF_ARRAY_SHARED_CHUNK_H

#include "array/reader.h"

/* How many items on the first axis must be read together; 1 if nothing is compressed. */
int64_t af_array_unit_length(const af_array *array);

bool af_chunks_are_kept(const af_reader *reader, const af_array *array);

/* For the located chunk, of which the reader wants items first .. end - 1. */
bool af_chunk_is_shared(const af_reader *reader, int64_t chunk, int64_t first, int64_t end);

/* Opens the located chunk, unless it is absent. Call it between af_reader_begin_array and its end.
 */
AF_MUST_USE annfeed_status af_shared_chunk_open(af_reader *reader, int64_t chunk, bool *is_open,
                                                annfeed_error *error);

#endif
