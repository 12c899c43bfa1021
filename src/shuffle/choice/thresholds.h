/* min_genes and min_counts. The order of the rows follows from which are kept, so they are judged
 * before the plan, by the values of X alone: without its indices, unless it is CSC. */
#ifndef AF_SHUFFLE_CHOICE_THRESHOLDS_H
#define AF_SHUFFLE_CHOICE_THRESHOLDS_H

#include "shuffle/inputs/joined.h"

typedef struct {
    _Atomic int64_t by_genes;
    _Atomic int64_t by_counts;
} af_threshold_drops;

/* Drops the new rows that are still kept and fall short, and adds them to their part's `drops`. */
AF_MUST_USE annfeed_status af_apply_thresholds(af_inputs *inputs, const af_joined *join,
                                               const annfeed_shuffle_options *options,
                                               af_threshold_drops *drops, annfeed_error *error);

#endif
