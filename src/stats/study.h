/* What the passes of one call share: the source, the rows that take part, and their groups. */
#ifndef AF_STATS_STUDY_H
#define AF_STATS_STUDY_H

#include "join/matrices/measured.h"
#include "load/batch.h"
#include "stats/statistics.h"

/* The counts that are large for their gene. With all of them at hand, sums can be clipped without
 * another pass (counts.h). */
typedef struct {
    bool are_wanted;
    bool are_complete;
    af_buffer list;
} af_outliers;

/* What a failed af_study_open leaves must be freed. */
typedef struct {
    annfeed_source *source;
    annfeed_stats_options options;
    int64_t first_row; /* of the mask too */
    int64_t end_row;
    int64_t genes;

    af_reader reader; /* these three are the calling thread's */
    af_measured measured;
    af_buffer numbers;

    /* A group's key is its codes as the digits of one number. They ascend. */
    af_buffer keys;
    int64_t group_count;
    int64_t *n_measured; /* for each group and gene */

    af_outliers outliers;

    int passes_done;
    int passes_expected;
    int64_t next_report;
} af_study;

AF_MUST_USE annfeed_status af_study_open(af_study *study, annfeed_source *source,
                                         const annfeed_stats_options *options,
                                         annfeed_error *error);
void af_study_free(af_study *study);

static inline bool af_study_takes(const af_study *study, int64_t row)
{
    return !study->options.mask || study->options.mask[row - study->first_row];
}

/* How many of these rows take part. */
int64_t af_study_count(const af_study *study, int64_t first, int64_t end);

/* Writes the next rows that take part, from `*next` to at most `end`, and returns their count. */
int64_t af_study_list(const af_study *study, int64_t *next, int64_t end, int64_t most,
                      int64_t *rows);

/* Sets `numbers` to the int32 set of measured genes of each of these ascending rows. */
AF_MUST_USE annfeed_status af_study_read_sets(af_study *study, const int64_t *rows, int64_t count,
                                              annfeed_error *error);

/* Calls the observer if that is due; fails if it cancels. */
AF_MUST_USE annfeed_status af_study_report(af_study *study, const char *stage, int64_t row,
                                           double share_of_pass, annfeed_error *error);
annfeed_status af_fail_interrupted(annfeed_error *error);

/* groups.c */

/* Sets the keys, the count and `n_measured`, without reading the matrix. */
AF_MUST_USE annfeed_status af_find_groups(af_study *study, annfeed_error *error);

/* -1 for a row in none; 0 for all if no groups were looked for. */
int64_t af_group_of_row(const af_study *study, const af_annotations *window, int64_t position);

AF_MUST_USE annfeed_status af_list_groups(const af_study *study, annfeed_statistics *statistics,
                                          annfeed_error *error);

#endif
