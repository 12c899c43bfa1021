#include "load/finish.h"

#include "kernel/row.h"
#include "kernel/transform.h"

void af_finish_scratch_free(af_finish_scratch *scratch)
{
    af_buffer_free(&scratch->values);
    af_buffer_free(&scratch->zeros);
}

annfeed_matrix af_finished_form(const annfeed_loader *loader, const annfeed_batch *batch)
{
    annfeed_matrix form = batch->matrices[0];
    form.dtype = loader->finished.dtype;
    if (form.layout == loader->finished.layout)
        return form;
    form.layout = ANNFEED_DENSE;
    form.indices = form.indptr = NULL;
    form.canonical = false;
    if (!af_multiply_fits(form.shape[0], form.shape[1], &form.nnz))
        form.nnz = INT64_MAX;
    return form;
}

/* Of a dense batch, the row has no indices. */
static af_sparse_row row_of(const annfeed_matrix *matrix, int64_t row)
{
    size_t start = (size_t)af_batch_row_start(matrix, row);
    af_sparse_row result = {
        .index_dtype = matrix->indices_dtype,
        .dtype = matrix->dtype,
        .values = (uint8_t *)matrix->values + start * annfeed_dtype_size(matrix->dtype),
        .length = af_batch_row_start(matrix, row + 1) - (int64_t)start,
    };
    if (matrix->layout != ANNFEED_DENSE)
        result.indices =
            (uint8_t *)matrix->indices + start * annfeed_dtype_size(matrix->indices_dtype);
    return result;
}

static double scale_of(const af_finish_task *task, int64_t number, const af_sparse_row *row)
{
    const af_window *window = task->window;
    double target = window->loader->options.normalize_total;
    if (target == 0)
        return 1;
    const af_row_slot *slot =
        &window->matrices[0].slots[window->slot_of_place[task->batch->offset + number]];
    double total = slot->has_total ? slot->total : af_sum(row->values, row->dtype, row->length);
    return total == 0 ? 1 : target / total;
}

/* A row that is streamed out is put together in the cache first. */
static annfeed_status write_dense(const af_sparse_row *row, int64_t width, bool streaming,
                                  af_buffer *zeros, uint8_t *target, annfeed_error *error)
{
    size_t size = (size_t)width * annfeed_dtype_size(row->dtype);
    if (!streaming) {
        memset(target, 0, size);
        af_row_spread(row, target);
        return ANNFEED_OK;
    }
    if (zeros->size < size) {
        AF_TRY(af_buffer_resize(zeros, size, error));
        memset(zeros->data, 0, size);
    }
    af_row_spread(row, zeros->data);
    af_copy_items(&(af_span){.dtype = row->dtype, .count = width, .items = zeros->data}, 0, width,
                  target, (af_output){row->dtype, true});
    af_row_wipe(row, zeros->data);
    return ANNFEED_OK;
}

static annfeed_status finish_row(const af_finish_task *task, int64_t number,
                                 af_finish_scratch *scratch, annfeed_error *error)
{
    const annfeed_loader *loader = task->window->loader;
    const annfeed_matrix *matrix = task->batch->matrices;
    af_sparse_row row = row_of(matrix, number);
    af_transform transform = {scale_of(task, number, &row), loader->options.log1p,
                              (af_output){loader->finished.dtype, task->streaming}};
    size_t size = annfeed_dtype_size(transform.output.dtype);
    if (matrix->layout == loader->finished.layout) {
        af_transform_values(row.values, row.dtype, row.length, &transform,
                            task->values + (size_t)af_batch_row_start(matrix, number) * size);
        return ANNFEED_OK;
    }
    if (transform.scale != 1 || transform.log1p || transform.output.dtype != row.dtype) {
        transform.output.streaming = false;
        AF_TRY(af_buffer_resize_items(&scratch->values, row.length, size, error));
        af_transform_values(row.values, row.dtype, row.length, &transform, scratch->values.data);
        row.values = scratch->values.data;
        row.dtype = transform.output.dtype;
    }
    int64_t width = matrix->shape[1];
    return write_dense(&row, width, task->streaming, &scratch->zeros,
                       task->values + (size_t)(number * width) * size, error);
}

annfeed_status af_finish_rows(const af_finish_task *task, af_finish_scratch *scratch,
                              annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    for (int64_t row = task->first; row < task->end && status == ANNFEED_OK; row++)
        status = finish_row(task, row, scratch, error);
    af_finish_streaming();
    return status;
}

void af_finish_batch(const annfeed_loader *loader, annfeed_batch *batch, af_slab *slab,
                     uint8_t *values)
{
    batch->matrices[0] = af_finished_form(loader, batch);
    batch->matrices[0].values = values;
    af_retain(&slab->references);
    batch->finished = slab;
    if (batch->matrix_count == 1 && batch->matrices[0].layout == ANNFEED_DENSE) {
        af_slab_release(batch->slab);
        batch->slab = NULL;
    }
}
