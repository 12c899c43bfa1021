/* Reads the decoded bytes of one stored chunk a piece at a time, for chunks too large to hold. */
#ifndef AF_ARRAY_CHUNK_STREAM_H
#define AF_ARRAY_CHUNK_STREAM_H

#include "array/array.h"

/* Belongs to one thread. It keeps its place, since zstd can only go on or begin again. */
typedef struct af_chunk_stream af_chunk_stream;

enum {
    AF_CHUNK_STREAMS = 3 /* that a thread keeps, for as many columns read in turn */
};

/* Whether the codecs are Blosc, zstd or none, perhaps with crc32c after that. */
bool af_chunk_can_stream(const af_array *array, const af_chunk_place *place);

/* Finds the chunk's stream among a thread's, or begins it in place of the one that has come least
 * far. `place` must last while it is used. */
AF_MUST_USE annfeed_status af_chunk_stream_open(af_chunk_stream **streams, const af_array *array,
                                                const af_chunk_place *place,
                                                af_chunk_stream **stream, annfeed_error *error);

/* What the chunk says that it decodes to; else its stored size. */
uint64_t af_chunk_stream_size(const af_chunk_stream *stream);

AF_MUST_USE annfeed_status af_chunk_stream_read(af_chunk_stream *stream, uint64_t position,
                                                size_t size, void *target, annfeed_error *error);

/* Reads on to the end, so that the checksums are checked. */
AF_MUST_USE annfeed_status af_chunk_stream_check(af_chunk_stream *stream, annfeed_error *error);
void af_chunk_streams_free(af_chunk_stream **streams);

#endif
