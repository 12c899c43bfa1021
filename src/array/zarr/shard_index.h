/* A shard as the cache holds it: one version of the object, and its index in as few bytes as will
 * do, mostly four or eight for a chunk. Messages give the cause, for the caller to prefix. */
#ifndef AF_ARRAY_ZARR_SHARD_INDEX_H
#define AF_ARRAY_ZARR_SHARD_INDEX_H

#include "array/zarr/zarr_array.h"

/* Every window visits shards at random and uses a few entries of each index, so one that had to
 * make room would soon be read again, whole. From this size on, where the index outweighs the
 * object, a shard stays as long as its array. */
#define AF_KEPT_SHARD_BYTES (2 * sizeof(af_object))

/* As it is stored. */
size_t af_shard_index_size(const af_shard_index_form *form);

/* Checks the index and fills `shard`, an empty buffer. `stored` holds the index, or nothing if that
 * is yet to be read from the start of the object, and is overwritten. The object may be absent, or
 * a single chunk. */
AF_MUST_USE annfeed_status af_shard_make(const af_shard_index_form *form, const af_object *object,
                                         af_buffer *stored, af_read_tally *tally, af_buffer *shard,
                                         annfeed_error *error);

const af_object *af_shard_object(af_bytes shard);

/* Sets the place's kind, offset and size, only if the index has a chunk at this entry. */
void af_shard_locate(af_bytes shard, int64_t entry, af_chunk_place *place);

#endif
