/* The stage that scales, takes logarithms, converts and densifies a matrix, all in one pass. */
#include "load/transform/scales.h"

#define TILE_BYTES (16 * AF_KIB)

static int64_t row_start(const annfeed_matrix *matrix, int64_t row)
{
    if (matrix->layout == ANNFEED_DENSE)
        return row * af_row_items(matrix);
    return matrix->indptr_dtype == ANNFEED_INT32 ? ((const int32_t *)matrix->indptr)[row]
                                                 : ((const int64_t *)matrix->indptr)[row];
}

/* Rows that become dense lie far apart, and so do their slots. */
static void prefetch_after(const af_stage_task *task, int64_t number)
{
    if (number + 2 < task->end)
        __builtin_prefetch(&af_stage_slot(task, number + 2)->length);
    if (number + 1 < task->end)
        af_row_prefetch(af_stage_row(task, number + 1));
}

static annfeed_status make_zeros(af_buffer *zeros, int64_t count, size_t size, annfeed_error *error)
{
    if (zeros->size < (size_t)count * size) {
        AF_TRY(af_buffer_resize_items(zeros, count, size, error));
        memset(zeros->data, 0, zeros->size);
    }
    return ANNFEED_OK;
}

/* Each tile of columns is put together in the cache first. */
static annfeed_status stream_dense(af_sparse_row row, int64_t width, int64_t tile, af_buffer *zeros,
                                   uint8_t *target, annfeed_error *error)
{
    size_t size = annfeed_dtype_size(row.dtype);
    AF_TRY(make_zeros(zeros, tile, size, error));
    af_span span = {.dtype = row.dtype, .items = zeros->data};
    for (; span.first < width; span.first += span.count) {
        uint8_t *place = target + (size_t)span.first * size;
        /* Tiles of an ordered row meet between cache lines. */
        int64_t overhang = tile < width ? (int64_t)((uintptr_t)place % AF_LINE_BYTES / size) : 0;
        span.count = af_min(tile - overhang, width - span.first);
        int64_t end = span.first + span.count;
        af_sparse_row part = end < width ? af_row_take_below(&row, end) : row;
        af_row_spread(&part, span.first, zeros->data);
        af_copy_items(&span, span.first, span.count, place,
                      (af_output){.dtype = row.dtype, .streaming = true});
        size_t bytes = (size_t)span.count * size;
        if ((size_t)part.length > bytes / AF_LINE_BYTES)
            memset(zeros->data, 0, bytes);
        else
            af_row_wipe(&part, span.first, zeros->data);
    }
    return ANNFEED_OK;
}

/* Scaling changes the zeros too, so it comes once the other steps have made a dense row. */
static annfeed_status scale_sparse_row(const af_stage_task *task, int64_t number,
                                       af_transform transform, annfeed_error *error)
{
    const annfeed_matrix *output = task->outputs[0];
    af_stage_scratch *scratch = task->scratch;
    af_sparse_row row = af_stage_row(task, number);
    annfeed_dtype dtype = transform.columns->dtype;
    af_transform before = {transform.scale, transform.log1p, .output = {.dtype = dtype}};
    int64_t width = output->shape[1];
    AF_TRY(af_buffer_resize_items(&scratch->values, row.length, annfeed_dtype_size(dtype), error));
    AF_TRY(make_zeros(&scratch->zeros, width, annfeed_dtype_size(dtype), error));
    bool fits =
        af_transform_values(row.values, row.dtype, row.length, &before, scratch->values.data);
    row.values = scratch->values.data;
    row.dtype = dtype;
    transform.scale = 1;
    transform.log1p = false;
    af_row_spread(&row, 0, scratch->zeros.data);
    fits &= af_transform_values(scratch->zeros.data, dtype, width, &transform,
                                (uint8_t *)output->values +
                                    (size_t)(number * width) * annfeed_dtype_size(output->dtype));
    af_row_wipe(&row, 0, scratch->zeros.data);
    return fits ? ANNFEED_OK : af_stage_fail_overflow(task, number, error);
}

static annfeed_status transform_row(const af_stage_task *task, int64_t number, annfeed_error *error)
{
    const annfeed_matrix *output = task->outputs[0];
    af_stage_scratch *scratch = task->scratch;
    af_sparse_row row = af_stage_row(task, number);
    af_transform transform = af_stage_transform(
        task, number, (af_output){.dtype = output->dtype, .streaming = task->streaming});
    af_column_scales scales;
    if (task->stage->state) {
        scales = *(const af_column_scales *)task->stage->state;
        AF_TRY(af_stage_measured(task, number, &scales.measured, error));
        transform.columns = &scales;
    }
    size_t size = annfeed_dtype_size(output->dtype);
    if (output->layout == task->input->layout) {
        uint8_t *values = (uint8_t *)output->values + (size_t)row_start(output, number) * size;
        return af_transform_values(row.values, row.dtype, row.length, &transform, values)
                   ? ANNFEED_OK
                   : af_stage_fail_overflow(task, number, error);
    }
    prefetch_after(task, number);
    if (transform.columns)
        return scale_sparse_row(task, number, transform, error);
    if (transform.scale != 1 || transform.log1p || transform.clip != 0 ||
        transform.output.dtype != row.dtype) {
        transform.output.streaming = false;
        AF_TRY(af_buffer_resize_items(&scratch->values, row.length, size, error));
        if (!af_transform_values(row.values, row.dtype, row.length, &transform,
                                 scratch->values.data))
            return af_stage_fail_overflow(task, number, error);
        row.values = scratch->values.data;
        row.dtype = transform.output.dtype;
    }
    int64_t width = output->shape[1];
    uint8_t *target = (uint8_t *)output->values + (size_t)(number * width) * size;
    if (task->streaming) {
        int64_t tile = af_stage_slot(task, number)->unsorted ? width : (int64_t)(TILE_BYTES / size);
        return stream_dense(row, width, tile, &scratch->zeros, target, error);
    }
    memset(target, 0, (size_t)width * size);
    af_row_spread(&row, 0, target);
    return ANNFEED_OK;
}

static annfeed_status transform_rows(const af_stage_task *task, annfeed_error *error)
{
    for (int64_t row = task->first; row < task->end; row++)
        AF_TRY(transform_row(task, row, error));
    return ANNFEED_OK;
}

annfeed_status af_declare_value_stage(af_stage *stage, annfeed_error *error)
{
    if (af_stage_takes_images(stage))
        return ANNFEED_OK;
    annfeed_matrix form;
    bool computes;
    AF_TRY(af_stage_value_form(stage, &form, &computes, error));
    if (stage->transforms->mean && form.ndim != 2)
        return af_fail(
            error, ANNFEED_ERROR_ARGUMENT,
            "%s: scale is for a matrix of two dimensions or for images, and this has %d; "
            "if its rows are images of one channel, give images",
            stage->source->x.parts[0].matrix->label, (int)form.ndim);
    af_column_scales *scales;
    af_scale_pattern pattern = {"column", form.shape[1], 1, form.shape[1]};
    AF_TRY(af_make_column_scales(stage, &form, pattern, &scales, error));
    stage->state = scales;
    stage->free_state = free;
    stage->needs_measured = scales != NULL;
    stage->needs.sums_repeats = true;
    stage->replaces_input = true;
    stage->outputs[stage->output_count++].form = form;
    if (computes || form.layout != stage->source->x.about.layout)
        stage->run = transform_rows;
    return ANNFEED_OK;
}
