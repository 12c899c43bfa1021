/* The steps of a shuffle, in order. Each skips what an interrupted run has finished. */
#include <inttypes.h>
#include <stdio.h>

#include "array/zarr/document.h"
#include "shuffle/settings.h"
#include "shuffle/transaction.h"
#include "shuffle/transpose.h"
#include "store/remote.h"

enum {
    NAME_SIZE = 64,
    CACHE_DIVISOR = 8,
    SURVEY_DIVISOR = 2
};

/* How much of the work is done when each stage ends. */
#define GROUPED 0.01
#define NAMED 0.03
#define TRANSPOSED 0.35
#define WRITING_SHARE 0.45

typedef struct {
    af_shuffle_job job;
    af_transaction *transaction;
    af_crew *crew;
    af_rows *rows;
    annfeed_shuffle_summary summary;
} shuffling;

static annfeed_status replace_crew(shuffling *run, int threads, annfeed_error *error)
{
    af_crew_free(run->crew);
    return af_crew_create(threads, &run->job.options.observer, &run->crew, error);
}

static void warn_if_ungrouping(const af_shuffle_job *job, json_object *base)
{
    json_object *columns = af_json_member(base, "groupby");
    if (af_json_length(columns) > 0 && job->classes.column_count == 0)
        af_notify(
            &job->options.observer, true,
            "the collection is grouped by %s, and will not be after this append; give groupby "
            "again to keep that",
            af_json_show(columns));
}

static annfeed_status draw_order(shuffling *run, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    int64_t rows = af_inputs_rows(&job->inputs);
    if (job->options.groupby.only)
        af_crew_begin_stage(run->crew, "grouping", rows, GROUPED);
    AF_TRY(af_classes_count(run->crew, job->options.memory / CACHE_DIVISOR, job->join.tables[0],
                            job->options.groupby, &job->classes, error));
    int64_t keys;
    if (!af_multiply_fits(rows, 2 * job->classes.count, &keys))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "there are too many rows and classes to group by");
    job->order = (af_order){
        .rows = rows,
        .dataset_rows = af_min(job->budget.dataset_rows, rows),
        .bucket_rows = job->budget.bucket_rows,
        .shuffled = !job->options.keep_order,
        /* With the row count in the key, an append with the same seed is a new draw. */
        .permutation =
            af_permutation_make(af_random(af_mix(job->options.seed), (uint64_t)rows), rows),
        .classes = &job->classes,
    };
    return ANNFEED_OK;
}

/* Changes nothing on disk. */
static annfeed_status prepare(shuffling *run, const annfeed_shuffle_input *inputs, size_t count,
                              const char *output, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    annfeed_shuffle_options *options = &job->options;
    json_object *base = af_transaction_base_record(run->transaction);
    AF_TRY(af_settle_encoding(job, base, output, error));
    if (!options->has_seed && !af_transaction_saved_seed(run->transaction, &options->seed))
        options->seed = af_fresh_seed();
    annfeed_shuffle_input itself = {.path = output, .store = options->store};
    AF_TRY(af_inputs_open(inputs, count, af_transaction_has_base(run->transaction) ? &itself : NULL,
                          options, &job->inputs, error));
    AF_TRY(af_inputs_check_outside(&job->inputs, output, error));
    AF_TRY(af_inputs_check_outside(&job->inputs, options->tmp_dir, error));
    /* How many threads the memory can afford is known only once the inputs are. */
    AF_TRY(replace_crew(run, 1, error));
    AF_TRY(af_join_inputs(&job->inputs, options, run->crew, &job->join, error));
    AF_TRY(af_strands_list(&job->join, &job->strands, error));
    af_worker *leader = af_crew_leader(run->crew);
    AF_TRY(af_budget_make(&job->inputs, &job->join, &job->strands, options,
                          af_base_dataset_rows(&job->inputs, base), leader, &job->budget, error));
    AF_TRY(af_record_make(&job->inputs, &job->join, options, job->budget.dataset_rows, leader,
                          &job->record, error));
    AF_TRY(replace_crew(run, job->budget.threads, error));
    AF_TRY(draw_order(run, error));
    warn_if_ungrouping(job, base);
    return ANNFEED_OK;
}

