/* Turns a CSC matrix of any size into a temporary CSR one, in bounded memory. */
#ifndef AF_SHUFFLE_PREPARE_TRANSPOSE_H
#define AF_SHUFFLE_PREPARE_TRANSPOSE_H

#include "anndata/matrix.h"
#include "parallel/parallel.h"

/* Writes the CSR matrix to `name` in the scratch folder, in place of whatever is there. Within each
 * row, entries come in the order of their columns, and repeats in their stored order. Advances the
 * progress by the matrix's rows. */
AF_MUST_USE annfeed_status af_transpose_write(af_parallel *parallel, uint64_t memory,
                                              const char *scratch, const char *name,
                                              const af_matrix *matrix, annfeed_error *error);

/* Replaces the matrix by that result, which keeps the label. Fails unless it was completed. */
AF_MUST_USE annfeed_status af_transpose_open(const char *scratch, const char *name,
                                             af_matrix *matrix, annfeed_error *error);

#endif
