#include "shuffle/stream/element_writer.h"

#include "anndata/matrix.h"
#include "base/dictionary.h"
#include "kernel/kernel.h"

enum {
    CHUNK_BYTES = 1 << 18,
    SHARD_CHUNKS = 256,
    CONVERTED_ITEMS = 1024,
};

typedef struct {
    af_array_writer *writer; /* NULL until it has had a block */
    annfeed_dtype dtype;
    int64_t length;
} growing_array;

typedef struct {
    annfeed_column about;
    af_dictionary categories;
    growing_array values; /* or codes */
    growing_array mask;
} growing_column;

struct af_element_writer {
    af_destination to;
    const char *path;
    annfeed_matrix matrix; /* describes what has been written */
    growing_array data, indices, indptr;
    af_names names;          /* of the columns */
    char *index;             /* the child that holds the row names */
    growing_column *columns; /* of a frame: the row names, then the others */
};

static annfeed_status require(bool holds, const char *demand, annfeed_error *error)
{
    return holds ? ANNFEED_OK : af_fail(error, ANNFEED_ERROR_ARGUMENT, "%s", demand);
}

static annfeed_status require_alike(bool is_alike, annfeed_error *error)
{
    return require(is_alike, "all its blocks must have the same layout, types and columns", error);
}

/* The copy is read only a few times, so it is compressed in the quickest way. */
static af_array_format format_for(const af_element_writer *self, const annfeed_values *items)
{
    af_array_format format = af_column_format(items->dtype, INT32_MAX);
    format.shard_chunks = SHARD_CHUNKS;
    format.encoding.steps[0].zeros_only = true;
    int64_t row_bytes = (int64_t)annfeed_dtype_size(items->dtype);
    if (items->dtype == ANNFEED_STRING)
        row_bytes = (int64_t)af_all_bytes(items).size / af_max(items->length, 1);
    if (!self->columns && self->matrix.layout == ANNFEED_DENSE) {
        format.ndim = self->matrix.ndim;
        memcpy(format.shape, self->matrix.shape, sizeof format.shape);
        row_bytes *= af_row_items(&self->matrix);
    }
    int64_t rows = af_max(CHUNK_BYTES / af_max(row_bytes, 1), 1);
    format.chunk_rows = self->columns ? af_min(format.chunk_rows, rows) : rows;
    return format;
}

/* `column` is NULL in a matrix. `length` counts along the first axis. */
static annfeed_status append(const af_element_writer *self, growing_array *array,
                             const char *column, const char *child, annfeed_values items,
                             int64_t length, annfeed_error *error)
{
    if (!array->writer) {
        af_array_format format = format_for(self, &items);
        char *path =
            column ? af_column_path(self->path, column, child) : af_path_join(self->path, child);
        if (!path)
            return af_fail_memory(error);
        annfeed_status status =
            af_array_writer_open(self->to.folder, path, &format, &array->writer, error);
        free(path);
        AF_TRY(status);
        array->dtype = items.dtype;
    }
    AF_TRY(require_alike(items.dtype == array->dtype, error));
    array->length += length;
    return af_array_writer_put(array->writer, self->to.encoder, array->length - length, &items,
                               error);
}

/* Reads the integers from `first` on, as many as fit. */
static annfeed_values widen(const annfeed_values *items, int64_t first, int64_t *wide)
{
    int64_t count = af_min(items->length - first, CONVERTED_ITEMS);
    size_t start = (size_t)first * annfeed_dtype_size(items->dtype);
    af_cast((const uint8_t *)items->data + start, items->dtype, wide, ANNFEED_INT64, count);
    return (annfeed_values){ANNFEED_INT64, count, .data = wide};
}

/* Narrowing leaves an index that is out of range so, for the reader to refuse. */
static annfeed_status append_indices(af_element_writer *self, annfeed_values given,
                                     annfeed_dtype dtype, annfeed_error *error)
{
    if (given.dtype == dtype || given.length == 0) {
        given.dtype = dtype;
        return append(self, &self->indices, NULL, "indices", given, given.length, error);
    }
    int64_t wide[CONVERTED_ITEMS];
    int32_t narrow[CONVERTED_ITEMS];
    for (int64_t first = 0; first < given.length; first += CONVERTED_ITEMS) {
        annfeed_values items = widen(&given, first, wide);
        for (int64_t i = 0; i < items.length; i++)
            narrow[i] = (int32_t)af_max(af_min(wide[i], INT32_MAX), INT32_MIN);
        if (dtype == ANNFEED_INT32)
            items = (annfeed_values){dtype, items.length, .data = narrow};
        AF_TRY(append(self, &self->indices, NULL, "indices", items, items.length, error));
    }
    return ANNFEED_OK;
}

