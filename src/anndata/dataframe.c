#include "anndata/dataframe.h"

#include <inttypes.h>

#define MAX_COLUMNS 100000

typedef struct {
    af_tree *tree;
    const char *parent;
    char *path;
    af_node node;
    af_reader reader;
} opening;

/* Lists the index, then the columns. */
static annfeed_status list_children(const opening *source, const af_dataframe *frame,
                                    af_names *children, annfeed_error *error)
{
    if (source->node.kind == AF_NODE_RECORDS)
        AF_TRY(af_tree_list(source->tree, source->path, "", children, error));
    else if (*af_node_text(&source->node, "_index"))
        AF_TRY(af_names_add(children, af_node_text(&source->node, "_index"), error));
    if (children->count == 0)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "%s: %s; rewrite the file with anndata",
                       frame->label,
                       source->node.kind == AF_NODE_ABSENT ? "this table is missing"
                                                           : "it is not a data frame");
    json_object *order = af_node_attribute(&source->node, "column-order");
    /* R writes a list of one as a bare string. */
    if (json_object_is_type(order, json_type_string))
        return af_names_add(children, json_object_get_string(order), error);
    size_t count =
        json_object_is_type(order, json_type_array) ? json_object_array_length(order) : 0;
    for (size_t i = 0; i < count; i++) {
        json_object *name = json_object_array_get_idx(order, i);
        if (!json_object_is_type(name, json_type_string))
            return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: column-order is not a list of names",
                           frame->label);
        AF_TRY(af_names_add(children, json_object_get_string(name), error));
    }
    return ANNFEED_OK;
}

/* Before anndata 0.7 a frame was an array of records, with its categories in uns. */
static annfeed_status find_old_categories(opening *source, const char *name, af_column *column,
                                          annfeed_error *error)
{
    char *path = NULL;
    af_node node = {0};
    annfeed_status status;
    AF_CHECK(AF_KEEP(path, af_format("uns/%s_categories", name), error));
    AF_CHECK(af_tree_node(source->tree, source->parent, path, &node, error));
    if (node.kind != AF_NODE_ARRAY || !af_dtype_is_integer(column->values->dtype))
        goto done;
    AF_CHECK(af_column_set_categories(&source->reader, source->tree, source->parent, path, column,
                                      error));
    AF_CHECK(af_column_drop_foreign_categories(&source->reader, column, error));
done:
    af_node_free(&node);
    free(path);
    return status;
}

static annfeed_status open_column(opening *source, af_dataframe *frame, const char *name,
                                  annfeed_error *error)
{
    af_column *column = &frame->columns[frame->names.count];
    AF_TRY(af_names_add(&frame->names, name, error));
    AF_TRY(af_column_open(&source->reader, source->tree, source->path, name, column, error));
    if (source->node.kind == AF_NODE_RECORDS && strcmp(source->path, "raw.var") != 0)
        AF_TRY(find_old_categories(source, name, column, error));
    if (column->values->shape[0] != frame->row_count)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "%s: it has %" PRId64 " rows but the index has %" PRId64,
                       column->values->label, column->values->shape[0], frame->row_count);
    return ANNFEED_OK;
}

static annfeed_status open_children(opening *source, const af_names *children,
                                    annfeed_selection columns, af_dataframe *frame,
                                    annfeed_error *error)
{
    if (children->count - 1 > MAX_COLUMNS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: it has %zu columns, and the limit is %d; store them as a matrix",
                       frame->label, children->count - 1, MAX_COLUMNS);
    const char *index = children->items[0];
    AF_TRY(
        af_column_open(&source->reader, source->tree, source->path, index, &frame->index, error));
    frame->row_count = frame->index.values->shape[0];
    if (strcmp(index, "_index") != 0)
        AF_TRY(AF_KEEP(frame->index_name, af_copy_string(index), error));
    for (size_t i = 1; i < children->count; i++)
        AF_TRY(af_names_add(&frame->available, children->items[i], error));

    if (!columns.only) {
        columns.names = (const char *const *)frame->available.items;
        columns.count = frame->available.count;
    }
    AF_TRY(AF_NEW(frame->columns, columns.count + 1, error)); /* room for a constant */
    for (size_t i = 0; i < columns.count; i++) {
        const char *name = columns.names[i];
        if (af_names_find(&frame->names, name) < 0 && af_names_find(&frame->available, name) >= 0)
            AF_TRY(open_column(source, frame, name, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_dataframe_open(af_tree *tree, const char *parent, const char *name,
                                 annfeed_selection columns, af_dataframe **frame,
                                 annfeed_error *error)
{
    AF_TRY(AF_NEW(*frame, 1, error));
    opening source = {.tree = tree, .parent = parent};
    af_names children = {0};
    annfeed_status status;
    AF_CHECK(AF_KEEP(source.path, af_path_join(parent, name), error));
    AF_CHECK(AF_KEEP((*frame)->label, af_format("%s: %s", tree->label, source.path), error));
    AF_CHECK(af_tree_node(tree, source.path, "", &source.node, error));
    AF_CHECK(list_children(&source, *frame, &children, error));
    AF_CHECK(open_children(&source, &children, columns, *frame, error));
done:
    af_names_free(&children);
    af_reader_free(&source.reader);
    af_node_free(&source.node);
    free(source.path);
    if (status != ANNFEED_OK) {
        af_dataframe_release(*frame);
        *frame = NULL;
    }
    return status;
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
    af_column_free(&frame->index);
    free(frame->index_name);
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

annfeed_status af_dataframe_set_constant(af_dataframe *frame, const char *name, const char *value,
                                         annfeed_error *error)
{
    AF_TRY(af_names_include(&frame->names, name, error));
    af_column *column = &frame->columns[af_names_find(&frame->names, name)];
    af_column_free(column);
    *column = (af_column){.kind = ANNFEED_COLUMN_CATEGORICAL, .categories = AF_STRINGS};
    AF_TRY(af_values_append(&column->categories, af_text_bytes(value), error));
    return af_array_wrap(frame->label, ANNFEED_INT8, 1, &frame->row_count, NULL, false,
                         &column->values, error);
}

const af_column *af_dataframe_column(const af_dataframe *frame, const char *name)
{
    int64_t position = af_names_find(&frame->names, name);
    return position < 0 ? NULL : &frame->columns[position];
}
