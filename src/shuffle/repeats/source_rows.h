/* Whether two choices from one file have a row in common, by the rows' numbers in that file. */
#ifndef AF_SHUFFLE_REPEATS_SOURCE_ROWS_H
#define AF_SHUFFLE_REPEATS_SOURCE_ROWS_H

#include "shuffle/inputs/row_notes.h"
#include "shuffle/repeats/origins.h"

/* The rows of an origin, whose numbers in their file or piece count from `first`. */
typedef struct {
    int32_t origin;
    int64_t first;
} af_file_rows;

/* The file has that many `rows`. A row whose number is not known counts as common. */
AF_MUST_USE annfeed_status af_have_common_rows(const af_origins *origins, const af_row_notes *notes,
                                               af_file_rows a, af_file_rows b, int64_t rows,
                                               bool *common, annfeed_error *error);

#endif
