/* Turns rows that are lists of tokens and of values into those of a CSR matrix. */
#ifndef AF_SHUFFLE_STREAM_TOKEN_ROWS_H
#define AF_SHUFFLE_STREAM_TOKEN_ROWS_H

#include "shuffle/stream/stream_genes.h"

/* The zero value with `genes` set is ready for a stream's first row. */
typedef struct {
    const af_stream_genes *genes;
    int64_t rows;    /* so far */
    int64_t markers; /* that were dropped from them */
    af_buffer indptr, indices, values;
    af_buffer wide, sorting; /* for one row */
} af_token_rows;

/* Converts the block's rows from `first` on, but only as many as the processor's cache holds.
 * The matrix lasts until the next call. */
AF_MUST_USE annfeed_status af_token_rows_convert(af_token_rows *self,
                                                 const annfeed_row_block *block, int64_t first,
                                                 annfeed_matrix *matrix, annfeed_error *error);
void af_token_rows_free(af_token_rows *self);

#endif
