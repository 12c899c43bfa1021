/* Writes the rows of a stream's blocks as the new members of one dataset. */
#ifndef AF_ANNOTATE_BLOCK_WRITER_H
#define AF_ANNOTATE_BLOCK_WRITER_H

#include "anndata/write/metadata.h"
#include "annfeed/row_stream.h"

typedef struct {
    af_array_writer *writer;
    af_array_format format;
    int64_t written; /* along the first axis */
} af_block_array;

/* The zero value can be freed. */
typedef struct {
    af_destination to;
    af_block_array *arrays;
    size_t count;
    af_buffer converted;
} af_block_writer;

/* Fails unless the block is sound and can be stored. `form` is a hash of all in which a stream's
 * blocks must agree. */
AF_MUST_USE annfeed_status af_block_check(const annfeed_row_block *block, int64_t *rows,
                                          uint64_t *form, annfeed_error *error);

/* For a dataset of that many rows, from blocks like this one. */
AF_MUST_USE annfeed_status af_block_writer_open(af_block_writer *self, af_destination to,
                                                const annfeed_row_block *block, int64_t rows,
                                                annfeed_error *error);

/* Adds these rows of the block. */
AF_MUST_USE annfeed_status af_block_writer_put(af_block_writer *self,
                                               const annfeed_row_block *block, int64_t first,
                                               int64_t rows, annfeed_error *error);
AF_MUST_USE annfeed_status af_block_writer_finish(af_block_writer *self, annfeed_error *error);
void af_block_writer_free(af_block_writer *self);

#endif
