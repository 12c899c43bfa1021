/* Sums of rows that hold only counts. They are whole numbers and so exact in any order, which lets
 * each thread add up the rows that it has just decoded. */
#ifndef AF_STATS_COUNTS_H
#define AF_STATS_COUNTS_H

#include "stats/study.h"

/* Of a group's non-zero values of a gene. Those above its limit are only counted, as `clipped`. */
typedef struct {
    uint64_t count;
    uint64_t sum;
    uint64_t squares;
    uint64_t clipped;
} af_count_sums;

/* One thread's. Set the first two members; it can then be freed. */
typedef struct {
    const af_study *study;
    const double *limits; /* for each group and gene; or NULL */
    af_count_sums *sums;
    uint64_t *words; /* sums of addends (kernel/addends.h) that are not yet in `sums` */
    int *word_rows;  /* for each group */
    uint16_t *left;  /* the places in a row of the counts that no word took */
    af_outliers outliers;
} af_count_tables;

/* Whether each thread can afford tables. It must not depend on the threads. */
bool af_counts_fit(const af_study *study);

AF_MUST_USE annfeed_status af_counts_prepare(af_count_tables *tables, annfeed_error *error);
void af_counts_add_row(af_count_tables *tables, int64_t group, const af_row_slot *row);

/* Adds all that the tables have to `total` and `outliers`. */
void af_counts_collect(af_count_tables *tables, af_count_sums *total, af_outliers *outliers);

/* Turns the sums of a pass without limits into those of a pass with them. Returns false, with the
 * sums spoilt, if the study's outliers may lack a count that is above its limit. */
bool af_counts_clip(const af_study *study, const double *limits, af_count_sums *sums);
void af_count_sums_merge(af_count_sums *total, const af_count_sums *more, size_t count);
void af_counts_free(af_count_tables *tables);

#endif
