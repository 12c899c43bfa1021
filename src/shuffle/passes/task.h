/* The heavy work of a shuffle, in tasks that can be done here or by a worker. A task needs the
 * results of all earlier phases, and nothing of its own phase. */
#ifndef AF_SHUFFLE_PASSES_TASK_H
#define AF_SHUFFLE_PASSES_TASK_H

#include "shuffle/passes/loads.h"

typedef enum {
    AF_TRANSPOSING, /* a task for each matrix of each part; only one that is CSC has work to do */
    AF_READING,     /* for each segment */
    AF_WRITING,     /* for each dataset */
    AF_TAKING_IN,   /* for each input; comes before the plan, and only as a worker's task */
    AF_TASK_PHASE_COUNT
} af_task_phase;

typedef struct {
    af_task_phase phase;
    int64_t number;
} af_shuffle_task;

typedef struct {
    char text[40];
} af_result_name;

int64_t af_task_count(const af_shuffle_job *job, af_task_phase phase);
int64_t af_task_rows(const af_shuffle_job *job, af_shuffle_task task);
af_result_name af_task_name(af_shuffle_task task);

/* The number that a runner knows it by. */
int64_t af_task_id(af_shuffle_task task);
AF_MUST_USE annfeed_status af_task_of_id(const af_shuffle_job *job, int64_t id,
                                         af_shuffle_task *task, annfeed_error *error);

/* A dataset becomes `folder` itself; any other result is put there under its name. But a segment
 * that fits in what is left of `memory`, which may be NULL, stays there and becomes part of the job
 * at once. Advances the progress by the task's rows. The caller frees `loads`. */
AF_MUST_USE annfeed_status af_task_perform(af_shuffle_job *job, af_parallel *parallel,
                                           af_loads *loads, af_spill_memory *memory,
                                           af_shuffle_task task, const char *folder,
                                           annfeed_error *error);

/* Makes a result in the scratch folder part of the job, unless it is already. Fails if it is not
 * there, or not whole. Not for datasets. */
AF_MUST_USE annfeed_status af_task_open_result(af_shuffle_job *job, af_shuffle_task task,
                                               annfeed_error *error);

#endif
