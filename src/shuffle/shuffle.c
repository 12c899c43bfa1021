/* The steps of a shuffle, in order. Each skips what an interrupted run has finished. */
#include "collection/commit/transaction.h"
#include "shuffle/append/additions.h"
#include "shuffle/append/base_layout.h"
#include "shuffle/choice/choice.h"
#include "shuffle/cluster/ticket.h"
#include "shuffle/cluster/worker_dirs.h"
#include "shuffle/mtx/mtx_inputs.h"
#include "shuffle/plan/settings.h"
#include "shuffle/repeats/repeats.h"
#include "store/remote.h"

/* How much of the work is done when each phase ends. */
#define NAMED 0.03
#define TRANSPOSED 0.35
#define WRITING_SHARE 0.45

typedef struct {
    af_shuffle_job job;
    af_transaction *transaction;
    af_parallel *parallel;
    af_loads loads;
    af_spill_memory held;
    af_additions additions;
    af_origins origins;
    af_worker_dirs dirs; /* these two only with a runner */
    af_buffer ticket;
    annfeed_shuffle_summary summary;
} shuffling;

/* Changes nothing on disk. */
static annfeed_status prepare(shuffling *run, const annfeed_shuffle_input *inputs, size_t count,
                              const char *output, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    annfeed_shuffle_options *options = &job->options;
    json_object *base = af_transaction_base_record(run->transaction);
    bool has_base = af_transaction_has_base(run->transaction);
    annfeed_shuffle_input itself = {.path = output, .store = options->store};
    if (has_base)
        AF_TRY(af_base_layout_find(&itself, base, options, &job->base_layout, error));
    AF_TRY(af_settle_layout(job, base, output, error));
    if (!options->has_seed && !af_transaction_saved_seed(run->transaction, &options->seed))
        options->seed = af_fresh_seed();
    AF_TRY(af_inputs_open(inputs, count, &job->streams, has_base ? &itself : NULL, options,
                          &job->inputs, error));
    AF_TRY(af_inputs_check_outside(&job->inputs, output, error));
    AF_TRY(af_inputs_check_outside(&job->inputs, options->tmp_dir, error));
    AF_TRY(af_job_plan(job, af_base_dataset_rows(&job->inputs, base), &run->parallel, error));
    const af_input *naming = options->runner.start ? af_inputs_naming_others(&job->inputs) : NULL;
    if (naming)
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "%s: it takes values from other files, and workers could not tell whether "
                       "they all see the same; shuffle it on one machine",
                       naming->given.label);
    AF_TRY(af_additions_find(&job->inputs, &job->join, run->parallel, &run->additions, error));
    return af_refuse_recorded_repeats(job, run->parallel, &run->origins, error);
}

static annfeed_status start(shuffling *run, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    size_t held = job->options.runner.start ? 0 : job->budget.held_bytes;
    af_spill_memory_map(held, &run->held);
    af_work work = {
        .fingerprint =
            af_inputs_have_versions(&job->inputs) ? af_job_fingerprint(job) : af_fresh_seed(),
        .seed = job->options.seed,
        .dataset_count = af_dataset_count(&job->order),
        .tmp_dir = job->options.tmp_dir,
        .output_bytes = job->budget.output_bytes +
                        run->additions.bytes * (uint64_t)af_dataset_count(&job->order),
        .scratch_bytes = job->budget.scratch_bytes - af_min_size(held, job->budget.spill_bytes),
        .has_workers = job->options.runner.start != NULL,
        .parallel = run->parallel,
    };
    AF_TRY(af_transaction_start(run->transaction, &work, &run->summary.resumed, error));
    job->scratch = af_transaction_scratch(run->transaction);
    return ANNFEED_OK;
}

