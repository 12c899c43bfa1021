/* Reads one stream from start to end. */
#ifndef AF_SHUFFLE_STREAM_READ_STREAM_H
#define AF_SHUFFLE_STREAM_READ_STREAM_H

#include "shuffle/stream/chunk_keeper.h"
#include "shuffle/stream/stream_genes.h"

typedef struct {
    af_stream_tree *tree;
    af_chunk_keeper *keeper; /* which has begun that tree */
    af_parallel *parallel;   /* is advanced by the rows of obs */
    annfeed_folders allowed;
    const af_stream_genes *genes; /* or NULL */
} af_stream_target;

AF_MUST_USE annfeed_status af_read_stream(const annfeed_row_stream *stream, af_stream_target target,
                                          annfeed_error *error);

/* What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_read_stream_genes(const annfeed_row_stream *stream,
                                                af_stream_genes *genes, annfeed_error *error);

/* What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_stream_as_file(af_stream_tree *tree, annfeed_file **file,
                                             annfeed_error *error);

#endif
