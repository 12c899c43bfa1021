/* Whether the matrix holds the counts that every flavour takes. */
#ifndef AF_STATS_VARIABLE_INPUT_CHECKS_H
#define AF_STATS_VARIABLE_INPUT_CHECKS_H

#include "stats/moments.h"

/* Fails if the sums cannot be those of counts. */
AF_MUST_USE annfeed_status af_check_counts(const af_study *study, const af_moments *moments,
                                           annfeed_error *error);

/* By the sums of the stored values. */
void af_warn_of_fractions(const af_study *study, const af_moments *moments);

/* By some rows from all over, since sums of normalised values do not tell. */
AF_MUST_USE annfeed_status af_warn_of_sampled_fractions(const af_study *study,
                                                        annfeed_error *error);

#endif