static annfeed_status start(shuffling *run, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    af_work work = {
        .fingerprint = af_job_fingerprint(job),
        .seed = job->options.seed,
        .dataset_count = af_dataset_count(&job->order),
        .tmp_dir = job->options.tmp_dir,
        .output_bytes = job->budget.output_bytes,
        .scratch_bytes = job->budget.scratch_bytes,
        .crew = run->crew,
    };
    AF_TRY(af_transaction_start(run->transaction, &work, &run->summary.resumed, error));
    job->scratch = af_transaction_scratch(run->transaction);
    return ANNFEED_OK;
}

static annfeed_status find_renames(shuffling *run, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    af_crew_begin_stage(run->crew, "checking names", job->order.rows, NAMED);
    return af_renames_find(run->crew, job->options.memory / SURVEY_DIVISOR, job->scratch,
                           job->join.tables[0], job->budget.segment_starts,
                           job->budget.segment_count, &job->renames, error);
}

static annfeed_status transpose_all(shuffling *run, annfeed_error *error)
{
    af_join *join = &run->job.join;
    size_t count = join->matrix_paths.count * join->part_count;
    int64_t rows = 0;
    for (size_t i = 0; i < count; i++) {
        const af_matrix *matrix =
            &join->matrices[i / join->part_count].shares[i % join->part_count].matrix;
        rows += matrix->about.layout == ANNFEED_CSC ? matrix->about.shape[0] : 0;
    }
    if (rows > 0)
        af_crew_begin_stage(run->crew, "transposing", rows, TRANSPOSED);
    for (size_t i = 0; i < count; i++) {
        af_matrix *matrix =
            &join->matrices[i / join->part_count].shares[i % join->part_count].matrix;
        char name[NAME_SIZE];
        (void)snprintf(name, sizeof name, "transposed-%zu", i);
        if (matrix->about.layout != ANNFEED_CSC)
            continue;
        af_crew_rest(run->crew);
        AF_TRY(af_transpose_on_disk(run->crew, run->job.options.memory / SURVEY_DIVISOR,
                                    run->job.scratch, name, matrix, error));
    }
    return ANNFEED_OK;
}

static annfeed_status distribute_segment(shuffling *run, int64_t segment, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    af_spill **spill = &job->segments[segment];
    char name[NAME_SIZE];
    (void)snprintf(name, sizeof name, "rows-%" PRId64, segment);
    AF_TRY(af_spill_open(job->scratch, name, spill, error));
    if (*spill) {
        af_crew_advance(run->crew, job->budget.segment_starts[segment + 1] -
                                       job->budget.segment_starts[segment]);
    } else {
        AF_TRY(af_distribute(job, run->crew, run->rows, segment, name, error));
        AF_TRY(af_spill_open(job->scratch, name, spill, error));
    }
    if (!*spill || af_spill_note(*spill).size != job->strands.count * sizeof *job->items)
        return af_spill_fail(name, error);
    for (size_t i = 0; i < job->strands.count; i++)
        job->items[i] += (int64_t)af_load64(af_spill_note(*spill).data + i * sizeof *job->items);
    return ANNFEED_OK;
}

static annfeed_status distribute_all(shuffling *run, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    AF_TRY(AF_NEW(job->segments, job->budget.segment_count, error));
    AF_TRY(AF_NEW(job->items, job->strands.count, error));
    af_crew_rest(run->crew);
    af_crew_begin_stage(run->crew, "reading", job->order.rows, 1 - WRITING_SHARE);
    for (int64_t segment = 0; segment < job->budget.segment_count; segment++)
        AF_TRY(distribute_segment(run, segment, error));
    return af_inputs_check_unchanged(&job->inputs, error);
}

