#include "parallel/parallel.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/latch.h"
#include "base/platform.h"
#include "base/pool.h"
#include "base/system.h"

enum {
    REPORT_NANOSECONDS = 100000000,
    FOLDER_OPENERS = 8,
    REMOTE_OPENERS = 16,
};

struct af_parallel {
    annfeed_observer observer;
    af_pool *pool;
    int size;
    af_thread_tools *all_tools; /* the leader's last */

    af_task *task;
    void *context;
    af_cache *cache; /* the calling thread's */
    af_latch finished;
    af_outcome outcome;

    annfeed_progress phase; /* its fraction is that at its start */
    double phase_end;
    _Atomic int64_t done;
    int64_t next_report;
};

static void rest(af_thread_tools *tools)
{
    af_reader_free(&tools->reader);
    af_encoder_free(tools->encoder);
    af_decoder_free(tools->decoder);
    af_buffer_free(&tools->packet);
    for (size_t i = 0; i < AF_COUNT(tools->buffers); i++)
        af_buffer_free(&tools->buffers[i]);
    *tools = (af_thread_tools){0};
}

static annfeed_status equip(af_thread_tools *tools, annfeed_error *error)
{
    if (!tools->encoder)
        AF_TRY(af_encoder_create(&tools->encoder, error));
    return tools->decoder ? ANNFEED_OK : af_decoder_create(&tools->decoder, error);
}

annfeed_status af_parallel_create(int threads, const annfeed_observer *observer,
                                  af_parallel **parallel, annfeed_error *error)
{
    AF_TRY(AF_NEW(*parallel, 1, error));
    af_parallel *self = *parallel;
    self->observer = observer ? *observer : (annfeed_observer){0};
    self->size = threads;
    self->phase.stage = "opening";
    af_latch_init(&self->finished);
    annfeed_status status;
    AF_CHECK(AF_NEW(self->all_tools, threads + 1, error));
    AF_CHECK(equip(af_parallel_leader(self), error));
    AF_CHECK(af_pool_create(threads, &self->pool, error));
done:
    if (status != ANNFEED_OK) {
        af_parallel_free(self);
        *parallel = NULL;
    }
    return status;
}

void af_parallel_rest(af_parallel *parallel)
{
    for (int i = 0; i < parallel->size; i++)
        rest(&parallel->all_tools[i]);
    af_reader_free(&af_parallel_leader(parallel)->reader);
    af_return_free_memory();
}

void af_parallel_free(af_parallel *parallel)
{
    if (!parallel)
        return;
    af_pool_free(parallel->pool);
    for (int i = 0; parallel->all_tools && i <= parallel->size; i++)
        rest(&parallel->all_tools[i]);
    af_latch_destroy(&parallel->finished);
    free(parallel->all_tools);
    free(parallel);
}

int af_parallel_size(const af_parallel *parallel)
{
    return parallel->size;
}

af_thread_tools *af_parallel_leader(af_parallel *parallel)
{
    return &parallel->all_tools[parallel->size];
}

static void run_task(void *context, int64_t task, int number)
{
    af_parallel *parallel = context;
    af_thread_tools *tools = &parallel->all_tools[number];
    if (parallel->outcome.failed)
        return;
    af_cache_use(parallel->cache);
    af_store_give_up_when(&parallel->outcome.failed);
    annfeed_error error;
    annfeed_status status = equip(tools, &error);
    if (status == ANNFEED_OK)
        status = parallel->task(parallel->context, task, tools, &error);
    af_outcome_note(&parallel->outcome, status, &error);
}

static void finish(void *context, int tools)
{
    (void)tools;
    af_latch_open(&((af_parallel *)context)->finished);
}

