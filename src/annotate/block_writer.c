#include "annotate/block_writer.h"

#include "base/arithmetic.h"
#include "base/random.h"
#include "kernel/kernel.h"
#include "shuffle/plan/settings.h"

enum {
    CHUNKS_AT_A_TIME = 16, /* bounds what is encoded but not yet written */
    MAX_SHARD_CHUNKS = 65536,
};

static int64_t items_in_row(int ndim, const int64_t *shape)
{
    int64_t items = 1;
    for (int axis = 1; axis < ndim; axis++)
        items *= shape[axis];
    return items;
}

static annfeed_status check_column(const annfeed_column *column, const annfeed_values *values,
                                   int64_t rows, annfeed_error *error)
{
    char kind = af_dtype_kind(values->dtype);
    bool is_sound = values->length == rows;
    if (column->kind == ANNFEED_COLUMN_NULLABLE)
        is_sound &= values->missing && strchr("biuS", kind);
    bool has_codes = column->kind == ANNFEED_COLUMN_CATEGORICAL;
    is_sound &= !has_codes || kind == 'i';
    for (int64_t i = 0; is_sound && has_codes && i < rows; i++) {
        int64_t code;
        af_cast(af_item(values, i).data, values->dtype, &code, ANNFEED_INT64, 1);
        is_sound = code >= -1 && code < column->categories.length;
    }
    return is_sound ? ANNFEED_OK
                    : af_fail(error, ANNFEED_ERROR_ARGUMENT,
                              "the values of \"%s\" do not suit its kind or the number of rows",
                              column->name ? column->name : "");
}

static uint64_t hash_column(uint64_t hash, const annfeed_column *column, annfeed_dtype dtype)
{
    int facts[] = {(int)column->kind, (int)dtype, column->ordered, column->missing_is_nan};
    hash = af_hash(hash, (af_bytes){(const uint8_t *)facts, sizeof facts});
    for (int64_t i = 0; column->kind == ANNFEED_COLUMN_CATEGORICAL && i < column->categories.length;
         i++)
        hash = af_hash(hash, af_item(&column->categories, i));
    return af_hash(hash, af_text_bytes(column->name ? column->name : ""));
}

annfeed_status af_block_check(const annfeed_row_block *block, int64_t *rows, uint64_t *form,
                              annfeed_error *error)
{
    const annfeed_matrix *matrix = &block->matrix;
    *form = af_hash(block->column_count, af_text_bytes(block->element));
    *rows =
        matrix->ndim == 0 && block->column_count > 1 ? block->values[1].length : matrix->shape[0];
    for (size_t i = 1; matrix->ndim == 0 && i < block->column_count; i++) {
        AF_TRY(check_column(&block->columns[i], &block->values[i], *rows, error));
        *form = hash_column(*form, &block->columns[i], block->values[i].dtype);
    }
    if (matrix->ndim == 0)
        return ANNFEED_OK;
    if (matrix->layout != ANNFEED_DENSE || matrix->ndim < 2 || matrix->ndim > ANNFEED_MAX_DIMS ||
        !strchr("biufc", af_dtype_kind(matrix->dtype)) ||
        items_in_row(matrix->ndim, matrix->shape) < 1)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "it must be a dense array of numbers, with at least one column");
    *form = af_random(*form, matrix->dtype);
    for (int axis = 1; axis < matrix->ndim; axis++)
        *form = af_random(*form, (uint64_t)matrix->shape[axis]);
    return ANNFEED_OK;
}

/* Takes over `path`. */
static annfeed_status add_array(af_block_writer *self, char *path, af_array_format format,
                                annfeed_error *error)
{
    af_block_array *array = &self->arrays[self->count++];
    array->format = format;
    if (!path)
        return af_fail_memory(error);
    annfeed_status status =
        af_array_writer_open(self->to.folder, path, &format, &array->writer, error);
    free(path);
    return status;
}

