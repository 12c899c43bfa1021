/* All that the steps of one shuffle share. They only read it. */
#ifndef AF_SHUFFLE_PLAN_JOB_H
#define AF_SHUFFLE_PLAN_JOB_H

#include "extsort/spill.h"
#include "shuffle/plan/budget.h"
#include "shuffle/plan/gene_blocks.h"
#include "shuffle/plan/order.h"
#include "shuffle/plan/record.h"
#include "shuffle/plan/rows.h"
#include "shuffle/prepare/renames.h"

/* The shares of the memory for the cache, and for the steps before pass one. */
enum {
    AF_CACHE_DIVISOR = 8,
    AF_SURVEY_DIVISOR = 2
};

typedef struct {
    annfeed_shuffle_options options; /* with the defaults filled in */
    bool chooses_threads;            /* since the caller did not */
    json_object *base_layout;        /* see layout.h; the options borrow from these two */
    af_names base_groupby;
    af_encoding encoding;
    af_streams streams;
    af_inputs inputs;
    af_joined join;
    af_buffer dropped; /* annfeed_dropped_rows, for the run to take; a worker has none */
    af_row_fields fields;
    af_budget budget;
    af_classes classes;
    af_order order;
    af_new_record record;
    af_renames *renames;
    af_gene_blocks gene_blocks;
    const char *scratch;
    af_spill **segments; /* the result of pass one */
    int64_t *items; /* in each field, over all rows; then for each its strings' squared lengths */
} af_shuffle_job;

/* Given the options and the inputs, settles all up to the record, and makes the threads that the
 * memory can afford. `dataset_rows` is 0 to go by the options. Changes nothing on disk. */
AF_MUST_USE annfeed_status af_job_plan(af_shuffle_job *job, int64_t dataset_rows,
                                       af_parallel **parallel, annfeed_error *error);

/* An open file keeps its space, and on NFS its folder, when it is removed. May be repeated. */
void af_job_close_files(af_shuffle_job *job);
void af_job_free(af_shuffle_job *job);

/* Hands over the list of dropped rows. */
void af_job_take_dropped(af_shuffle_job *job, annfeed_shuffle_summary *summary);

/* A packet of pass one's spill has the keys; then, for each field, its offsets if it varies, and
 * its items. */
static inline size_t af_section_count(const af_row_fields *fields)
{
    return 1 + fields->count + fields->varying_count;
}

#endif
