/* Whether two choices from one file have a row in common, by the rows' numbers in that file. */
#ifndef AF_SHUFFLE_REPEATS_SOURCE_ROWS_H
#define AF_SHUFFLE_REPEATS_SOURCE_ROWS_H

#include "shuffle/repeats/census.h"

/* The rows with one label, whose numbers in their file or piece count from `first`. */
typedef struct {
    const af_census *census;
    int32_t label;
    int64_t first;
} af_file_rows;

/* The file has that many `rows`. A row whose number is not known counts as common. */
AF_MUST_USE annfeed_status af_have_common_rows(af_file_rows a, af_file_rows b, int64_t rows,
                                               af_parallel *parallel, bool *common,
                                               annfeed_error *error);

#endif
