#include "anndata/columns/dataframe.h"

#include <inttypes.h>

#include "anndata/matrix.h"
#include "array/gather.h"
#include "array/zarr/document.h"

#define MAX_COLUMNS 100000

typedef struct {
    af_tree *tree;
    const char *parent;
    char *path;
    const char *owner; /* the frame's */
    af_node node;
    af_reader reader;
    bool numbers_rows; /* it has no index */
} opening;

/* 0 for obs, 1 for var, else -1. */
static int axis_of(const opening *work)
{
    const char *name = work->path + strlen(work->owner) + (*work->owner != '\0');
    return strcmp(name, "obs") == 0 ? 0 : strcmp(name, "var") == 0 ? 1 : -1;
}

/* For obs and var, anndata also takes a bare group of columns, and var may be absent. The latter
 * is damage in an object that declares its encoding, and both are in one that annfeed wrote. */
static annfeed_status is_loose(const opening *work, bool *loose, annfeed_error *error)
{
    const char *encoding = af_node_text(&work->node, "encoding-type");
    bool is_bare = work->node.kind == AF_NODE_GROUP && axis_of(work) >= 0 &&
                   (!*encoding || strcmp(encoding, "dict") == 0);
    af_node owner;
    AF_TRY(af_tree_node(work->tree, work->owner, "", &owner, error));
    *loose = is_bare ? !af_node_attribute(&owner, "annfeed")
                     : work->node.kind == AF_NODE_ABSENT && axis_of(work) == 1 &&
                           !af_node_attribute(&owner, "encoding-type");
    af_node_free(&owner);
    return ANNFEED_OK;
}

static annfeed_status list_loose_children(opening *work, af_names *children, annfeed_error *error)
{
    static const char *const INDEXES[][2] = {{"obs_names", "row_names"},
                                             {"var_names", "col_names"}};
    const char *const *indexes = INDEXES[axis_of(work) == 1];
    af_names members = {0};
    annfeed_status status;
    if (work->node.kind == AF_NODE_GROUP)
        AF_CHECK(af_tree_list(work->tree, work->path, "", &members, error));
    const char *index = indexes[af_names_find(&members, indexes[0]) < 0];
    work->numbers_rows = af_names_find(&members, index) < 0;
    AF_CHECK(af_names_add(children, work->numbers_rows ? "_index" : index, error));
    for (size_t i = 0; i < members.count; i++) {
        if (strcmp(members.items[i], index) != 0)
            AF_CHECK(af_names_add(children, members.items[i], error));
    }
done:
    af_names_free(&members);
    return status;
}

/* X tells how many rows a frame without an index has. Without X, its first column does. */
static annfeed_status number_rows(opening *work, const af_names *children, af_dataframe *frame,
                                  annfeed_error *error)
{
    char *path = NULL;
    af_node node = {0};
    af_matrix x = {0};
    af_column first = {0};
    annfeed_status status;
    AF_CHECK(AF_KEEP(path, af_path_join(work->owner, "X"), error));
    AF_CHECK(af_tree_node(work->tree, path, "", &node, error));
    if (af_node_is_matrix(&node))
        AF_CHECK(af_matrix_open(work->tree, path, &x, error));
    else if (children->count > 1)
        AF_CHECK(af_column_open(&work->reader, work->tree, work->path, children->items[1], &first,
                                error));
    int64_t rows = first.values ? first.values->shape[0] : x.about.shape[axis_of(work) == 1];
    status =
        af_column_in_memory(frame->label, &(annfeed_column){0}, NULL, rows, &frame->index, error);
done:
    af_column_free(&first);
    af_matrix_free(&x);
    af_node_free(&node);
    free(path);
    return status;
}

