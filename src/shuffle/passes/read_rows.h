/* Reads rows of the inputs into memory: joined, sorted within, renamed, and with their keys. */
#ifndef AF_SHUFFLE_PASSES_READ_ROWS_H
#define AF_SHUFFLE_PASSES_READ_ROWS_H

#include "shuffle/plan/job.h"

/* Neighbours among the kept rows of one part, numbered among all that are kept. */
typedef struct {
    size_t part;
    int64_t first;
    int64_t count;
    const uint32_t *suffixes; /* for their names; 0 for none. NULL if no row has one */
} af_row_range;

/* Sets `group` to the rows, or to NULL if there is no room for them. */
AF_MUST_USE annfeed_status af_read_row_range(const af_shuffle_job *job, af_thread_tools *tools,
                                             const af_row_range *range, af_rows *rows,
                                             af_row_group **group, annfeed_error *error);

#endif