static annfeed_status append_sparse(af_element_writer *self, const annfeed_matrix *block,
                                    annfeed_error *error)
{
    AF_TRY(require(block->ndim == 2 && af_dtype_is_integer(block->indices_dtype) &&
                       af_dtype_is_integer(block->indptr_dtype),
                   "a sparse matrix must have two dimensions, and integer indices", error));
    annfeed_values pointers = {block->indptr_dtype, af_line_count(block) + 1,
                               .data = block->indptr};
    int64_t wide[CONVERTED_ITEMS];
    /* A later block's first pointer is the last one so far. */
    for (int64_t first = self->indptr.length > 0; first < pointers.length;
         first += CONVERTED_ITEMS) {
        annfeed_values items = widen(&pointers, first, wide);
        for (int64_t i = 0; i < items.length; i++)
            wide[i] = (int64_t)((uint64_t)wide[i] + (uint64_t)self->data.length);
        AF_TRY(append(self, &self->indptr, NULL, "indptr", items, items.length, error));
    }
    int64_t start = *(const int64_t *)widen(&pointers, 0, wide).data;
    int64_t end = *(const int64_t *)widen(&pointers, pointers.length - 1, wide).data;
    AF_TRY(require(start == 0 && end >= 0 && end <= block->nnz,
                   "indptr must start at 0 and end within the values", error));
    annfeed_values indices = {block->indices_dtype, end, .data = block->indices};
    annfeed_values values = {block->dtype, end, .data = block->values};
    bool is_long = block->shape[block->layout == ANNFEED_CSR] > INT32_MAX;
    AF_TRY(append_indices(self, indices, is_long ? ANNFEED_INT64 : ANNFEED_INT32, error));
    return append(self, &self->data, NULL, "data", values, values.length, error);
}

static annfeed_status append_matrix(af_element_writer *self, const annfeed_matrix *block,
                                    annfeed_error *error)
{
    AF_TRY(require(block->ndim <= ANNFEED_MAX_DIMS && (unsigned)block->dtype < ANNFEED_STRING,
                   "a matrix must hold numbers, in at most 8 dimensions", error));
    AF_TRY(require_alike(block->layout == self->matrix.layout && block->ndim == self->matrix.ndim,
                         error));
    int growing = block->layout == ANNFEED_CSC;
    for (int axis = 0; axis < block->ndim; axis++)
        AF_TRY(require_alike(axis == growing || block->shape[axis] == self->matrix.shape[axis],
                             error));
    self->matrix.shape[growing] += block->shape[growing];
    if (block->layout != ANNFEED_DENSE)
        return append_sparse(self, block, error);
    annfeed_values values = {block->dtype, block->shape[0] * af_row_items(block),
                             .data = block->values};
    return append(self, &self->data, NULL, "", values, block->shape[0], error);
}

/* Writes the block's codes as those of the united categories. */
static annfeed_status append_codes(const af_element_writer *self, growing_column *column,
                                   const annfeed_values *categories, const annfeed_values *given,
                                   annfeed_error *error)
{
    AF_TRY(require_alike(categories->dtype == column->categories.keys.dtype, error));
    AF_TRY(require(af_dtype_is_integer(given->dtype), "codes must be integers", error));
    int64_t wide[CONVERTED_ITEMS];
    int32_t codes[CONVERTED_ITEMS], *united;
    int64_t first = 0;
    annfeed_status status = ANNFEED_OK;
    AF_TRY(AF_NEW(united, categories->length, error));
    for (int64_t i = 0; i < categories->length; i++)
        AF_CHECK(af_dictionary_add(&column->categories, af_item(categories, i), &united[i], error));
    do {
        annfeed_values items = {ANNFEED_INT32, widen(given, first, wide).length, .data = codes};
        for (int64_t i = 0; i < items.length; i++) {
            AF_CHECK(require(wide[i] >= -1 && wide[i] < categories->length,
                             "each code must be that of a category, or -1", error));
            codes[i] = wide[i] < 0 ? -1 : united[wide[i]];
        }
        AF_CHECK(
            append(self, &column->values, column->about.name, "codes", items, items.length, error));
    } while ((first += CONVERTED_ITEMS) < given->length);
done:
    free(united);
    return status;
}

static annfeed_status append_column(const af_element_writer *self, growing_column *column,
                                    const annfeed_column *about, annfeed_values values,
                                    annfeed_error *error)
{
    const char *name = column->about.name;
    AF_TRY(require_alike(about->kind == column->about.kind, error));
    if (about->kind == ANNFEED_COLUMN_CATEGORICAL)
        return append_codes(self, column, &about->categories, &values, error);
    AF_TRY(append(self, &column->values, name, af_column_values_child(about), values, values.length,
                  error));
    if (about->kind == ANNFEED_COLUMN_PLAIN)
        return ANNFEED_OK;
    AF_TRY(require(values.missing || values.length == 0, "it must mark what is missing", error));
    annfeed_values mask = {ANNFEED_BOOL, values.length, .data = values.missing};
    return append(self, &column->mask, name, "mask", mask, mask.length, error);
}

