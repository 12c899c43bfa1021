/* Reads one stream from start to end. */
#ifndef AF_SHUFFLE_STREAM_READ_STREAM_H
#define AF_SHUFFLE_STREAM_READ_STREAM_H

#include "annfeed/row_stream.h"
#include "shuffle/stream/chunk_keeper.h"

/* Into the tree that the keeper has begun. Advances the progress by the rows of obs. */
AF_MUST_USE annfeed_status af_read_stream(const annfeed_row_stream *stream, annfeed_folders allowed,
                                          af_stream_tree *tree, af_chunk_keeper *keeper,
                                          af_parallel *parallel, annfeed_error *error);

#endif