static af_array_format matrix_format(const annfeed_matrix *matrix, int64_t rows)
{
    af_array_format format = af_column_format(matrix->dtype, rows);
    int64_t row_bytes =
        items_in_row(matrix->ndim, matrix->shape) * (int64_t)annfeed_dtype_size(matrix->dtype);
    rows = af_max(rows, 1);
    format.ndim = matrix->ndim;
    memcpy(format.shape, matrix->shape, sizeof format.shape);
    format.chunk_rows =
        af_min(af_chunk_rows(&(annfeed_shuffle_options){0}, (double)row_bytes), rows);
    int64_t fitting = af_max((int64_t)AF_GIB / row_bytes / format.chunk_rows, 1);
    format.shard_chunks =
        af_min(af_divide_up(rows, format.chunk_rows), af_min(fitting, MAX_SHARD_CHUNKS));
    return format;
}

static annfeed_status open_column(af_block_writer *self, annfeed_column column, annfeed_dtype dtype,
                                  int64_t rows, annfeed_error *error)
{
    column.dtype = column.kind == ANNFEED_COLUMN_CATEGORICAL ? ANNFEED_INT32 : dtype;
    AF_TRY(af_write_column_group(self->to, "obs", &column, error));
    AF_TRY(add_array(self, af_column_path("obs", column.name, af_column_values_child(&column)),
                     af_column_format(af_column_stored_dtype(&column), rows), error));
    return column.kind == ANNFEED_COLUMN_NULLABLE
               ? add_array(self, af_column_path("obs", column.name, "mask"),
                           af_column_format(ANNFEED_BOOL, rows), error)
               : ANNFEED_OK;
}

annfeed_status af_block_writer_open(af_block_writer *self, af_destination to,
                                    const annfeed_row_block *block, int64_t rows,
                                    annfeed_error *error)
{
    self->to = to;
    AF_TRY(AF_NEW(self->arrays, 2 * block->column_count + 1, error));
    if (block->matrix.ndim > 0)
        return add_array(self, af_copy_string(block->element), matrix_format(&block->matrix, rows),
                         error);
    for (size_t i = 1; i < block->column_count; i++)
        AF_TRY(open_column(self, block->columns[i], block->values[i].dtype, rows, error));
    return ANNFEED_OK;
}

static annfeed_status put_rows(af_block_writer *self, af_block_array *array,
                               const annfeed_values *all, int64_t first, int64_t rows,
                               annfeed_error *error)
{
    const af_array_format *format = &array->format;
    int64_t width = items_in_row(format->ndim, format->shape);
    for (int64_t end = first + rows; first < end; first += rows) {
        rows = af_min(end - first, CHUNKS_AT_A_TIME * format->chunk_rows);
        annfeed_values items = af_slice(all, first * width, rows * width);
        if (items.dtype != format->dtype) {
            AF_TRY(af_buffer_resize_items(&self->converted, items.length,
                                          annfeed_dtype_size(format->dtype), error));
            af_cast(items.data, items.dtype, self->converted.data, format->dtype, items.length);
            items = (annfeed_values){format->dtype, items.length, .data = self->converted.data};
        }
        AF_TRY(af_array_writer_put(array->writer, self->to.encoder, array->written, &items, error));
        array->written += rows;
    }
    return ANNFEED_OK;
}

annfeed_status af_block_writer_put(af_block_writer *self, const annfeed_row_block *block,
                                   int64_t first, int64_t rows, annfeed_error *error)
{
    af_block_array *array = self->arrays;
    if (block->matrix.ndim > 0)
        return put_rows(self, array,
                        &(annfeed_values){block->matrix.dtype, .data = block->matrix.values}, first,
                        rows, error);
    for (size_t i = 1; i < block->column_count; i++) {
        annfeed_values mask = {ANNFEED_BOOL, .data = block->values[i].missing};
        AF_TRY(put_rows(self, array++, &block->values[i], first, rows, error));
        if (block->columns[i].kind == ANNFEED_COLUMN_NULLABLE)
            AF_TRY(put_rows(self, array++, &mask, first, rows, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_block_writer_finish(af_block_writer *self, annfeed_error *error)
{
    for (const af_block_array *array = self->arrays; array < self->arrays + self->count; array++)
        AF_TRY(
            af_finish_array(self->to, array->writer, array->format.dtype, array->written, error));
    return ANNFEED_OK;
}

void af_block_writer_free(af_block_writer *self)
{
    for (size_t i = 0; i < self->count; i++)
        af_array_writer_free(self->arrays[i].writer);
    free(self->arrays);
    af_buffer_free(&self->converted);
    *self = (af_block_writer){0};
}
