#include "parallel/parallel.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/latch.h"
#include "base/pages.h"
#include "base/pool.h"
#include "base/system.h"

enum {
    REPORT_NANOSECONDS = 100000000
};

struct af_parallel {
    annfeed_observer observer;
    af_pool *pool;
    int size;
    af_thread_tools *workers; /* the leader's last */

    af_task *task;
    void *context;
    af_latch finished;
    af_outcome outcome;

    annfeed_progress stage; /* its fraction is that at its start */
    double stage_end;
    _Atomic int64_t done;
    int64_t next_report;
};

static void rest(af_thread_tools *worker)
{
    af_reader_free(&worker->reader);
    af_encoder_free(worker->encoder);
    af_decoder_free(worker->decoder);
    af_buffer_free(&worker->frame);
    for (size_t i = 0; i < AF_COUNT(worker->buffers); i++)
        af_buffer_free(&worker->buffers[i]);
    *worker = (af_thread_tools){0};
}

static annfeed_status equip(af_thread_tools *worker, annfeed_error *error)
{
    if (!worker->encoder)
        AF_TRY(af_encoder_create(&worker->encoder, error));
    return worker->decoder ? ANNFEED_OK : af_decoder_create(&worker->decoder, error);
}

annfeed_status af_parallel_create(int threads, const annfeed_observer *observer, af_parallel **crew,
                                  annfeed_error *error)
{
    AF_TRY(AF_NEW(*crew, 1, error));
    af_parallel *self = *crew;
    self->observer = observer ? *observer : (annfeed_observer){0};
    self->size = threads;
    self->stage.stage = "opening";
    af_latch_init(&self->finished);
    annfeed_status status;
    AF_CHECK(AF_NEW(self->workers, threads + 1, error));
    AF_CHECK(equip(af_parallel_leader(self), error));
    AF_CHECK(af_pool_create(threads, &self->pool, error));
done:
    if (status != ANNFEED_OK) {
        af_parallel_free(self);
        *crew = NULL;
    }
    return status;
}

void af_parallel_rest(af_parallel *crew)
{
    for (int i = 0; i < crew->size; i++)
        rest(&crew->workers[i]);
    af_reader_free(&af_parallel_leader(crew)->reader);
    af_return_free_memory();
}

void af_parallel_free(af_parallel *crew)
{
    if (!crew)
        return;
    af_pool_free(crew->pool);
    for (int i = 0; crew->workers && i <= crew->size; i++)
        rest(&crew->workers[i]);
    af_latch_destroy(&crew->finished);
    free(crew->workers);
    free(crew);
}

int af_parallel_size(const af_parallel *crew)
{
    return crew->size;
}

af_thread_tools *af_parallel_leader(af_parallel *crew)
{
    return &crew->workers[crew->size];
}

static void run_task(void *context, int64_t task, int number)
{
    af_parallel *crew = context;
    af_thread_tools *worker = &crew->workers[number];
    if (crew->outcome.failed)
        return;
    af_store_give_up_when(&crew->outcome.failed);
    annfeed_error error;
    annfeed_status status = equip(worker, &error);
    if (status == ANNFEED_OK)
        status = crew->task(crew->context, task, worker, &error);
    af_outcome_note(&crew->outcome, status, &error);
}

static void finish(void *context, int worker)
{
    (void)worker;
    af_latch_open(&((af_parallel *)context)->finished);
}

annfeed_status af_parallel_run(af_parallel *crew, int64_t count, af_task *task, void *context,
                               annfeed_error *error)
{
    AF_TRY(af_parallel_report(crew, error));
    if (count == 0)
        return ANNFEED_OK;
    af_job job = {.run = run_task, .finish = finish, .context = crew, .task_count = count};
    crew->task = task;
    crew->context = context;
    crew->outcome.failed = false;
    af_latch_close(&crew->finished);
    af_pool_submit(crew->pool, &job);
    while (!af_latch_wait(&crew->finished, af_nanoseconds() + REPORT_NANOSECONDS)) {
        annfeed_error cancellation;
        if (!crew->outcome.failed)
            af_outcome_note(&crew->outcome, af_parallel_report(crew, &cancellation), &cancellation);
    }
    return af_outcome_status(&crew->outcome, error);
}

static annfeed_status fail_cancelled(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CANCELLED, "interrupted");
}

annfeed_status af_parallel_check(const af_parallel *crew, annfeed_error *error)
{
    return crew->outcome.failed ? fail_cancelled(error) : ANNFEED_OK;
}

void af_parallel_begin_stage(af_parallel *crew, const char *name, int64_t rows, double until)
{
    crew->stage = (annfeed_progress){.stage = name, .total = rows, .fraction = crew->stage_end};
    crew->stage_end = until;
    crew->done = 0;
    crew->next_report = 0;
}

void af_parallel_advance(af_parallel *crew, int64_t rows)
{
    atomic_fetch_add_explicit(&crew->done, rows, memory_order_relaxed);
}

annfeed_status af_parallel_report(af_parallel *crew, annfeed_error *error)
{
    int64_t now = af_nanoseconds();
    if (!crew->observer.progress || now < crew->next_report)
        return ANNFEED_OK;
    crew->next_report = now + REPORT_NANOSECONDS;
    annfeed_progress progress = crew->stage;
    progress.done = af_min(crew->done, progress.total);
    if (progress.total > 0)
        progress.fraction +=
            (crew->stage_end - progress.fraction) * (double)progress.done / (double)progress.total;
    return crew->observer.progress(crew->observer.context, &progress) ? ANNFEED_OK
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
