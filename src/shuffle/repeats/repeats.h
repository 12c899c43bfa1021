/* Finds inputs whose rows the collection, or an earlier input, has already. */
#ifndef AF_SHUFFLE_REPEATS_REPEATS_H
#define AF_SHUFFLE_REPEATS_REPEATS_H

#include "shuffle/plan/job.h"

/* Notes in the record what a later append will know the new inputs by. Refuses a repeat, unless
 * the options allow it. */
AF_MUST_USE annfeed_status af_refuse_repeats(af_shuffle_job *job, af_parallel *parallel,
                                             annfeed_error *error);

#endif
