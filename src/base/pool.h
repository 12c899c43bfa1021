/* Threads that share out the tasks of jobs, most urgent job first. */
#ifndef AF_BASE_POOL_H
#define AF_BASE_POOL_H

#include <stdatomic.h>

#include "base/error.h"

#define AF_MAX_THREADS 1024

typedef struct af_pool af_pool;

/* The caller owns a job, and leaves it alone from submitting it until `finish` is called. */
typedef struct af_job {
    void (*run)(void *context, int64_t task, int thread);
    void (*finish)(void *context, int thread); /* after the last task; may submit the job again */
    void *context;
    int64_t task_count; /* at least 1 */
    int64_t priority;   /* lower runs first */

    _Atomic int64_t started;
    int threads; /* that are at work on it */
    _Atomic(struct af_job *) next;
} af_job;

/* Threads are numbered from 0, and take no signals. */
AF_MUST_USE annfeed_status af_pool_create(int threads, af_pool **pool, annfeed_error *error);
void af_pool_submit(af_pool *pool, af_job *job);

/* Lets running tasks end, starts no other, and joins the threads. */
void af_pool_free(af_pool *pool);

#endif