/* Also shuts out the workers of an interrupted run. */
static annfeed_status grant_worker_dirs(shuffling *run, annfeed_error *error)
{
    const char *drafts = af_transaction_drafts(run->transaction);
    af_worker_dirs_revoke(run->job.scratch, drafts);
    if (!run->job.options.runner.start)
        return ANNFEED_OK;
    if (af_chooses_rows(&run->job.options))
        AF_TRY(af_choice_write(&run->job.inputs, run->job.scratch, error));
    AF_TRY(af_worker_dirs_grant(run->job.scratch, drafts, &run->dirs, error));
    return af_ticket_write(&run->job, &run->dirs, &run->ticket, error);
}

static void revoke_worker_dirs(shuffling *run)
{
    if (run->dirs.scratch)
        af_worker_dirs_revoke(run->job.scratch, af_transaction_drafts(run->transaction));
    af_worker_dirs_free(&run->dirs);
}

static annfeed_status find_renames(shuffling *run, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    af_parallel_begin_phase(run->parallel, "checking names",
                            annfeed_table_row_count(job->join.tables[0]), NAMED);
    return af_renames_find(run->parallel, job->options.memory / AF_SURVEY_DIVISOR, job->scratch,
                           job->join.tables[0], &job->inputs.kept, job->budget.segment_starts,
                           job->budget.segment_count, &job->renames, error);
}

/* Sets `folder` to where the task's result belongs; to NULL if it is there already. */
static annfeed_status find_place(shuffling *run, af_shuffle_task task, const char **folder,
                                 annfeed_error *error)
{
    if (task.phase == AF_WRITING)
        return af_transaction_open_dataset(run->transaction, task.number, folder, error);
    bool is_done = af_task_open_result(&run->job, task, NULL) == ANNFEED_OK;
    const char *home = task.phase == AF_TAKING_IN ? run->job.streams.folder : run->job.scratch;
    *folder = is_done ? NULL : home;
    return ANNFEED_OK;
}

static annfeed_status accept_result(shuffling *run, af_shuffle_task task, const char *folder,
                                    annfeed_error *error)
{
    if (task.phase != AF_WRITING)
        return af_task_open_result(&run->job, task, error);
    AF_TRY(af_additions_write(&run->additions, run->parallel, folder, error));
    return af_transaction_finish_dataset(run->transaction, task.number, error);
}

/* Waits a moment for a worker's result. One that comes a second time is ignored. */
static annfeed_status receive(shuffling *run, af_task_phase phase, size_t *awaited,
                              annfeed_error *error)
{
    const annfeed_task_runner *runner = &run->job.options.runner;
    int64_t id = -1;
    AF_TRY(af_parallel_report(run->parallel, error));
    AF_TRY(runner->wait(runner->context, &id, error));
    if (id < 0)
        return ANNFEED_OK;
    af_shuffle_task task;
    const char *folder = NULL;
    AF_TRY(af_task_of_id(&run->job, id, &task, error));
    if (task.phase == phase)
        AF_TRY(find_place(run, task, &folder, error));
    if (!folder)
        return ANNFEED_OK;
    --*awaited;
    af_parallel_advance(run->parallel, af_task_rows(&run->job, task));
    AF_TRY(af_worker_dirs_take_result(&run->dirs, task, folder, error));
    AF_TRY(accept_result(run, task, folder, error));
    /* Only now is it known how many rows a stream has. */
    if (phase == AF_TAKING_IN)
        af_parallel_advance(run->parallel, run->job.streams.trees[task.number]->counts.rows);
    return ANNFEED_OK;
}

static annfeed_status hand_out(shuffling *run, af_task_phase phase, const af_buffer *ids,
                               annfeed_error *error)
{
    const annfeed_task_runner *runner = &run->job.options.runner;
    size_t awaited = ids->size / sizeof(int64_t);
    if (awaited > 0)
        AF_TRY(runner->start(runner->context, (annfeed_ticket){run->ticket.data, run->ticket.size},
                             (const int64_t *)ids->data, awaited, error));
    while (awaited > 0)
        AF_TRY(receive(run, phase, &awaited, error));
    return ANNFEED_OK;
}

