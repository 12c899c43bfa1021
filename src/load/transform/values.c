#include "load/transform/stage.h"

#include <inttypes.h>

#include "base/sort.h"
#include "kernel/row.h"
#include "kernel/transform.h"

#define TILE_BYTES (16 * AF_KIB)

void af_stage_scratch_free(af_stage_scratch *scratch)
{
    af_buffer_free(&scratch->values);
    af_buffer_free(&scratch->zeros);
}

annfeed_matrix af_transformed_form(const annfeed_loader *loader, const annfeed_batch *batch)
{
    annfeed_matrix form = batch->matrices[0];
    form.dtype = loader->transformed.dtype;
    if (!af_loader_densifies(loader))
        return form;
    form.layout = ANNFEED_DENSE;
    form.indices = form.indptr = NULL;
    form.canonical = false;
    if (!af_multiply_fits(form.shape[0], form.shape[1], &form.nnz))
        form.nnz = INT64_MAX;
    return form;
}

static const af_row_slot *slot_of(const af_stage_task *task, int64_t number)
{
    const af_window *window = task->window;
    return &window->matrices[0].slots[window->slot_of_position[task->batch->offset + number]];
}

/* Rows that become dense are still where they were read to. Of the others only the values count. */
static af_sparse_row row_of(const af_stage_task *task, int64_t number)
{
    const annfeed_matrix *matrix = task->batch->matrices;
    const af_row_slot *slot = slot_of(task, number);
    af_sparse_row row = {matrix->indices_dtype, matrix->dtype, slot->indices, slot->values,
                         slot->length};
    if (!af_loader_densifies(task->window->loader))
        row.values = (uint8_t *)matrix->values +
                     (size_t)af_batch_row_start(matrix, number) * annfeed_dtype_size(row.dtype);
    return row;
}

/* Rows that become dense lie far apart, and so do their slots. */
static void prefetch_after(const af_stage_task *task, int64_t number)
{
    if (number + 2 < task->end)
        __builtin_prefetch(&slot_of(task, number + 2)->length);
    if (number + 1 < task->end)
        af_row_prefetch(row_of(task, number + 1));
}

static double scale_of(const af_stage_task *task, int64_t number, const af_sparse_row *row)
{
    double target = task->window->loader->options.normalize_total;
    if (target == 0)
        return 1;
    const af_row_slot *slot = slot_of(task, number);
    double total = slot->has_total ? slot->total : af_sum(row->values, row->dtype, row->length);
    return total == 0 ? 1 : target / total;
}

/* Each tile of columns is put together in the cache first. */
static annfeed_status stream_dense(af_sparse_row row, int64_t width, int64_t tile, af_buffer *zeros,
                                   uint8_t *target, annfeed_error *error)
{
    size_t size = annfeed_dtype_size(row.dtype);
    if (zeros->size < (size_t)tile * size) {
        AF_TRY(af_buffer_resize_items(zeros, tile, size, error));
        memset(zeros->data, 0, zeros->size);
    }
    af_span span = {.dtype = row.dtype, .items = zeros->data};
    for (; span.first < width; span.first += span.count) {
        uint8_t *place = target + (size_t)span.first * size;
        /* Tiles of an ordered row meet between cache lines. */
        int64_t overhang = tile < width ? (int64_t)((uintptr_t)place % AF_LINE_BYTES / size) : 0;
        span.count = af_min(tile - overhang, width - span.first);
        int64_t end = span.first + span.count;
        af_sparse_row part = end < width ? af_row_take_below(&row, end) : row;
        af_row_spread(&part, span.first, zeros->data);
        af_copy_items(&span, span.first, span.count, place, (af_output){row.dtype, true});
        size_t bytes = (size_t)span.count * size;
        if ((size_t)part.length > bytes / AF_LINE_BYTES)
            memset(zeros->data, 0, bytes);
        else
            af_row_wipe(&part, span.first, zeros->data);
    }
    return ANNFEED_OK;
}

static annfeed_status fail_overflow(const af_stage_task *task, int64_t number, annfeed_error *error)
{
    const annfeed_loader *loader = task->window->loader;
    const annfeed_source *source = loader->source;
    int64_t row = task->window->annotations->rows[task->batch->offset + number];
    int64_t part = af_find_interval(source->starts, (int64_t)source->dataset_count, row);
    bool is_half = loader->transformed.dtype == ANNFEED_FLOAT16;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "%s: row %" PRId64 " has a value that is too large for %s; %s",
                   source->x.parts[part].matrix->label, row - source->starts[part],
                   annfeed_dtype_name(loader->transformed.dtype),
                   is_half
                       ? "that ends at 65,504, so give log1p, or bfloat16 or float32 as the dtype"
                       : "give log1p, or float64 as the dtype (for JAX, with jax_enable_x64)");
}

static annfeed_status transform_row(const af_stage_task *task, int64_t number,
                                    af_stage_scratch *scratch, annfeed_error *error)
{
    const annfeed_loader *loader = task->window->loader;
    const annfeed_matrix *matrix = task->batch->matrices;
    af_sparse_row row = row_of(task, number);
    af_transform transform = {scale_of(task, number, &row), loader->options.log1p,
                              (af_output){loader->transformed.dtype, task->streaming}};
    size_t size = annfeed_dtype_size(transform.output.dtype);
    if (!af_loader_densifies(loader)) {
        uint8_t *values = task->values + (size_t)af_batch_row_start(matrix, number) * size;
        return af_transform_values(row.values, row.dtype, row.length, &transform, values)
                   ? ANNFEED_OK
                   : fail_overflow(task, number, error);
    }
    prefetch_after(task, number);
    if (transform.scale != 1 || transform.log1p || transform.output.dtype != row.dtype) {
        transform.output.streaming = false;
        AF_TRY(af_buffer_resize_items(&scratch->values, row.length, size, error));
        if (!af_transform_values(row.values, row.dtype, row.length, &transform,
                                 scratch->values.data))
            return fail_overflow(task, number, error);
        row.values = scratch->values.data;
        row.dtype = transform.output.dtype;
    }
    int64_t width = matrix->shape[1];
    uint8_t *target = task->values + (size_t)(number * width) * size;
    if (task->streaming) {
        int64_t tile = slot_of(task, number)->unsorted ? width : (int64_t)(TILE_BYTES / size);
        return stream_dense(row, width, tile, &scratch->zeros, target, error);
    }
    memset(target, 0, (size_t)width * size);
    af_row_spread(&row, 0, target);
    return ANNFEED_OK;
}

annfeed_status af_transform_rows(const af_stage_task *task, af_stage_scratch *scratch,
                                 annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    for (int64_t row = task->first; row < task->end && status == ANNFEED_OK; row++)
        status = transform_row(task, row, scratch, error);
    af_finish_streaming();
    return status;
}

void af_transform_complete(const annfeed_loader *loader, annfeed_batch *batch, af_slab *slab,
                           uint8_t *values)
{
    batch->matrices[0] = af_transformed_form(loader, batch);
    batch->matrices[0].values = values;
    af_retain(&slab->references);
    batch->transformed = slab;
    if (batch->matrix_count == 1 && batch->matrices[0].layout == ANNFEED_DENSE) {
        af_slab_release(batch->slab);
        batch->slab = NULL;
    }
}
