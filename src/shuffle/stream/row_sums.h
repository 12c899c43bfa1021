/* The sum of each row of a stored matrix, in any layout. */
#ifndef AF_SHUFFLE_STREAM_ROW_SUMS_H
#define AF_SHUFFLE_STREAM_ROW_SUMS_H

#include "anndata/matrix.h"
#include "array/reader.h"

/* Adds to `sums`, leaving out NaN as af_kept_sum does. */
AF_MUST_USE annfeed_status af_add_row_sums(af_reader *reader, const af_matrix *matrix, double *sums,
                                           annfeed_error *error);

#endif