/* Lists the index, then the columns. */
static annfeed_status list_children(opening *work, const af_dataframe *frame, af_names *children,
                                    annfeed_error *error)
{
    if (work->node.kind == AF_NODE_RECORDS)
        AF_TRY(af_tree_list(work->tree, work->path, "", children, error));
    else if (*af_node_text(&work->node, "_index"))
        AF_TRY(af_names_add(children, af_node_text(&work->node, "_index"), error));
    bool loose = false;
    if (children->count == 0)
        AF_TRY(is_loose(work, &loose, error));
    if (loose)
        return list_loose_children(work, children, error);
    if (children->count == 0)
        return af_fail(
            error, ANNFEED_ERROR_FORMAT, "%s: %s; rewrite the file with anndata", frame->label,
            work->node.kind == AF_NODE_ABSENT ? "this table is missing" : "it is not a data frame");
    json_object *order = af_node_attribute(&work->node, "column-order");
    /* R writes a list of one as a bare string. */
    if (json_object_is_type(order, json_type_string))
        return af_names_add(children, json_object_get_string(order), error);
    for (size_t i = 0; i < af_json_length(order); i++) {
        json_object *name = json_object_array_get_idx(order, i);
        if (!json_object_is_type(name, json_type_string))
            return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: column-order is not a list of names",
                           frame->label);
        AF_TRY(af_names_add(children, json_object_get_string(name), error));
    }
    return ANNFEED_OK;
}

/* Before anndata 0.7 a frame was an array of records, with its categories in uns. */
static annfeed_status find_old_categories(opening *work, const char *name, af_column *column,
                                          annfeed_error *error)
{
    char *path = NULL;
    af_node_kind kind;
    annfeed_status status;
    AF_CHECK(AF_KEEP(path, af_format("uns/%s_categories", name), error));
    AF_CHECK(af_tree_kind(work->tree, work->parent, path, &kind, error));
    if (kind != AF_NODE_ARRAY || !af_dtype_is_integer(column->values->dtype))
        goto done;
    AF_CHECK(
        af_column_set_categories(&work->reader, work->tree, work->parent, path, column, error));
    AF_CHECK(af_column_drop_foreign_categories(&work->reader, column, error));
done:
    free(path);
    return status;
}

/* As in pandas, a scalar in a column's place holds for every row. */
static annfeed_status spread_scalar(opening *work, const char *name, int64_t rows,
                                    af_column *column, annfeed_error *error)
{
    af_node node = {0};
    af_values value = {0};
    af_column stored = {0};
    annfeed_status status;
    AF_CHECK(af_tree_node(work->tree, work->path, name, &node, error));
    const char *encoding = af_node_text(&node, "encoding-type");
    if (strcmp(encoding, "numeric-scalar") != 0 && strcmp(encoding, "string") != 0)
        goto done;
    AF_CHECK(af_read_all(&work->reader, column->values, &value, error));
    annfeed_values view = af_values_view(&value);
    stored = *column;
    status =
        af_column_in_memory(stored.values->label, &(annfeed_column){0}, &view, rows, column, error);
done:
    af_column_free(&stored);
    af_values_free(&value);
    af_node_free(&node);
    return status;
}

static annfeed_status open_column(opening *work, af_dataframe *frame, const char *name,
                                  annfeed_error *error)
{
    af_column *column = &frame->columns[frame->names.count];
    AF_TRY(af_names_add(&frame->names, name, error));
    AF_TRY(af_column_open(&work->reader, work->tree, work->path, name, column, error));
    if (work->node.kind == AF_NODE_RECORDS && strcmp(work->path, "raw.var") != 0)
        AF_TRY(find_old_categories(work, name, column, error));
    if (column->values->shape[0] == 1 && frame->row_count != 1)
        AF_TRY(spread_scalar(work, name, frame->row_count, column, error));
    if (column->values->shape[0] != frame->row_count)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "%s: it has %" PRId64 " rows but the index has %" PRId64,
                       column->values->label, column->values->shape[0], frame->row_count);
    return ANNFEED_OK;
}

/* Called when the last column failed to open for its format, which is kept as the outcome unless
 * the column is sound. Zarr has no long doubles. */
