/* Finds inputs whose rows the collection, or an earlier input, has already. */
#ifndef AF_SHUFFLE_REPEATS_REPEATS_H
#define AF_SHUFFLE_REPEATS_REPEATS_H

#include "shuffle/plan/job.h"

/* Notes in the record what a later append will know the new inputs by. Unless the options allow
 * them, refuses the repeats that this shows, and sets the job's `repeats`, also after a failure. */
AF_MUST_USE annfeed_status af_refuse_repeats(af_shuffle_job *job, af_parallel *parallel,
                                             annfeed_error *error);

/* Pass one shows its rows here, from any thread. `first` is numbered among the kept rows. */
AF_MUST_USE annfeed_status af_repeats_see_rows(const af_shuffle_job *job, af_reader *reader,
                                               size_t part, int64_t first,
                                               const af_row_group *group, annfeed_error *error);

/* After pass one, refuses the repeats whose rows have another order or other names. */
AF_MUST_USE annfeed_status af_refuse_reordered_repeats(const af_shuffle_job *job,
                                                       annfeed_error *error);
void af_repeats_free(struct af_repeats *repeats); /* accepts NULL */

#endif
