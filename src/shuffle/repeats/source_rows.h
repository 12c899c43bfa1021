/* Whether two choices from one file have a row in common, by the rows' numbers in that file. */
#ifndef AF_SHUFFLE_REPEATS_SOURCE_ROWS_H
#define AF_SHUFFLE_REPEATS_SOURCE_ROWS_H

#include "shuffle/repeats/census.h"

/* The file has that many `rows`. A row whose number is not known counts as common. */
AF_MUST_USE annfeed_status af_have_common_rows(const af_census *a, int32_t a_label,
                                               const af_census *b, int32_t b_label, int64_t rows,
                                               af_parallel *parallel, bool *common,
                                               annfeed_error *error);

#endif
