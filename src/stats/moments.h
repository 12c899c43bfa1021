/* The count, sum and spread of each group's values of each gene. */
#ifndef AF_STATS_MOMENTS_H
#define AF_STATS_MOMENTS_H

#include "stats/tally.h"

/* Of the non-zero values. The sums are of their distances from `origin`, which is one of them or,
 * for small counts, 0. So a variance survives a mean that is far larger than the spread. */
typedef struct {
    int64_t count;
    int64_t missing; /* values that are counted nowhere else */
    double origin;
    double sum;
    double squares;
    int32_t lowest; /* see af_median_key; only if the pass notes the range */
    int32_t highest;
} af_moments;

typedef struct {
    double sum;
    double mean;
    double variance; /* with n - 1 */
} af_summary;

/* Of `rows` values, of which the rest are zeros. */
af_summary af_summarize(const af_moments *moments, int64_t rows);
void af_moments_merge(af_moments *total, const af_moments *more);

/* Makes a table for each group and gene, which is to be freed also after a failure. */
AF_MUST_USE annfeed_status af_find_moments(af_study *study, af_pass_settings settings,
                                           af_moments **moments, annfeed_error *error);

/* Makes the same table for values that are cut down to `limits`, one for each group and gene.
 * That takes a pass, unless the outliers that were listed along with `plain` suffice. */
AF_MUST_USE annfeed_status af_clip_moments(af_study *study, af_moments *plain, const double *limits,
                                           af_moments **clipped, annfeed_error *error);

/* medians.c */

enum {
    AF_KEY_SHIFT = 45, /* leaves seven bits of the fraction, and so steps of under 0.8% */
    AF_KEY_BITS = 64 - AF_KEY_SHIFT
};

/* Ascends with the value, which it rounds towards zero. */
static inline int32_t af_median_key(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int32_t size = (int32_t)((bits & INT64_MAX) >> AF_KEY_SHIFT);
    return value < 0 ? -size : size;
}

/* The most passes that af_find_medians takes. */
int af_median_passes(const af_study *study);

/* Writes the median of the non-zero values, given their moments with the range. */
AF_MUST_USE annfeed_status af_find_medians(af_study *study, af_pass_settings settings,
                                           const af_moments *moments, double *medians,
                                           annfeed_error *error);

#endif
