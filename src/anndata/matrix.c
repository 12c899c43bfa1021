#include "anndata/matrix.h"

#include <inttypes.h>
#include <math.h>

#define MAX_ROW_BYTES (2 * AF_GIB)
#define MAX_ROW_CHUNKS (1 << 24)

static annfeed_layout sparse_layout(const af_node *node)
{
    const char *encoding = af_node_text(node, "encoding-type");
    const char *old_format = af_node_text(node, "h5sparse_format");
    if (strcmp(encoding, "csr_matrix") == 0 || strcmp(old_format, "csr") == 0)
        return ANNFEED_CSR;
    if (strcmp(encoding, "csc_matrix") == 0 || strcmp(old_format, "csc") == 0)
        return ANNFEED_CSC;
    return ANNFEED_DENSE;
}

bool af_node_is_matrix(const af_node *node)
{
    if (node->kind == AF_NODE_ARRAY)
        return strcmp(af_node_text(node, "encoding-type"), "null") != 0;
    return node->kind == AF_NODE_GROUP && sparse_layout(node) != ANNFEED_DENSE;
}

annfeed_status af_find_excess(af_tree *tree, const char *parent, const char *name,
                              const char **excess, annfeed_error *error)
{
    char *path = NULL;
    af_node node = {0};
    af_node data = {0};
    annfeed_status status;
    AF_CHECK(AF_KEEP(path, af_path_join(parent, name), error));
    AF_CHECK(af_tree_node(tree, path, "", &node, error));
    if (node.kind == AF_NODE_GROUP && af_node_is_matrix(&node))
        AF_CHECK(af_tree_node(tree, path, "data", &data, error));
done:
    *excess = node.excess ? node.excess : data.excess;
    af_node_free(&data);
    af_node_free(&node);
    free(path);
    return status;
}

int64_t af_row_items(const annfeed_matrix *matrix)
{
    int64_t items = 1;
    for (int axis = 1; axis < matrix->ndim; axis++)
        items *= matrix->shape[axis];
    return items;
}

static annfeed_status check_sparse(const af_matrix *matrix, annfeed_error *error)
{
    const annfeed_matrix *about = &matrix->about;
    if (about->shape[0] < 0 || about->shape[1] < 0 || af_line_count(about) == INT64_MAX)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "its shape is not two sizes");
    if (matrix->values->ndim != 1 || matrix->indices->ndim != 1 || matrix->indptr->ndim != 1)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "data, indices and indptr do not all have one dimension");
    if (!af_dtype_is_integer(matrix->indices->dtype) || !af_dtype_is_integer(matrix->indptr->dtype))
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "indices and indptr are %s and %s; rewrite them as integers",
                       annfeed_dtype_name(matrix->indices->dtype),
                       annfeed_dtype_name(matrix->indptr->dtype));
    if (matrix->values->shape[0] != matrix->indices->shape[0])
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "data has %" PRId64 " items but indices has %" PRId64,
                       matrix->values->shape[0], matrix->indices->shape[0]);
    if (matrix->indptr->shape[0] != af_line_count(about) + 1)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "indptr has %" PRId64 " items, but the shape calls for %" PRId64,
                       matrix->indptr->shape[0], af_line_count(about) + 1);
    return ANNFEED_OK;
}

/* Completes the description, given its layout and, if that is sparse, its shape. */
static annfeed_status describe(af_matrix *matrix, annfeed_error *error)
{
    annfeed_matrix *about = &matrix->about;
    about->dtype = matrix->values->dtype;
    if (matrix->view.has_float_counts && about->dtype == ANNFEED_INT32)
        about->dtype = ANNFEED_FLOAT32;
    if (about->dtype >= ANNFEED_STRING)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "%s: it holds %s; choose a matrix of numbers",
                       matrix->label, about->dtype == ANNFEED_STRING ? "strings" : "times");
    if (about->layout == ANNFEED_DENSE) {
        about->ndim = matrix->values->ndim;
        memcpy(about->shape, matrix->values->shape, sizeof about->shape);
        return ANNFEED_OK;
    }
    about->ndim = 2;
    about->nnz = matrix->values->shape[0];
    about->indices_dtype = matrix->indices->dtype;
    about->indptr_dtype = matrix->indptr->dtype;
    return af_in_context(check_sparse(matrix, error), error, "%s", matrix->label);
}

/* -1 for what is no size. R's numbers are doubles unless they are made integers. */
static int64_t read_size(json_object *size)
{
    if (json_object_is_type(size, json_type_int))
        return json_object_get_int64(size);
    double number = json_object_is_type(size, json_type_double) ? json_object_get_double(size) : -1;
    return number >= 0 && number <= 0x1p53 && number == floor(number) ? (int64_t)number : -1;
}

static void read_shape(const af_node *node, int64_t *shape)
{
    json_object *sizes = af_node_attribute(node, "shape");
    if (!sizes)
        sizes = af_node_attribute(node, "h5sparse_shape");
    bool is_pair =
        json_object_is_type(sizes, json_type_array) && json_object_array_length(sizes) == 2;
    for (size_t axis = 0; axis < 2; axis++)
        shape[axis] = is_pair ? read_size(json_object_array_get_idx(sizes, axis)) : -1;
}