/* 1 where the row names are a column too, and are stored only as that. */
static size_t first_stored(const af_element_writer *self)
{
    return af_names_find(&self->names, self->index) >= 0;
}

annfeed_status af_element_writer_extend(af_element_writer *writer, const annfeed_row_block *block,
                                        annfeed_error *error)
{
    if (!writer->columns)
        return append_matrix(writer, &block->matrix, error);
    AF_TRY(require_alike(block->column_count == writer->names.count + 1, error));
    for (size_t i = first_stored(writer); i < block->column_count; i++) {
        growing_column *column = &writer->columns[i];
        const char *name = block->columns[i].name;
        AF_TRY(require_alike(i == 0 || (name && strcmp(name, column->about.name) == 0), error));
        AF_TRY(require(block->values[i].length == block->values[0].length,
                       "each column must have a value for each row", error));
        AF_TRY(af_in_context(
            append_column(writer, column, &block->columns[i], block->values[i], error), error,
            "column \"%s\"", column->about.name));
    }
    return ANNFEED_OK;
}

annfeed_status af_element_writer_open(af_destination to, const char *path,
                                      const annfeed_row_block *first, af_element_writer **writer,
                                      annfeed_error *error)
{
    AF_TRY(AF_NEW(*writer, 1, error));
    af_element_writer *self = *writer;
    *self = (af_element_writer){to, path, .matrix = first->matrix};
    self->matrix.shape[first->matrix.layout == ANNFEED_CSC] = 0;
    if (first->column_count == 0)
        return ANNFEED_OK;
    AF_TRY(AF_NEW(self->columns, first->column_count, error));
    for (size_t i = 1; i < first->column_count; i++) {
        const char *name = first->columns[i].name;
        AF_TRY(require(name && af_names_find(&self->names, name) < 0,
                       "each column needs a name of its own", error));
        AF_TRY(af_in_context(af_check_column_name(name, error), error, "column \"%s\"", name));
        AF_TRY(af_names_add(&self->names, name, error));
    }
    const char *index = af_index_child(first->columns[0].name, &(af_names){0});
    AF_TRY(AF_KEEP(self->index, af_copy_string(index), error));
    for (size_t i = 0; i < first->column_count; i++) {
        growing_column *column = &self->columns[i];
        column->about = first->columns[i];
        column->about.name = i == 0 ? self->index : self->names.items[i - 1];
        column->about.dtype = first->values[i].dtype;
        column->categories.keys.dtype = column->about.categories.dtype;
    }
    return ANNFEED_OK;
}

static annfeed_status finish(af_destination to, const growing_array *array, annfeed_error *error)
{
    return array->writer ? af_finish_array(to, array->writer, array->dtype, array->length, error)
                         : ANNFEED_OK;
}

annfeed_status af_element_writer_finish(af_element_writer *writer, annfeed_error *error)
{
    af_destination to = writer->to;
    if (!writer->columns) {
        if (writer->matrix.layout != ANNFEED_DENSE)
            AF_TRY(af_write_sparse_group(to, writer->path, writer->matrix.layout,
                                         writer->matrix.shape[0], writer->matrix.shape[1], error));
        AF_TRY(finish(to, &writer->indices, error));
        AF_TRY(finish(to, &writer->indptr, error));
        return finish(to, &writer->data, error);
    }
    for (size_t i = first_stored(writer); i <= writer->names.count; i++) {
        growing_column *column = &writer->columns[i];
        column->about.categories = af_values_view(&column->categories.keys);
        AF_TRY(af_write_column_group(to, writer->path, &column->about, error));
        AF_TRY(finish(to, &column->values, error));
        AF_TRY(finish(to, &column->mask, error));
    }
    return af_write_frame_group(to, writer->path, writer->index, &writer->names, error);
}

void af_element_writer_free(af_element_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; writer->columns && i <= writer->names.count; i++) {
        af_dictionary_free(&writer->columns[i].categories);
        af_array_writer_free(writer->columns[i].values.writer);
        af_array_writer_free(writer->columns[i].mask.writer);
    }
    af_array_writer_free(writer->data.writer);
    af_array_writer_free(writer->indices.writer);
    af_array_writer_free(writer->indptr.writer);
    af_names_free(&writer->names);
    free(writer->index);
    free(writer->columns);
    free(writer);
}
