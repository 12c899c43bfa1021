/* Keeps the chunks of one stream after another: where they lie, in copies while there is room, and
 * else in the stream's file. Its threads hash, encode and write them while the stream goes on. */
#ifndef AF_SHUFFLE_STREAM_CHUNK_KEEPER_H
#define AF_SHUFFLE_STREAM_CHUNK_KEEPER_H

#include "parallel/parallel.h"
#include "shuffle/stream/stream_tree.h"

#define AF_STREAM_CHUNK_BYTES (256 * AF_KIB)
#define AF_STREAM_MEMORY_DIVISOR 4 /* the share of the budget for copies */

typedef struct af_chunk_keeper af_chunk_keeper;

/* Reports through `parallel`, which it borrows. What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_chunk_keeper_create(const annfeed_shuffle_options *options,
                                                  af_parallel *parallel, af_chunk_keeper **keeper,
                                                  annfeed_error *error);

/* Borrows both. With `is_shared`, all goes to the file, for other processes to open. So it does in
 * every run for a stream that `has_version`. */
void af_chunk_keeper_begin(af_chunk_keeper *keeper, af_stream_tree *tree, const char *path,
                           bool is_shared, bool has_version);

/* The node's next chunk. */
AF_MUST_USE annfeed_status af_chunk_keeper_add(af_chunk_keeper *keeper, af_stream_node *node,
                                               af_bytes chunk, bool is_resident,
                                               annfeed_error *error);

/* Makes all that was added so far readable through the tree. */
AF_MUST_USE annfeed_status af_chunk_keeper_flush(af_chunk_keeper *keeper, annfeed_error *error);

/* The same for good. A shared file is marked with the version. */
AF_MUST_USE annfeed_status af_chunk_keeper_end(af_chunk_keeper *keeper, uint64_t version,
                                               annfeed_error *error);

/* After a failure, this must come before the tree is released. Accepts NULL. */
void af_chunk_keeper_free(af_chunk_keeper *keeper);

#endif
