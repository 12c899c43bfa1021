/* Does the tasks of a shuffle that runs elsewhere. It makes the same plan from the same inputs,
 * which the fingerprint confirms, and writes only in the folders that it is granted. */
#include <pthread.h>

#include "shuffle/cluster/ticket.h"
#include "shuffle/mtx/mtx_inputs.h"
#include "shuffle/plan/settings.h"
#include "store/disk.h"

struct annfeed_shuffle_worker {
    pthread_mutex_t turn;
    af_ticket ticket;
    af_names paths; /* of the inputs, made absolute */
    af_mtx_inputs found;
    af_shuffle_job job;
    af_parallel *parallel;
    af_cache cache;
};

static bool is_wanted(void *context, const annfeed_progress *progress)
{
    (void)progress;
    return !af_worker_dirs_missing(&((annfeed_shuffle_worker *)context)->ticket.dirs);
}

static annfeed_status settle(annfeed_shuffle_worker *self, const annfeed_shuffle_input *inputs,
                             size_t count, const annfeed_shuffle_options *given,
                             annfeed_error *error)
{
    const af_ticket_numbers *numbers = &self->ticket.numbers;
    annfeed_shuffle_options options = given ? *given : (annfeed_shuffle_options){0};
    options.observer = (annfeed_observer){.progress = is_wanted, .context = self};
    options.seed = numbers->seed;
    options.encoding = (annfeed_encoding)numbers->encoding;
    AF_TRY(af_settle_options(inputs, count, &options, &self->job, error));
    /* The plan follows from it, so this machine's own limit has no say. */
    self->job.options.memory = numbers->memory;
    self->job.scratch = self->ticket.scratch;
    self->job.base_layout = json_object_get(self->ticket.base_layout);
    return af_settle_layout(&self->job, NULL, "", error);
}

/* Keeps the path as it was given for the label. */
static annfeed_status locate(annfeed_shuffle_worker *self, annfeed_shuffle_input *input,
                             annfeed_error *error)
{
    if (input->store || !input->path || input->path[0] == '/')
        return ANNFEED_OK;
    AF_TRY(af_names_adopt(&self->paths, af_ticket_resolve(&self->ticket, input->path), error));
    input->label = input->label ? input->label : input->path;
    input->path = self->paths.items[self->paths.count - 1];
    return ANNFEED_OK;
}

static annfeed_status open_inputs(annfeed_shuffle_worker *self, const annfeed_shuffle_input *given,
                                  size_t count, const char *output, annfeed_error *error)
{
    af_shuffle_job *job = &self->job;
    annfeed_shuffle_input *inputs; /* then the output */
    AF_TRY(AF_NEW(inputs, count + 1, error));
    memcpy(inputs, given, count * sizeof *inputs);
    inputs[count] = (annfeed_shuffle_input){.path = output, .store = job->options.store};
    annfeed_status status;
    for (size_t i = 0; i <= count; i++)
        AF_CHECK(locate(self, &inputs[i], error));
    for (af_shuffle_task task = {AF_TAKING_IN, 0}; task.number < (int64_t)count; task.number++)
        AF_CHECK(af_task_open_result(job, task, error));
    job->streams.are_in_use = true;
    status = af_inputs_open(inputs, count, &job->streams,
                            self->ticket.numbers.has_base ? &inputs[count] : NULL, &job->options,
                            &job->inputs, error);
done:
    free(inputs);
    return af_in_context(status, error, "on a worker");
}

static annfeed_status make_plan(annfeed_shuffle_worker *self, const annfeed_shuffle_input *inputs,
                                size_t count, const char *output,
                                const annfeed_shuffle_options *options, annfeed_error *error)
{
    const af_ticket *ticket = &self->ticket;
    const char *missing = af_worker_dirs_missing(&ticket->dirs);
    if (missing)
        return af_fail(error, ANNFEED_ERROR_NOT_FOUND,
                       "%s: a worker cannot see this folder; unless the shuffle has ended, put a "
                       "local output and tmp_dir on storage that all workers share",
                       missing);
    AF_TRY(settle(self, inputs, count, options, error));
    AF_TRY(af_mtx_inputs_find(inputs, count, ticket->origin ? ticket->origin : ".",
                              self->job.options.allow_files, &self->found, error));
    inputs = self->found.items;
    count = self->found.count;
    AF_TRY(af_streams_list(inputs, count, ticket->streams, &self->job.streams, error));
    af_streams *streams = &self->job.streams;
    AF_TRY(af_in_context(af_streams_load_unversioned(streams, error), error, "on a worker"));
    if (!ticket->numbers.has_plan)
        return af_parallel_create(1, NULL, &self->parallel, error);
    AF_TRY(open_inputs(self, streams->inputs, streams->count, output, error));
    AF_TRY(af_job_plan(&self->job, ticket->numbers.dataset_rows, &self->parallel, error));
    if (af_job_fingerprint(&self->job) != ticket->numbers.fingerprint)
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "a worker finds other inputs or settings than the shuffle began with; every "
                       "machine must see the same, unchanged files at the same paths");
    return ANNFEED_OK;
}