static annfeed_status collect_all(shuffling *run, annfeed_error *error)
{
    const af_order *order = &run->job.order;
    af_crew_rest(run->crew);
    af_crew_begin_stage(run->crew, "writing", order->rows, 1);
    for (int64_t dataset = 0; dataset < af_dataset_count(order); dataset++) {
        const char *folder;
        AF_TRY(af_transaction_open_dataset(run->transaction, dataset, &folder, error));
        if (!folder) {
            af_crew_advance(run->crew, af_dataset_length(order, dataset));
            continue;
        }
        AF_TRY(af_collect(&run->job, run->crew, run->rows, dataset, folder, error));
        AF_TRY(af_transaction_finish_dataset(run->transaction, dataset, error));
    }
    /* The last chance to cancel. */
    af_crew_begin_stage(run->crew, "finishing", 0, 1);
    return af_crew_report(run->crew, error);
}

/* An open file keeps its space, and on NFS its folder, when it is removed. May be repeated. */
static void close_files(af_shuffle_job *job)
{
    for (int64_t i = 0; job->segments && i < job->budget.segment_count; i++)
        af_spill_free(job->segments[i]);
    free(job->segments);
    job->segments = NULL;
    af_renames_free(job->renames);
    job->renames = NULL;
    af_join_free(&job->join);
    af_inputs_free(&job->inputs);
}

static annfeed_status commit(shuffling *run, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    annfeed_shuffle_summary *summary = &run->summary;
    summary->rows = job->order.rows;
    summary->added_rows = summary->rows - (job->inputs.has_base ? job->inputs.items[0].rows : 0);
    summary->genes = job->join.main.genes.names.length;
    summary->datasets = af_dataset_count(&job->order);
    summary->renamed_rows = af_renames_count(job->renames);
    summary->seed = job->options.seed;
    close_files(job);
    return af_transaction_commit(run->transaction, job->record.entry, &summary->bytes, error);
}

static annfeed_status run_steps(shuffling *run, const annfeed_shuffle_input *inputs, size_t count,
                                const char *output, annfeed_error *error)
{
    af_shuffle_job *job = &run->job;
    AF_TRY(af_transaction_begin(output, &job->options, &run->transaction, error));
    AF_TRY(prepare(run, inputs, count, output, error));
    AF_TRY(start(run, error));
    AF_TRY(find_renames(run, error));
    AF_TRY(transpose_all(run, error));
    AF_TRY(af_rows_create(&job->strands, job->budget.rows_bytes, &run->rows, error));
    AF_TRY(distribute_all(run, error));
    AF_TRY(collect_all(run, error));
    return commit(run, error);
}

static void free_job(af_shuffle_job *job)
{
    free(job->items);
    af_record_free(&job->record);
    af_classes_free(&job->classes);
    af_budget_free(&job->budget);
    af_strands_free(&job->strands);
}

annfeed_status annfeed_shuffle(const annfeed_shuffle_input *inputs, size_t count,
                               const char *output, const annfeed_shuffle_options *options,
                               annfeed_shuffle_summary *summary, annfeed_error *error)
{
    annfeed_error unheard;
    error = error ? error : &unheard;
    if (count == 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "there is no input to shuffle");
    shuffling run = {0};
    AF_TRY(af_settle_options(inputs, count, options, &run.job, error));
    output = run.job.options.store ? run.job.options.store->name : output;
    af_cache_restrict(run.job.options.memory / CACHE_DIVISOR);
    annfeed_status status = run_steps(&run, inputs, count, output, error);
    af_crew_free(run.crew);
    af_rows_free(run.rows);
    close_files(&run.job);
    if (status != ANNFEED_OK && af_spill_is_damaged(error))
        af_transaction_discard_scratch(run.transaction);
    af_transaction_end(run.transaction);
    free_job(&run.job);
    af_cache_restrict(SIZE_MAX);
    if (summary)
        *summary = run.summary;
    return status;
}