annfeed_status af_parallel_run(af_parallel *parallel, int64_t count, af_task *task, void *context,
                               annfeed_error *error)
{
    AF_TRY(af_parallel_report(parallel, error));
    if (count == 0)
        return ANNFEED_OK;
    af_job job = {.run = run_task, .finish = finish, .context = parallel, .task_count = count};
    parallel->task = task;
    parallel->context = context;
    parallel->cache = af_cache_in_use();
    parallel->outcome.failed = false;
    af_latch_close(&parallel->finished);
    af_pool_submit(parallel->pool, &job);
    while (!af_latch_wait(&parallel->finished, af_nanoseconds() + REPORT_NANOSECONDS)) {
        annfeed_error cancellation;
        if (!parallel->outcome.failed)
            af_outcome_note(&parallel->outcome, af_parallel_report(parallel, &cancellation),
                            &cancellation);
    }
    return af_outcome_status(&parallel->outcome, error);
}

typedef struct {
    af_task *task;
    void *context;
    pthread_mutex_t mutex; /* for changing the next two */
    _Atomic int64_t first_failed;
    annfeed_error error;
} ordered_run;

static annfeed_status run_unless_late(void *context, int64_t task, af_thread_tools *tools,
                                      annfeed_error *error)
{
    ordered_run *run = context;
    if (task > run->first_failed || run->task(run->context, task, tools, error) == ANNFEED_OK)
        return ANNFEED_OK;
    pthread_mutex_lock(&run->mutex);
    if (task < run->first_failed) {
        run->first_failed = task;
        run->error = *error;
    }
    pthread_mutex_unlock(&run->mutex);
    return ANNFEED_OK;
}

annfeed_status af_parallel_run_ordered(af_parallel *parallel, int64_t count, af_task *task,
                                       void *context, annfeed_error *error)
{
    ordered_run run = {task, context, PTHREAD_MUTEX_INITIALIZER, .first_failed = count};
    AF_TRY(af_parallel_run(parallel, count, run_unless_late, &run, error));
    if (run.first_failed < count && error)
        *error = run.error;
    return run.first_failed < count ? run.error.status : ANNFEED_OK;
}

int annfeed_useful_openers(const char *path, bool is_remote)
{
    struct stat about;
    if (is_remote)
        return REMOTE_OPENERS;
    return path && stat(path, &about) == 0 && S_ISREG(about.st_mode) ? 1 : FOLDER_OPENERS;
}

int af_opening_threads(size_t count, int threads, int useful)
{
    int64_t most = af_min(threads, useful);
    return (int)af_max(af_min((int64_t)count, most), 1);
}

static annfeed_status fail_cancelled(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CANCELLED, "interrupted");
}

annfeed_status af_parallel_check(const af_parallel *parallel, annfeed_error *error)
{
    return parallel->outcome.failed ? fail_cancelled(error) : ANNFEED_OK;
}

void af_parallel_begin_phase(af_parallel *parallel, const char *name, int64_t rows, double until)
{
    parallel->phase =
        (annfeed_progress){.stage = name, .total = rows, .fraction = parallel->phase_end};
    parallel->phase_end = until;
    parallel->done = 0;
    parallel->next_report = 0;
}

void af_parallel_advance(af_parallel *parallel, int64_t rows)
{
    atomic_fetch_add_explicit(&parallel->done, rows, memory_order_relaxed);
}

annfeed_status af_parallel_report(af_parallel *parallel, annfeed_error *error)
{
    int64_t now = af_nanoseconds();
    if (!parallel->observer.progress || now < parallel->next_report)
        return ANNFEED_OK;
    parallel->next_report = now + REPORT_NANOSECONDS;
    annfeed_progress progress = parallel->phase;
    progress.done = af_min(parallel->done, progress.total > 0 ? progress.total : INT64_MAX);
    if (progress.total > 0)
        progress.fraction += (parallel->phase_end - progress.fraction) * (double)progress.done /
                             (double)progress.total;
    return parallel->observer.progress(parallel->observer.context, &progress)
               ? ANNFEED_OK
               : fail_cancelled(error);
}

void af_notify(const annfeed_observer *observer, bool is_warning, const char *format, ...)
{
    if (!observer || !observer->notice)
        return;
    annfeed_error text;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text.message, sizeof text.message, format, arguments);
    va_end(arguments);
    observer->notice(observer->context, text.message, is_warning);
}
