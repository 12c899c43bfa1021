/* Turns a small CSC matrix into CSR in memory. */
#ifndef AF_ANNDATA_TRANSPOSE_H
#define AF_ANNDATA_TRANSPOSE_H

#include "anndata/matrix.h"

/* The largest result that is made from a file without being asked. */
#define AF_TRANSPOSE_LIMIT (256 * AF_MIB)

/* Replaces the matrix, unless the result would take more than `limit` bytes. */
AF_MUST_USE annfeed_status af_transpose_in_memory(af_matrix *matrix, uint64_t limit,
                                                  annfeed_error *error);

#endif