static annfeed_status do_or_list(shuffling *run, af_shuffle_task task, af_buffer *ids,
                                 annfeed_error *error)
{
    int64_t rows = af_task_rows(&run->job, task);
    const char *folder;
    AF_TRY(find_place(run, task, &folder, error));
    if (!folder) {
        af_parallel_advance(run->parallel, rows);
        return ANNFEED_OK;
    }
    int64_t id = af_task_id(task);
    if (run->job.options.runner.start)
        return af_buffer_append(ids, &id, sizeof id, error);
    AF_TRY(af_task_perform(&run->job, run->parallel, &run->loads, &run->held, task, folder, error));
    return accept_result(run, task, folder, error);
}

static annfeed_status run_phase(shuffling *run, af_task_phase phase, const char *name, double until,
                                annfeed_error *error)
{
    int64_t count = af_task_count(&run->job, phase);
    int64_t rows = 0;
    for (af_shuffle_task task = {phase, 0}; task.number < count; task.number++)
        rows += af_task_rows(&run->job, task);
    af_parallel_rest(run->parallel);
    if (rows > 0)
        af_parallel_begin_phase(run->parallel, name, rows, until);
    af_buffer ids = {0};
    annfeed_status status;
    for (af_shuffle_task task = {phase, 0}; task.number < count; task.number++)
        AF_CHECK(do_or_list(run, task, &ids, error));
    status = hand_out(run, phase, &ids, error);
done:
    af_buffer_free(&ids);
    return status;
}

static annfeed_status refuse_repeated_rows(shuffling *run, annfeed_error *error)
{
    annfeed_status status = af_refuse_repeated_rows(&run->job, &run->origins, error);
    if (status == ANNFEED_ERROR_REFUSED) {
        revoke_worker_dirs(run);
        af_job_close_files(&run->job);
        af_transaction_withdraw(run->transaction);
    }
    return status;
}

/* There is no plan yet, so these tasks have a ticket and folders of their own. */
static annfeed_status hand_out_streams(shuffling *run, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    const char *folder = job->streams.folder;
    annfeed_status status;
    AF_CHECK(af_parallel_create(1, &job->options.observer, &run->parallel, error));
    af_parallel_begin_phase(run->parallel, AF_STREAM_PHASE, 0, 0);
    AF_CHECK(af_worker_dirs_grant(folder, folder, &run->dirs, error));
    AF_CHECK(af_ticket_write(job, &run->dirs, &run->ticket, error));
    status = run_phase(run, AF_TAKING_IN, AF_STREAM_PHASE, 0, error);
done:
    af_worker_dirs_revoke(folder, folder);
    af_worker_dirs_free(&run->dirs);
    af_buffer_free(&run->ticket);
    return status;
}

static annfeed_status take_in_streams(shuffling *run, const annfeed_shuffle_input *inputs,
                                      size_t count, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    const char *folder;
    if (!af_has_streams(inputs, count))
        return ANNFEED_OK;
    AF_TRY(af_transaction_stream_folder(run->transaction, &folder, error));
    af_worker_dirs_revoke(folder, folder);
    AF_TRY(af_streams_list(inputs, count, folder, &job->streams, error));
    AF_TRY(af_streams_take_in(&job->streams, &job->options, error));
    if (job->options.runner.start)
        AF_TRY(hand_out_streams(run, error));
    job->streams.are_in_use = true;
    af_streams_report(&job->streams, &job->options.observer);
    return ANNFEED_OK;
}

/* What was added to the old datasets meanwhile would be deleted with them. That another writer to a
 * store has replaced them is for the commit to find. */
static annfeed_status check_base_unchanged(const af_shuffle_job *job, af_parallel *parallel,
                                           annfeed_error *error)
{
    if (!job->inputs.has_base ||
        (job->options.store &&
         af_object_check(job->inputs.items[0].file->tree->root, NULL) == ANNFEED_ERROR_CHANGED))
        return ANNFEED_OK;
    return af_inputs_check_unchanged(&job->inputs, 1, parallel, error);
}

