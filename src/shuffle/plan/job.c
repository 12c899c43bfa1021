#include "shuffle/plan/job.h"

#include <inttypes.h>

#include "shuffle/choice/choice.h"

#define WAITING_THREADS 6 /* keep the cores busy while others wait for a read past the cache */
#define GROUPED 0.01      /* how much of the work is done by then */

static annfeed_status replace_parallel(const af_shuffle_job *job, af_parallel **parallel,
                                       int threads, annfeed_error *error)
{
    af_parallel_free(*parallel);
    return af_parallel_create(threads, &job->options.observer, parallel, error);
}

static annfeed_status draw_order(af_shuffle_job *job, af_parallel *parallel, annfeed_error *error)
{
    int64_t rows = af_inputs_rows(&job->inputs);
    if ((rows - 1) / job->budget.dataset_rows >= AF_MAX_DATASETS)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%" PRId64 " rows in datasets of %" PRId64 " make more than %d datasets, "
                       "which is the limit; build a collection with a larger dataset_size",
                       rows, job->budget.dataset_rows, AF_MAX_DATASETS);
    if (job->options.groupby.only)
        af_parallel_begin_phase(parallel, "grouping", rows, GROUPED);
    AF_TRY(af_classes_count(parallel, job->options.memory / AF_CACHE_DIVISOR, job->join.tables[0],
                            &job->inputs.kept, job->options.groupby, &job->classes, error));
    int64_t keys;
    if (!af_multiply_fits(rows, 2 * job->classes.count, &keys))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "there are too many rows and classes to group by");
    job->order = (af_order){
        .rows = rows,
        .dataset_rows = af_min(job->budget.dataset_rows, rows),
        .bucket_rows = job->budget.bucket_rows,
        .shuffled = !job->options.keep_order,
        .permutation = af_row_permutation(job->options.seed, rows),
        .classes = &job->classes,
    };
    return ANNFEED_OK;
}

/* Only a worker knows the scratch folder this early. */
static annfeed_status choose_rows(af_shuffle_job *job, af_parallel *parallel, annfeed_error *error)
{
    AF_TRY(job->scratch ? af_choice_read(&job->inputs, job->scratch, error)
                        : af_choose_rows(&job->inputs, &job->join, &job->options, parallel,
                                         &job->dropped, error));
    if (!af_joined_x(&job->join))
        return ANNFEED_OK;
    for (size_t part = job->inputs.base_parts; part < job->inputs.part_count; part++)
        af_joined_x(&job->join)->stack->parts[part].least_genes = job->options.min_genes;
    return af_measured_widen_shared(&job->inputs, &af_parallel_leader(parallel)->reader,
                                    &job->join.notes.measured, &job->join.main.shared, error);
}

annfeed_status af_job_plan(af_shuffle_job *job, int64_t dataset_rows, af_parallel **parallel,
                           annfeed_error *error)
{
    const annfeed_shuffle_options *options = &job->options;
    /* How many threads the memory can afford for rows is known only once the inputs are. */
    AF_TRY(replace_parallel(job, parallel, job->inputs.openers, error));
    AF_TRY(af_join_inputs(&job->inputs, options, *parallel, &job->join, error));
    if (af_chooses_rows(options))
        AF_TRY(choose_rows(job, *parallel, error));
    AF_TRY(af_gene_blocks_choose(&af_parallel_leader(*parallel)->reader, &job->join,
                                 &job->gene_blocks, error));
    AF_TRY(af_row_fields_list(&job->join, &job->fields, error));
    AF_TRY(af_budget_make(&job->inputs, &job->join, &job->fields, options, dataset_rows, *parallel,
                          &job->budget, error));
    AF_TRY(af_new_record_make(&job->inputs, &job->join, options, job->budget.dataset_rows,
                              *parallel, &job->record, error));
    int waiting = job->chooses_threads && job->budget.bypasses_cache ? WAITING_THREADS : 0;
    job->budget.threads = (int)af_min(job->budget.threads, options->threads + waiting);
    AF_TRY(replace_parallel(job, parallel, job->budget.threads, error));
    if (af_chooses_rows(options))
        AF_TRY(af_drop_unused_categories(&job->inputs, job->join.tables[0], *parallel, error));
    AF_TRY(draw_order(job, *parallel, error));
    AF_TRY(AF_NEW(job->segments, job->budget.segment_count, error));
    return AF_NEW(job->items, 2 * job->fields.count, error);
}

void af_job_close_files(af_shuffle_job *job)
{
    for (int64_t i = 0; job->segments && i < job->budget.segment_count; i++)
        af_spill_free(job->segments[i]);
    free(job->segments);
    job->segments = NULL;
    af_spill_free(job->renames);
    job->renames = NULL;
    af_joined_free(&job->join);
    af_inputs_free(&job->inputs);
    af_streams_close(&job->streams);
}

void af_job_take_dropped(af_shuffle_job *job, annfeed_shuffle_summary *summary)
{
    summary->dropped = (annfeed_dropped_rows *)job->dropped.data;
    summary->dropped_count = job->dropped.size / sizeof *summary->dropped;
    job->dropped = (af_buffer){0};
}

void af_job_free(af_shuffle_job *job)
{
    af_job_close_files(job);
    af_streams_free(&job->streams);
    free(job->items);
    free(job->gene_blocks.of_gene);
    json_object_put(job->base_layout);
    af_names_free(&job->base_groupby);
    af_new_record_free(&job->record);
    af_classes_free(&job->classes);
    af_budget_free(&job->budget);
    free(job->fields.items);
}
