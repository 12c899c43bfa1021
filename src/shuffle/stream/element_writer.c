#include "shuffle/stream/element_writer.h"

#include "anndata/matrix.h"
#include "anndata/write/metadata.h"
#include "array/json.h"
#include "base/dictionary.h"
#include "kernel/kernel.h"
#include "shuffle/stream/growing_array.h"

enum {
    CONVERTED_ITEMS = 1024
};

typedef struct {
    annfeed_column about;
    char *path;
    af_dictionary categories;
    af_growing_array values; /* or codes */
    af_growing_array mask;
    af_growing_array category_list;
} growing_column;

struct af_element_writer {
    af_element_place place;
    annfeed_matrix matrix; /* describes what has been written */
    af_growing_array data, indices, indptr;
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

static void choose_form(const af_element_writer *self, const annfeed_values *items,
                        af_stream_form *form)
{
    form->dtype = items->dtype;
    form->ndim = 1;
    int64_t row_bytes = (int64_t)annfeed_dtype_size(items->dtype);
    if (items->dtype == ANNFEED_STRING)
        row_bytes = (int64_t)af_all_bytes(items).size / af_max(items->length, 1);
    if (!self->columns && self->matrix.layout == ANNFEED_DENSE) {
        form->ndim = self->matrix.ndim;
        for (int axis = 1; axis < form->ndim; axis++)
            form->shape[axis] = self->matrix.shape[axis];
        row_bytes *= af_row_items(&self->matrix);
    }
    int64_t rows = af_max((int64_t)AF_STREAM_CHUNK_BYTES / af_max(row_bytes, 1), 1);
    form->chunk_rows = self->columns ? af_column_format(items->dtype, rows).chunk_rows : rows;
}

/* `length` counts along the first axis. */
static annfeed_status append_to(const af_element_writer *self, af_growing_array *array,
                                const char *parent, const char *name, annfeed_values items,
                                int64_t length, bool is_resident, annfeed_error *error)
{
    if (!array->node) {
        array->keeper = self->place.keeper;
        AF_TRY(af_stream_tree_add(self->place.tree, parent, name, &array->node, error));
        choose_form(self, &items, &array->node->form);
    }
    AF_TRY(require_alike(items.dtype == array->node->form.dtype, error));
    return af_growing_array_append(array, &items, length, is_resident, error);
}

static annfeed_status append(const af_element_writer *self, af_growing_array *array,
                             const char *parent, const char *name, annfeed_values items,
                             annfeed_error *error)
{
    return append_to(self, array, parent, name, items, items.length, false, error);
}

static int64_t length_of(const af_growing_array *array)
{
    return array->node ? array->node->form.shape[0] : 0;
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
                                     bool is_resident, annfeed_error *error)
{
    const char *path = self->place.path;
    bool is_wide = self->matrix.shape[self->matrix.layout == ANNFEED_CSR] > INT32_MAX ||
                   (is_resident && given.dtype == ANNFEED_INT64);
    annfeed_dtype dtype = is_wide ? ANNFEED_INT64 : ANNFEED_INT32;
    dtype = self->indices.node ? self->indices.node->form.dtype : dtype;
    if (given.dtype == dtype || given.length == 0) {
        given.dtype = dtype;
        return append_to(self, &self->indices, path, "indices", given, given.length, is_resident,
                         error);
    }
    int64_t wide[CONVERTED_ITEMS];
    int32_t narrow[CONVERTED_ITEMS];
    for (int64_t first = 0; first < given.length; first += CONVERTED_ITEMS) {
        annfeed_values items = widen(&given, first, wide);
        for (int64_t i = 0; i < items.length; i++)
            narrow[i] = (int32_t)af_max(af_min(wide[i], INT32_MAX), INT32_MIN);
        if (dtype == ANNFEED_INT32)
            items = (annfeed_values){dtype, items.length, .data = narrow};
        AF_TRY(append(self, &self->indices, path, "indices", items, error));
    }
    return ANNFEED_OK;
}

static annfeed_status append_sparse(af_element_writer *self, const annfeed_matrix *block,
                                    bool is_resident, annfeed_error *error)
{
    AF_TRY(require(block->ndim == 2 && af_dtype_is_integer(block->indices_dtype) &&
                       af_dtype_is_integer(block->indptr_dtype),
                   "a sparse matrix must have two dimensions, and integer indices", error));
    annfeed_values pointers = {block->indptr_dtype, af_line_count(block) + 1,
                               .data = block->indptr};
    int64_t wide[CONVERTED_ITEMS];
    /* A later block's first pointer is the last one so far. */
    for (int64_t first = length_of(&self->indptr) > 0; first < pointers.length;
         first += CONVERTED_ITEMS) {
        annfeed_values items = widen(&pointers, first, wide);
        for (int64_t i = 0; i < items.length; i++)
            wide[i] = (int64_t)((uint64_t)wide[i] + (uint64_t)length_of(&self->data));
        AF_TRY(append(self, &self->indptr, self->place.path, "indptr", items, error));
    }
    int64_t start = *(const int64_t *)widen(&pointers, 0, wide).data;
    int64_t end = *(const int64_t *)widen(&pointers, pointers.length - 1, wide).data;
    AF_TRY(require(start == 0 && end >= 0 && end <= block->nnz,
                   "indptr must start at 0 and end within the values", error));
    annfeed_values indices = {block->indices_dtype, end, .data = block->indices};
    annfeed_values values = {block->dtype, end, .data = block->values};
    AF_TRY(append_indices(self, indices, is_resident, error));
    return append_to(self, &self->data, self->place.path, "data", values, end, is_resident, error);
}

static annfeed_status append_matrix(af_element_writer *self, const annfeed_matrix *block,
                                    bool is_resident, annfeed_error *error)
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
        return append_sparse(self, block, is_resident, error);
    annfeed_values values = {block->dtype, block->shape[0] * af_row_items(block),
                             .data = block->values};
    return append_to(self, &self->data, self->place.group, self->place.name, values,
                     block->shape[0], is_resident, error);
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
        AF_CHECK(append(self, &column->values, column->path, "codes", items, error));
    } while ((first += CONVERTED_ITEMS) < given->length);
