/* Finds inputs whose rows the collection, or an earlier input, has already. */
#ifndef AF_SHUFFLE_REPEATS_REPEATS_H
#define AF_SHUFFLE_REPEATS_REPEATS_H

#include "shuffle/plan/job.h"
#include "shuffle/repeats/origins.h"

/* Notes in the record what a later append will know the new inputs by. Unless the options allow
 * repeats, lists the origins and refuses the repeats that the record shows. */
AF_MUST_USE annfeed_status af_refuse_recorded_repeats(af_shuffle_job *job, af_parallel *parallel,
                                                      af_origins *origins, annfeed_error *error);

/* After pass one, refuses all others. */
AF_MUST_USE annfeed_status af_refuse_repeated_rows(const af_shuffle_job *job,
                                                   const af_origins *origins, annfeed_error *error);

#endif
