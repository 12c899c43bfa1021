#include "shuffle/mtx/cell_rows.h"

enum {
    BLOCK_CELLS = 1 << 14,
    BLOCK_ENTRIES = 1 << 16,
    MAX_REPEATS = 1 << 20 /* in one cell */
};

/* Takes those of the cell's entries that are next in the window. */
static annfeed_status take_run(af_cell_rows *self, annfeed_error *error)
{
    const af_records *window = &self->source.window;
    const int32_t *cells = window->fields[AF_MTX_CELL];
    const int32_t *features = window->fields[AF_MTX_FEATURE];
    const float *given = window->fields[AF_MTX_VALUE];
    int64_t end = self->taken, count = (int64_t)(self->values.size / sizeof(float));
    while (end < window->count && cells[end] == self->cell)
        end++;
    AF_TRY(
        af_buffer_resize_items(&self->indices, count + end - self->taken, sizeof(int32_t), error));
    AF_TRY(af_buffer_resize_items(&self->values, count + end - self->taken, sizeof(float), error));
    int32_t *indices = (int32_t *)self->indices.data;
    float *values = (float *)self->values.data;
    for (int64_t i = self->taken; i < end; i++) {
        values[count] = given[i];
        indices[count] = self->places[features[i]];
        count += indices[count] >= 0;
    }
    self->taken = end;
    self->indices.size = self->values.size = (size_t)count * sizeof(float);
    return ANNFEED_OK;
}

static annfeed_status take_cell(af_cell_rows *self, annfeed_error *error)
{
    const af_records *window = &self->source.window;
    size_t start = self->values.size;
    do {
        if (self->taken == window->count) {
            AF_TRY(af_by_cell_next(&self->source, error));
            self->taken = 0;
        }
        AF_TRY(take_run(self, error));
        if ((int64_t)((self->values.size - start) / sizeof(float)) > self->width + MAX_REPEATS)
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "%s: cell %" PRId64 " repeats its features over %d times; write the "
                           "matrix with those entries summed",
                           self->source.entries->name, self->cell + 1, MAX_REPEATS);
    } while (self->taken == window->count && window->count > 0);
    const int32_t *cells = window->fields[AF_MTX_CELL];
    self->is_out_of_order = window->count > 0 && cells[self->taken] < self->cell;
    self->cell++;
    return ANNFEED_OK;
}

annfeed_status af_cell_rows_next(af_cell_rows *rows, annfeed_matrix *block, annfeed_error *error)
{
    int64_t first = rows->cell, count = 0;
    int64_t end = af_min(first + BLOCK_CELLS, rows->source.entries->cells);
    rows->pointers.size = rows->indices.size = rows->values.size = 0;
    AF_TRY(af_buffer_append(&rows->pointers, &count, sizeof count, error));
    while (rows->cell < end && count < BLOCK_ENTRIES && !rows->is_out_of_order) {
        AF_TRY(take_cell(rows, error));
        count = (int64_t)(rows->values.size / sizeof(float));
        AF_TRY(af_buffer_append(&rows->pointers, &count, sizeof count, error));
    }
    *block = (annfeed_matrix){.layout = ANNFEED_CSR,
                              .dtype = ANNFEED_FLOAT32,
                              .ndim = 2,
                              .shape = {rows->cell - first, rows->width},
                              .nnz = count,
                              .values = rows->values.data,
                              .indices = rows->indices.data,
                              .indices_dtype = ANNFEED_INT32,
                              .indptr = rows->pointers.data,
                              .indptr_dtype = ANNFEED_INT64};
    return ANNFEED_OK;
}

void af_cell_rows_free(af_cell_rows *rows)
{
    af_by_cell_close(&rows->source);
    free(rows->places);
    af_buffer_free(&rows->pointers);
    af_buffer_free(&rows->indices);
    af_buffer_free(&rows->values);
}
