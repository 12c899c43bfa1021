/* The stage that says, for each row and gene of X, whether the row's input measured it. */
#include "kernel/set.h"
#include "load/transform/stage.h"

annfeed_status af_stage_measured(const af_stage_task *task, int64_t row, const uint8_t **genes,
                                 annfeed_error *error)
{
    const af_measured_sets *sets = task->stage->measured;
    af_buffer *booleans = &task->scratch->measured;
    *genes = NULL;
    if (!sets->bits)
        return ANNFEED_OK;
    AF_TRY(af_buffer_resize(booleans, (size_t)task->input->shape[1], error));
    size_t number = (size_t)af_stage_slot(task, row)->gene_set;
    af_kernels->spread_bits(sets->bits + number * sets->set_bytes, booleans->size, booleans->data);
    *genes = booleans->data;
    return ANNFEED_OK;
}

static annfeed_status mark_rows(const af_stage_task *task, annfeed_error *error)
{
    af_span span = {.dtype = ANNFEED_BOOL, .count = task->input->shape[1]};
    af_output output = {.dtype = ANNFEED_BOOL, .streaming = task->streaming};
    for (int64_t row = task->first; row < task->end; row++) {
        uint8_t *target = (uint8_t *)task->outputs[0]->values + row * span.count;
        AF_TRY(af_stage_measured(task, row, &span.items, error));
        if (span.items)
            af_copy_items(&span, 0, span.count, target, output);
        else
            memset(target, true, (size_t)span.count);
    }
    return ANNFEED_OK;
}

/* Of raw, a collection records only which genes all its inputs had. */
static annfeed_status check_is_recorded(const annfeed_dataset *dataset, annfeed_error *error)
{
    af_gene_sets sets;
    af_values shared = {0};
    annfeed_status status;
    AF_CHECK(af_gene_sets_open(dataset, &sets, error));
    if (!sets.measured)
        AF_CHECK(af_shared_genes_read(dataset, &shared, error));
    if (shared.length > 0)
        status = af_fail(error, ANNFEED_ERROR_ARGUMENT,
                         "%s: the collection records each row's measured genes for X and its "
                         "layers only; preshuffle with this matrix as X, or leave out measured",
                         dataset->matrix.label);
done:
    af_values_free(&shared);
    af_gene_sets_free(&sets);
    return status;
}

annfeed_status af_declare_measured_stage(af_stage *stage, annfeed_error *error)
{
    const annfeed_source *source = stage->source;
    const annfeed_matrix *x = &source->x.about;
    if (!stage->options->measured || stage->input > 0)
        return ANNFEED_OK;
    if (x->ndim != 2)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: measured is for a matrix of two dimensions, and this has %d",
                       source->x.parts[0].matrix->label, (int)x->ndim);
    for (size_t i = 0; i < source->dataset_count; i++)
        AF_TRY(check_is_recorded(source->datasets[i], error));
    stage->needs_measured = stage->ignores_values = true;
    stage->outputs[stage->output_count++] = (af_stage_output){
        "measured",
        .form = {.dtype = ANNFEED_BOOL, .ndim = 2, .shape = {x->shape[0], x->shape[1]}}};
    stage->run = mark_rows;
    return ANNFEED_OK;
}
