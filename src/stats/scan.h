/* Streams a study's rows through a loader, and has the loader's threads add up each batch. */
#ifndef AF_STATS_SCAN_H
#define AF_STATS_SCAN_H

#include "stats/tally.h"

typedef struct af_scan af_scan;

/* The rows of a section, which depend on nothing but the source's number of rows. Sections are
 * added up apart and merged in order, so it does not matter which process took which. */
int64_t af_section_rows(const af_study *study);

/* What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_scan_begin(af_study *study, const af_pass *pass,
                                         const af_tally *tally, af_scan **scan,
                                         annfeed_error *error);

/* Adds the next section, in which so many rows take part, to `result`. */
AF_MUST_USE annfeed_status af_scan_section(af_scan *scan, int64_t rows, void *result,
                                           annfeed_error *error);

/* False if the last section left its result as it was, since the threads summed all its rows. */
bool af_scan_has_added(const af_scan *scan);

/* After the last section: adds what the threads have summed on their own. */
void af_scan_finish(af_scan *scan, void *result);
void af_scan_free(af_scan *scan); /* accepts NULL */

#endif
