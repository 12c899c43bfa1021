/* Lays an array's encoded chunks into shard files in the order of their numbers, whatever the order
 * they come in. */
#ifndef AF_ARRAY_ZARR_SHARD_WRITER_H
#define AF_ARRAY_ZARR_SHARD_WRITER_H

#include "base/memory.h"

/* Consecutive chunks of one shard. */
typedef struct {
    int64_t first;
    int64_t count;
    af_buffer bytes;
    af_buffer sizes; /* uint64, one for each chunk */
    bool ends_array; /* then it may hold no chunk */
} af_chunk_run;

typedef struct {
    char text[sizeof "c/9223372036854775807" + ANNFEED_MAX_DIMS * sizeof "/0"];
} af_shard_key;

/* Within the array's folder. */
af_shard_key af_shard_key_of(int ndim, int64_t shard);

typedef struct af_shard_writer af_shard_writer;

/* Borrows `folder`. */
AF_MUST_USE annfeed_status af_shard_writer_create(const char *folder, int ndim,
                                                  int64_t shard_chunks, bool bypasses_cache,
                                                  af_shard_writer **writer, annfeed_error *error);
void af_shard_writer_free(af_shard_writer *writer);

/* Takes the run's memory, and leaves it as the empty run that follows. Writes it if it is its turn,
 * with all that waited for it, and then gives the empty run a buffer to reuse. Threads may call
 * this at once. */
AF_MUST_USE annfeed_status af_shard_writer_add(af_shard_writer *writer, af_chunk_run *run,
                                               annfeed_error *error);

/* Whether every run was written, the one that ends the array too. */
bool af_shard_writer_is_complete(const af_shard_writer *writer);

#endif