static annfeed_status omit_if_sound(opening *work, af_dataframe *frame, annfeed_error *error)
{
    size_t last = frame->names.count - 1;
    const char *excess = NULL;
    if (!frame->tree)
        AF_TRY(af_find_excess(work->tree, work->path, frame->names.items[last], &excess, error));
    if (!excess)
        return ANNFEED_ERROR_FORMAT;
    return af_dataframe_omit(frame, last, "it holds long doubles", "convert it to at most 64 bits",
                             error);
}

static annfeed_status open_children(opening *work, const af_names *children,
                                    annfeed_selection columns, af_dataframe *frame,
                                    annfeed_error *error)
{
    if (children->count - 1 > MAX_COLUMNS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: it has %zu columns, and the limit is %d; store them as a matrix",
                       frame->label, children->count - 1, MAX_COLUMNS);
    const char *index = children->items[0];
    AF_TRY(work->numbers_rows ? number_rows(work, children, frame, error)
                              : af_column_open(&work->reader, work->tree, work->path, index,
                                               &frame->index, error));
    frame->row_count = frame->index.values->shape[0];
    if (strcmp(index, "_index") != 0 &&
        (work->node.kind == AF_NODE_RECORDS || af_node_attribute(&work->node, "_index")))
        AF_TRY(AF_KEEP(frame->index_name, af_copy_string(index), error));
    for (size_t i = 1; i < children->count; i++)
        AF_TRY(af_names_add(&frame->available, children->items[i], error));

    bool by_name = columns.only;
    if (!by_name)
        columns = af_only(&frame->available);
    AF_TRY(AF_NEW(frame->columns, columns.count, error));
    for (size_t i = 0; i < columns.count; i++) {
        const char *name = columns.names[i];
        if (af_names_find(&frame->names, name) >= 0 || af_names_find(&frame->available, name) < 0)
            continue;
        annfeed_status status = open_column(work, frame, name, error);
        AF_TRY(status == ANNFEED_ERROR_FORMAT && !by_name ? omit_if_sound(work, frame, error)
                                                          : status);
    }
    return ANNFEED_OK;
}

annfeed_status af_dataframe_open(af_tree *tree, const char *parent, const char *name,
                                 annfeed_selection columns, af_dataframe **frame,
                                 annfeed_error *error)
{
    AF_TRY(AF_NEW(*frame, 1, error));
    opening work = {.tree = tree, .parent = parent};
    af_names children = {0};
    annfeed_status status;
    AF_CHECK(AF_KEEP(work.path, af_path_join(parent, name), error));
    AF_CHECK(AF_KEEP((*frame)->label, af_format("%s: %s", tree->label, work.path), error));
    AF_CHECK(AF_KEEP((*frame)->input, af_copy_string(tree->label), error));
    const char *slash = strrchr(work.path, '/');
    AF_CHECK(AF_KEEP((*frame)->owner,
                     af_format("%.*s", slash ? (int)(slash - work.path) : 0, work.path), error));
    work.owner = (*frame)->owner;
    (*frame)->tree = tree->root ? af_tree_retain(tree) : NULL;
    AF_CHECK(af_tree_node(tree, work.path, "", &work.node, error));
    AF_CHECK(list_children(&work, *frame, &children, error));
    AF_CHECK(open_children(&work, &children, columns, *frame, error));
done:
    af_names_free(&children);
    af_reader_free(&work.reader);
    af_node_free(&work.node);
    free(work.path);
    if (status != ANNFEED_OK) {
        af_dataframe_release(*frame);
        *frame = NULL;
    }
    return status;
}

