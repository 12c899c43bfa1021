/* The table of results. */
#ifndef AF_STATS_STATISTICS_H
#define AF_STATS_STATISTICS_H

#include "annfeed/stats.h"
#include "base/memory.h"
#include "base/names.h"

struct annfeed_statistics {
    int64_t row_count;
    af_names names;
    af_buffer columns; /* annfeed_values, which own their data */
    int64_t group_count;
    int64_t *group_codes; /* column after column */
};

/* Adds a column of zeros. `data` is the address of a pointer of that type. */
AF_MUST_USE annfeed_status af_statistics_add(annfeed_statistics *statistics, const char *name,
                                             annfeed_dtype dtype, void *data, annfeed_error *error);

/* The end of a public call: after a failure, frees the table and leaves NULL. */
annfeed_status af_statistics_finish(annfeed_status status, annfeed_statistics **statistics);

#endif