static annfeed_status commit(shuffling *run, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    annfeed_shuffle_summary *summary = &run->summary;
    summary->rows = job->order.rows;
    summary->added_rows = summary->rows - job->inputs.base_rows;
    summary->genes = job->join.main.genes->names.length;
    summary->datasets = af_dataset_count(&job->order);
    summary->renamed_rows = af_renames_count(job->renames);
    summary->seed = job->options.seed;
    revoke_worker_dirs(run);
    af_job_close_files(job);
    return af_transaction_commit(run->transaction, job->record.entry, &summary->bytes, error);
}

static annfeed_status run_steps(shuffling *run, const annfeed_shuffle_input *inputs, size_t count,
                                const char *output, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    AF_TRY(af_transaction_begin(output, &job->options, &run->transaction, error));
    AF_TRY(take_in_streams(run, inputs, count, error));
    if (job->streams.are_in_use) {
        inputs = job->streams.inputs;
        count = job->streams.count;
    }
    AF_TRY(prepare(run, inputs, count, output, error));
    AF_TRY(start(run, error));
    AF_TRY(grant_worker_dirs(run, error));
    AF_TRY(find_renames(run, error));
    AF_TRY(run_phase(run, AF_TRANSPOSING, "transposing", TRANSPOSED, error));
    AF_TRY(run_phase(run, AF_READING, "reading", 1 - WRITING_SHARE, error));
    AF_TRY(af_inputs_check_unchanged(&job->inputs, job->inputs.count, run->parallel, error));
    AF_TRY(refuse_repeated_rows(run, error));
    AF_TRY(run_phase(run, AF_WRITING, "writing", 1, error));
    /* The last chance to cancel. */
    af_parallel_begin_phase(run->parallel, "finishing", 0, 1);
    AF_TRY(af_parallel_report(run->parallel, error));
    AF_TRY(check_base_unchanged(job, run->parallel, error));
    return commit(run, error);
}

annfeed_status annfeed_shuffle(const annfeed_shuffle_input *inputs, size_t count,
                               const char *output, const annfeed_shuffle_options *options,
                               annfeed_shuffle_summary *summary, annfeed_error *error)
{
    annfeed_error unheard;
    error = error ? error : &unheard;
    shuffling run = {0};
    AF_TRY(af_settle_options(inputs, count, options, &run.job, error));
    output = run.job.options.store ? run.job.options.store->name : output;
    af_cache cache = {.budget = run.job.options.memory / AF_CACHE_DIVISOR};
    af_cache *callers = af_cache_use(&cache);
    af_mtx_inputs found;
    annfeed_status status =
        af_mtx_inputs_find(inputs, count, ".", run.job.options.allow_files, &found, error);
    if (status == ANNFEED_OK)
        status = run_steps(&run, found.items, found.count, output, error);
    af_parallel_free(run.parallel);
    af_origins_free(&run.origins);
    af_loads_free(&run.loads);
    af_spill_memory_free(&run.held);
    af_addition_list_free(&run.additions.list);
    revoke_worker_dirs(&run);
    af_buffer_free(&run.ticket);
    af_job_close_files(&run.job);
    if (status != ANNFEED_OK && af_spill_is_damaged(error))
        af_transaction_discard_scratch(run.transaction);
    if (status != ANNFEED_OK &&
        af_streams_spare_files(&run.job.streams, status, run.job.options.memory))
        af_transaction_spare_streams(run.transaction);
    af_transaction_end(run.transaction);
    af_job_take_dropped(&run.job, &run.summary);
    if (status != ANNFEED_OK || !summary)
        annfeed_shuffle_summary_free(&run.summary);
    af_job_free(&run.job);
    af_mtx_inputs_free(&found);
    af_cache_clear(af_cache_use(callers));
    if (summary)
        *summary = run.summary;
    return status;
}