annfeed_status af_dataframe_in_memory(const annfeed_obs *given, int64_t rows, af_dataframe **copy,
                                      annfeed_error *error)
{
    AF_TRY(AF_NEW(*copy, 1, error));
    af_dataframe *frame = *copy;
    frame->row_count = rows;
    frame->codes_only = given->codes_only;
    AF_TRY(AF_KEEP(frame->input, af_copy_string(given->label), error));
    AF_TRY(AF_KEEP(frame->label, af_format("%s: obs", given->label), error));
    if (given->column_count == 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "%s: it has no row names", frame->label);
    if (given->columns[0].name)
        AF_TRY(AF_KEEP(frame->index_name, af_copy_string(given->columns[0].name), error));
    AF_TRY(af_column_in_memory(frame->label, given->columns, given->values, frame->row_count,
                               &frame->index, error));
    AF_TRY(AF_NEW(frame->columns, given->column_count, error));
    for (size_t i = 1; i < given->column_count; i++) {
        const annfeed_column *about = &given->columns[i];
        if (!about->name || af_names_find(&frame->names, about->name) >= 0)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT, "%s: column %zu needs a name of its own",
                           frame->label, i);
        AF_TRY(af_names_add(&frame->available, about->name, error));
        AF_TRY(af_names_add(&frame->names, about->name, error));
        AF_TRY(af_column_in_memory(frame->label, about, &given->values[i], frame->row_count,
                                   &frame->columns[i - 1], error));
    }
    return ANNFEED_OK;
}

af_dataframe *af_dataframe_retain(af_dataframe *frame)
{
    if (frame)
        af_retain(&frame->references);
    return frame;
}

void af_dataframe_release(af_dataframe *frame)
{
    if (!frame || !af_release(&frame->references))
        return;
    for (size_t i = 0; i < frame->names.count; i++)
        af_column_free(&frame->columns[i]);
    free(frame->columns);
    af_names_free(&frame->names);
    af_names_free(&frame->available);
    af_names_free(&frame->omissions);
    af_column_free(&frame->index);
    free(frame->index_name);
    af_tree_release(frame->tree);
    free(frame->owner);
    free(frame->input);
    free(frame->label);
    free(frame);
}

annfeed_status af_dataframe_check_rows(const af_dataframe *frame, const char *element, int64_t rows,
                                       annfeed_error *error)
{
    if (frame->row_count == rows)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "%s: it has %" PRId64 " rows but %s has %" PRId64 ", so row %" PRId64
                   " is in only one of them",
                   frame->label, frame->row_count, element, rows, af_min(rows, frame->row_count));
}

annfeed_status af_dataframe_set_constant(af_dataframe *frame, const char *name,
                                         annfeed_values value, annfeed_error *error)
{
    af_column *columns;
    AF_TRY(AF_KEEP(columns, af_reallocate(frame->columns, frame->names.count + 1, sizeof *columns),
                   error));
    frame->columns = columns;
    columns[frame->names.count] = (af_column){0};
    AF_TRY(af_names_include(&frame->names, name, error));
    af_column *column = &columns[af_names_find(&frame->names, name)];
    af_column_free(column);
    annfeed_column about = {0};
    int32_t code = value.length > 0 ? 0 : -1;
    if (value.length == 0 || value.dtype == ANNFEED_STRING) {
        about.kind = ANNFEED_COLUMN_CATEGORICAL;
        about.categories = value.length > 0 ? value : af_values_view(&AF_STRINGS);
        value = (annfeed_values){ANNFEED_INT32, 1, .data = &code};
    }
    return af_column_in_memory(frame->label, &about, &value, frame->row_count, column, error);
}

annfeed_status af_dataframe_omit(af_dataframe *frame, size_t column, const char *cause,
                                 const char *remedy, annfeed_error *error)
{
    char **name = &frame->names.items[column];
    AF_TRY(af_names_print(&frame->omissions, error,
                          "%s: the column \"%s\" is left out, since %s; %s to keep it",
                          frame->label, *name, cause, remedy));
    size_t later = --frame->names.count - column;
    free(*name);
    af_column_free(&frame->columns[column]);
    memmove((void *)name, (const void *)(name + 1), later * sizeof *name);
    memmove(&frame->columns[column], &frame->columns[column + 1], later * sizeof *frame->columns);
    frame->columns[frame->names.count] = (af_column){0};
    return ANNFEED_OK;
}

const af_column *af_dataframe_column(const af_dataframe *frame, const char *name)
{
    int64_t position = af_names_find(&frame->names, name);
    return position < 0 ? NULL : &frame->columns[position];
}
