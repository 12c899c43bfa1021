#include "base/pool.h"

#include <pthread.h>
#include <signal.h>

#include "base/affinity.h"
#include "base/arithmetic.h"
#include "base/memory.h"

#define STACK_BYTES (8 * AF_MIB) /* as is usual on Linux; macOS would give 512 KiB */

typedef struct {
    af_pool *pool;
    pthread_t thread;
} pool_thread;

struct af_pool {
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    _Atomic(af_job *) queue; /* jobs with tasks to start, by priority */
    atomic_bool stopping;
    int thread_count;
    pool_thread *threads;
};

/* Takes the job's tasks without the mutex, until none is left or the queue's first job changes. */
static void run_tasks(af_pool *pool, af_job *job, int thread)
{
    int64_t task;
    while (atomic_load_explicit(&pool->queue, memory_order_relaxed) == job && !pool->stopping &&
           (task = atomic_fetch_add_explicit(&job->started, 1, memory_order_relaxed)) <
               job->task_count)
        job->run(job->context, task, thread);
}

static void dequeue(af_pool *pool, const af_job *job)
{
    _Atomic(af_job *) *place = &pool->queue;
    while (*place && *place != job)
        place = &(*place)->next;
    if (*place)
        *place = job->next;
}

static void *work(void *argument)
{
    pool_thread *self = argument;
    af_pool *pool = self->pool;
    int number = (int)(self - pool->threads);
    pthread_mutex_lock(&pool->mutex);
    while (!pool->stopping) {
        af_job *job = pool->queue;
        if (!job) {
            pthread_cond_wait(&pool->has_work, &pool->mutex);
            continue;
        }
        job->threads++;
        pthread_mutex_unlock(&pool->mutex);
        run_tasks(pool, job, number);
        pthread_mutex_lock(&pool->mutex);
        bool is_taken = job->started >= job->task_count;
        if (is_taken)
            dequeue(pool, job);
        if (--job->threads == 0 && is_taken) {
            pthread_mutex_unlock(&pool->mutex);
            job->finish(job->context, number);
            pthread_mutex_lock(&pool->mutex);
        }
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

static annfeed_status start_threads(af_pool *pool, int threads, annfeed_error *error)
{
    AF_TRY(AF_NEW(pool->threads, threads, error));
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* new threads inherit the mask */
    af_affinity affinity = af_affinity_find();
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int failure = 0;
    while (pool->thread_count < threads && !failure) {
        pool_thread *next = &pool->threads[pool->thread_count];
        next->pool = pool;
        failure = pthread_create(&next->thread, &attributes, work, next);
        if (!failure)
            af_affinity_give(&affinity, next->thread);
        pool->thread_count += !failure;
    }
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return af_fail_system(error, failure, "cannot start %d threads; ask for fewer", threads);
    return ANNFEED_OK;
}

annfeed_status af_pool_create(int threads, af_pool **pool, annfeed_error *error)
{
    AF_TRY(AF_NEW(*pool, 1, error));
    pthread_mutex_init(&(*pool)->mutex, NULL);
    pthread_cond_init(&(*pool)->has_work, NULL);
    annfeed_status status = start_threads(*pool, threads, error);
    if (status != ANNFEED_OK) {
        af_pool_free(*pool);
        *pool = NULL;
    }
    return status;
}

void af_pool_submit(af_pool *pool, af_job *job)
{
    pthread_mutex_lock(&pool->mutex);
    job->started = job->threads = 0;
    _Atomic(af_job *) *place = &pool->queue;
    while (*place && (*place)->priority <= job->priority)
        place = &(*place)->next;
    job->next = *place;
    *place = job;
    if (job->task_count >= pool->thread_count)
        pthread_cond_broadcast(&pool->has_work);
    else
        for (int64_t i = 0; i < job->task_count; i++)
            pthread_cond_signal(&pool->has_work);
    pthread_mutex_unlock(&pool->mutex);
}

void af_pool_free(af_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->mutex);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->mutex);
    for (int i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i].thread, NULL);
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->mutex);
    free(pool->threads);
    free(pool);
}
