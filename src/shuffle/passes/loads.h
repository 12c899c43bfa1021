/* The memory that both passes take their rows through, a load at a time. With room for two loads,
 * the threads fill one while they write out the other, so reading, encoding and writing overlap. */
#ifndef AF_SHUFFLE_PASSES_LOADS_H
#define AF_SHUFFLE_PASSES_LOADS_H

#include "shuffle/plan/job.h"

/* The zero value is empty, and can be freed. */
typedef struct {
    af_rows *rows[2]; /* the second may be NULL */
} af_loads;

/* Makes those that the budget has room for, unless they are there. */
AF_MUST_USE annfeed_status af_loads_provide(const af_shuffle_job *job, af_loads *loads,
                                            annfeed_error *error);
void af_loads_free(af_loads *loads);

/* The first two are called between rounds, while no task runs. */
typedef struct {
    /* Sets how many tasks fill the empty `rows`, or AF_NO_MORE_LOADS. */
    annfeed_status (*plan_filling)(void *context, af_rows *rows, int64_t *tasks,
                                   annfeed_error *error);
    /* Sets how many write them out, now that they are sorted and all earlier ones are written. */
    annfeed_status (*plan_writing)(void *context, af_rows *rows, int64_t *tasks,
                                   annfeed_error *error);
    af_task *fill;
    af_task *write;
} af_pass;

#define AF_NO_MORE_LOADS (-1)

AF_MUST_USE annfeed_status af_pass_run(const af_pass *pass, void *context, af_parallel *parallel,
                                       const af_loads *loads, annfeed_error *error);

/* Pass one: reads a segment of the rows, and spills them by bucket. The spill's note is the number
 * of items in each field. Finishes the writer. */
AF_MUST_USE annfeed_status af_distribute(const af_shuffle_job *job, af_parallel *parallel,
                                         const af_loads *loads, int64_t segment,
                                         af_spill_writer *spill, annfeed_error *error);

/* Pass two: puts one dataset's buckets in order, and writes it to `folder`. */
AF_MUST_USE annfeed_status af_collect(const af_shuffle_job *job, af_parallel *parallel,
                                      const af_loads *loads, int64_t dataset, const char *folder,
                                      annfeed_error *error);

#endif