annfeed_status annfeed_shuffle_worker_open(const annfeed_shuffle_input *inputs, size_t count,
                                           const char *output,
                                           const annfeed_shuffle_options *options,
                                           annfeed_ticket ticket, annfeed_shuffle_worker **worker,
                                           annfeed_error *error)
{
    annfeed_error unheard;
    error = error ? error : &unheard;
    AF_TRY(AF_NEW(*worker, 1, error));
    pthread_mutex_init(&(*worker)->turn, NULL);
    annfeed_status status;
    AF_CHECK(af_ticket_read(ticket, &(*worker)->ticket, error));
    (*worker)->cache.budget = (*worker)->ticket.numbers.memory / AF_CACHE_DIVISOR;
    af_cache *callers = af_cache_use(&(*worker)->cache);
    status = make_plan(*worker, inputs, count, output, options, error);
    af_cache_use(callers);
done:
    if (status != ANNFEED_OK) {
        annfeed_shuffle_worker_free(*worker);
        *worker = NULL;
    }
    return status;
}

static annfeed_status open_earlier_results(af_shuffle_job *job, af_task_phase phase,
                                           annfeed_error *error)
{
    if (phase == AF_TAKING_IN)
        return ANNFEED_OK;
    if (!job->renames)
        AF_TRY(af_renames_open(job->scratch, &job->renames, error));
    for (af_shuffle_task task = {0}; task.phase < phase; task.phase++) {
        for (task.number = 0; task.number < af_task_count(job, task.phase); task.number++)
            AF_TRY(af_task_open_result(job, task, error));
    }
    return ANNFEED_OK;
}

static annfeed_status attempt_task(annfeed_shuffle_worker *self, af_shuffle_task task,
                                   annfeed_error *error)
{
    const af_worker_dirs *dirs = &self->ticket.dirs;
    char *attempt = NULL;
    af_loads loads = {0};
    annfeed_status status;
    AF_CHECK(open_earlier_results(&self->job, task.phase, error));
    AF_CHECK(af_worker_dirs_begin_attempt(dirs, task, &attempt, error));
    status = af_task_perform(&self->job, self->parallel, &loads, NULL, task, attempt, error);
    /* No other machine can sync what this one still holds in memory. */
    if (status == ANNFEED_OK && task.phase == AF_WRITING && !self->job.options.store)
        status = af_disk_sync(attempt, "", error);
    status = af_worker_dirs_end_attempt(dirs, task, attempt, status, error);
done:
    af_loads_free(&loads);
    af_parallel_rest(self->parallel);
    free(attempt);
    return status;
}

annfeed_status annfeed_shuffle_worker_run(annfeed_shuffle_worker *worker, int64_t task,
                                          annfeed_error *error)
{
    annfeed_error unheard;
    error = error ? error : &unheard;
    af_shuffle_task named;
    AF_TRY(af_task_of_id(&worker->job, task, &named, error));
    pthread_mutex_lock(&worker->turn);
    af_cache *callers = af_cache_use(&worker->cache);
    annfeed_status status = attempt_task(worker, named, error);
    af_cache_use(callers);
    pthread_mutex_unlock(&worker->turn);
    const char *missing =
        status == ANNFEED_OK ? NULL : af_worker_dirs_missing(&worker->ticket.dirs);
    if (missing)
        return af_fail(error, ANNFEED_ERROR_CANCELLED,
                       "%s: the shuffle has ended, or a worker no longer sees this folder",
                       missing);
    return status;
}

void annfeed_shuffle_worker_free(annfeed_shuffle_worker *worker)
{
    if (!worker)
        return;
    af_parallel_free(worker->parallel);
    af_job_free(&worker->job);
    af_mtx_inputs_free(&worker->found);
    af_cache_clear(&worker->cache);
    af_names_free(&worker->paths);
    af_ticket_free(&worker->ticket);
    pthread_mutex_destroy(&worker->turn);
    free(worker);
}