/* A row is read whole, whether its chunks are stored or not. */
static annfeed_status open_dense(af_tree *tree, const char *path, af_matrix *matrix,
                                 annfeed_error *error)
{
    AF_TRY(af_tree_array(tree, path, "", &matrix->values, error));
    const af_array *values = matrix->values;
    if ((size_t)values->row_items * annfeed_dtype_size(values->dtype) > MAX_ROW_BYTES)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: a row has %" PRId64 " values, and the limit is %zu GiB; rewrite it as "
                       "CSR, or with shorter rows",
                       matrix->label, values->row_items, MAX_ROW_BYTES / AF_GIB);
    if (af_array_tiles_per_band(values) > MAX_ROW_CHUNKS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: a row lies in more than %d chunks; rewrite it with wider chunks",
                       matrix->label, MAX_ROW_CHUNKS);
    return ANNFEED_OK;
}

static annfeed_status open_arrays(af_tree *tree, const char *path, const af_node *node,
                                  af_matrix *matrix, annfeed_error *error)
{
    if (node->kind == AF_NODE_ABSENT)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "%s: there is no such element; check its name",
                       matrix->label);
    if (!af_node_is_matrix(node))
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: it is not a matrix (its encoding is \"%s\"); choose a dense, CSR or "
                       "CSC one",
                       matrix->label, af_node_text(node, "encoding-type"));
    if (node->kind == AF_NODE_ARRAY)
        return open_dense(tree, path, matrix, error);
    matrix->about.layout = sparse_layout(node);
    read_shape(node, matrix->about.shape);
    if (tree->view_matrix)
        AF_TRY(tree->view_matrix(tree, path, &matrix->view, error));
    AF_TRY(af_tree_array(tree, path, "data", &matrix->values, error));
    AF_TRY(af_tree_array(tree, path, "indices", &matrix->indices, error));
    return af_tree_array(tree, path, "indptr", &matrix->indptr, error);
}

annfeed_status af_matrix_open(af_tree *tree, const char *path, af_matrix *matrix,
                              annfeed_error *error)
{
    *matrix = (af_matrix){0};
    AF_TRY(
        AF_KEEP(matrix->label, af_format("%s%s%s", tree->label, *path ? ": " : "", path), error));
    af_node node;
    AF_TRY(af_tree_node(tree, path, "", &node, error));
    annfeed_status status = open_arrays(tree, path, &node, matrix, error);
    af_node_free(&node);
    return status == ANNFEED_OK ? describe(matrix, error) : status;
}

annfeed_status af_matrix_wrap(const char *label, const annfeed_matrix *memory, bool owned,
                              af_matrix *matrix, annfeed_error *error)
{
    *matrix = (af_matrix){.about.layout = memory->layout};
    annfeed_status results[4] = {AF_KEEP(matrix->label, af_copy_string(label), error)};
    if (memory->layout == ANNFEED_DENSE) {
        results[1] = af_array_wrap(label, memory->dtype, memory->ndim, memory->shape,
                                   memory->values, owned, &matrix->values, error);
    } else {
        int64_t pointers = af_min(af_line_count(memory), INT64_MAX - 1) + 1;
        memcpy(matrix->about.shape, memory->shape, 2 * sizeof *memory->shape);
        results[1] = af_array_wrap(label, memory->dtype, 1, &memory->nnz, memory->values, owned,
                                   &matrix->values, error);
        results[2] = af_array_wrap(label, memory->indices_dtype, 1, &memory->nnz, memory->indices,
                                   owned, &matrix->indices, error);
        results[3] = af_array_wrap(label, memory->indptr_dtype, 1, &pointers, memory->indptr, owned,
                                   &matrix->indptr, error);
    }
    for (size_t i = AF_COUNT(results); i-- > 0;) /* the message is that of the last failure */
        AF_TRY(results[i]);
    return describe(matrix, error);
}

annfeed_status af_matrix_blank(const char *label, annfeed_matrix like, int64_t rows,
                               af_matrix *matrix, annfeed_error *error)
{
    bool dense = like.layout == ANNFEED_DENSE;
    like.layout = dense ? ANNFEED_DENSE : ANNFEED_CSR;
    like.dtype = dense && !af_dtype_has_nan(like.dtype) ? ANNFEED_FLOAT64 : like.dtype;
    like.shape[0] = rows;
    like.nnz = 0;
    AF_TRY(af_matrix_wrap(label, &like, false, matrix, error));
    matrix->is_blank = true;
    double missing = dense ? NAN : 0;
    af_cast(&missing, ANNFEED_FLOAT64, matrix->values->fill, like.dtype, 1);
    return ANNFEED_OK;
}

void af_matrix_free(af_matrix *matrix)
{
    free(matrix->label);
    af_array_free(matrix->values);
    af_array_free(matrix->indices);
    af_array_free(matrix->indptr);
    free(matrix->view.places);
    *matrix = (af_matrix){0};
}