done:
    free(united);
    return status;
}

static annfeed_status append_column(const af_element_writer *self, growing_column *column,
                                    const annfeed_column *about, annfeed_values values,
                                    annfeed_error *error)
{
    AF_TRY(require_alike(about->kind == column->about.kind, error));
    if (about->kind == ANNFEED_COLUMN_CATEGORICAL)
        return append_codes(self, column, &about->categories, &values, error);
    if (about->kind == ANNFEED_COLUMN_PLAIN)
        return append(self, &column->values, self->place.path, column->about.name, values, error);
    AF_TRY(require(values.missing || values.length == 0, "it must mark what is missing", error));
    annfeed_values mask = {ANNFEED_BOOL, values.length, .data = values.missing};
    AF_TRY(append(self, &column->values, column->path, "values", values, error));
    return append(self, &column->mask, column->path, "mask", mask, error);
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
        return append_matrix(writer, &block->matrix, block->is_resident, error);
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

annfeed_status af_element_writer_open(af_element_place place, const annfeed_row_block *first,
                                      af_element_writer **writer, annfeed_error *error)
{
    AF_TRY(AF_NEW(*writer, 1, error));
    af_element_writer *self = *writer;
    *self = (af_element_writer){place, .matrix = first->matrix};
    self->matrix.shape[first->matrix.layout == ANNFEED_CSC] = 0;
    if (first->column_count == 0)
        return ANNFEED_OK;
    AF_TRY(AF_NEW(self->columns, first->column_count, error));
    for (size_t i = 1; i < first->column_count; i++) {
        const char *name = first->columns[i].name;
        AF_TRY(require(name && af_names_find(&self->names, name) < 0,
                       "each column needs a name of its own", error));
        AF_TRY(require(*name && strcmp(name, "_index") != 0,
                       "no column may be called \"\" or \"_index\"; rename it", error));
        AF_TRY(af_names_add(&self->names, name, error));
    }
    const char *index = af_index_child(first->columns[0].name, &(af_names){0});
    AF_TRY(AF_KEEP(self->index, af_copy_string(index), error));
    for (size_t i = 0; i < first->column_count; i++) {
        growing_column *column = &self->columns[i];
        column->about = first->columns[i];
        column->about.name = i == 0 ? self->index : self->names.items[i - 1];
        AF_TRY(AF_KEEP(column->path, af_path_join(place.path, column->about.name), error));
        column->categories.keys.dtype = column->about.categories.dtype;
    }
    return ANNFEED_OK;
}

static annfeed_status finish_matrix(af_element_writer *self, annfeed_error *error)
{
    const annfeed_matrix *matrix = &self->matrix;
    AF_TRY(af_growing_array_finish(&self->data, error));
    if (matrix->layout == ANNFEED_DENSE)
        return ANNFEED_OK;
    AF_TRY(af_growing_array_finish(&self->indices, error));
    AF_TRY(af_growing_array_finish(&self->indptr, error));
    return af_stream_tree_add_group(
        self->place.tree, self->place.group, self->place.name,
        af_format("{\"encoding-type\": \"%s_matrix\", \"shape\": [%" PRId64 ", %" PRId64 "]}",
                  matrix->layout == ANNFEED_CSC ? "csc" : "csr", matrix->shape[0],
                  matrix->shape[1]),
        error);
}

static annfeed_status finish_column(af_element_writer *self, growing_column *column,
                                    annfeed_error *error)
{
    const annfeed_column *about = &column->about;
    af_stream_tree *tree = self->place.tree;
    AF_TRY(af_growing_array_finish(&column->values, error));
    if (about->kind == ANNFEED_COLUMN_PLAIN)
        return ANNFEED_OK;
    if (about->kind == ANNFEED_COLUMN_NULLABLE) {
        AF_TRY(af_growing_array_finish(&column->mask, error));
        return af_stream_tree_add_group(
            tree, self->place.path, about->name,
            af_format("{\"encoding-type\": \"nullable-array\", \"na-value\": \"%s\"}",
                      about->missing_is_nan ? "NaN" : "NA"),
            error);
    }
    AF_TRY(append(self, &column->category_list, column->path, "categories",
                  af_values_view(&column->categories.keys), error));
    AF_TRY(af_growing_array_finish(&column->category_list, error));
    return af_stream_tree_add_group(
        tree, self->place.path, about->name,
        af_format("{\"encoding-type\": \"categorical\", \"ordered\": %s}",
                  about->ordered ? "true" : "false"),
        error);
}

static annfeed_status finish_frame(af_element_writer *self, annfeed_error *error)
{
    for (size_t i = first_stored(self); i <= self->names.count; i++)
        AF_TRY(finish_column(self, &self->columns[i], error));
    json_object *index = af_json_string(self->index);
    json_object *names = af_json_strings((const char *const *)self->names.items, self->names.count);
    const char *texts[] = {json_object_to_json_string(index), json_object_to_json_string(names)};
    char *attributes = NULL;
    if (index && names && texts[0] && texts[1])
        attributes =
            af_format("{\"encoding-type\": \"dataframe\", \"_index\": %s, \"column-order\": %s}",
                      texts[0], texts[1]);
    json_object_put(index);
    json_object_put(names);
    return af_stream_tree_add_group(self->place.tree, self->place.group, self->place.name,
                                    attributes, error);
}

annfeed_status af_element_writer_finish(af_element_writer *writer, annfeed_error *error)
{
    return writer->columns ? finish_frame(writer, error) : finish_matrix(writer, error);
}

void af_element_writer_free(af_element_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; writer->columns && i <= writer->names.count; i++) {
        growing_column *column = &writer->columns[i];
        af_dictionary_free(&column->categories);
        af_growing_array_free(&column->values);
        af_growing_array_free(&column->mask);
        af_growing_array_free(&column->category_list);
        free(column->path);
    }
    af_growing_array_free(&writer->data);
    af_growing_array_free(&writer->indices);
    af_growing_array_free(&writer->indptr);
    af_names_free(&writer->names);
    free(writer->index);
    free(writer->columns);
    free(writer);
}
