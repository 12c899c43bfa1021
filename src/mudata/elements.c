#include "mudata/elements.h"

#include <math.h>

#include "anndata/matrix.h"
#include "array/json.h"
#include "mudata/aligned.h"
#include "mudata/names.h"

/* A node's parent. The zero value can be freed. */
typedef struct {
    char *path;
    const char *child;
    af_node node;
} parent;

static annfeed_status find_parent(af_tree *file, const char *path, parent *found,
                                  annfeed_error *error)
{
    const char *slash = strrchr(path, '/');
    found->child = slash + 1;
    AF_TRY(AF_KEEP(found->path, af_format("%.*s", (int)(slash - path), path), error));
    return af_tree_node(file, found->path, "", &found->node, error);
}

static void free_parent(parent *found)
{
    af_node_free(&found->node);
    free(found->path);
}

static bool is_a(const af_node *node, const char *encoding)
{
    return af_starts_with(af_node_text(node, "encoding-type"), encoding);
}

static bool is_column(const parent *frame)
{
    return is_a(&frame->node, "dataframe") &&
           strcmp(af_node_text(&frame->node, "_index"), frame->child) != 0;
}

static bool is_in_obsm(const parent *above)
{
    const char *group = af_within_modality(above->path);
    return group && strcmp(group, "obsm") == 0;
}

/* Before anndata 0.8, the codes were the column itself. */
static bool holds_codes(const af_node *column)
{
    return af_node_attribute(column, "categories") != NULL;
}

/* A column without NaN gets a mask for the cells that the modality lacks. */
static annfeed_status describe_column(af_tree *file, const char *path, af_node *node,
                                      annfeed_error *error)
{
    af_array *values;
    AF_TRY(af_tree_array(file, path, "", &values, error));
    bool needs_mask = !af_dtype_has_nan(values->dtype) && !holds_codes(node);
    af_array_free(values);
    if (!needs_mask)
        return ANNFEED_OK;
    af_node_free(node);
    *node = (af_node){AF_NODE_GROUP, .attributes = json_object_new_object()};
    return af_json_set(node->attributes, "encoding-type", af_json_string("nullable-array"), error);
}

static annfeed_status describe_sparse(const af_cell_map *map, af_node *node, annfeed_error *error)
{
    json_object *stored = af_node_attribute(node, "shape");
    if (!json_object_is_type(stored, json_type_array))
        return ANNFEED_OK;
    json_object *shape = json_object_new_array();
    json_object *width = json_object_get(json_object_array_get_idx(stored, 1));
    annfeed_status status = af_json_set(node->attributes, "shape", shape, error);
    if (status == ANNFEED_OK)
        status = af_json_push(shape, json_object_new_int64(map->cells), error);
    if (status == ANNFEED_OK && width)
        return af_json_push(shape, width, error);
    json_object_put(width);
    return status;
}

annfeed_status af_aligned_node(af_tree *file, const char *path, af_cell_map *map, af_node *node,
                               annfeed_error *error)
{
    parent above = {0};
    annfeed_status status;
    AF_CHECK(find_parent(file, path, &above, error));
    if (above.node.kind == AF_NODE_ARRAY) { /* the values or the mask of a column that got one */
        node->kind = AF_NODE_ARRAY;
        goto done;
    }
    AF_CHECK(af_tree_node(file, path, "", node, error));
    if (node->kind == AF_NODE_GROUP && af_node_is_matrix(node))
        status = describe_sparse(map, node, error);
    else if (node->kind == AF_NODE_ARRAY && is_column(&above) && map->own_cells < map->cells)
        status = describe_column(file, path, node, error);
done:
    free_parent(&above);
    return status;
}

/* Whether an array is about a column's categories, and not about its rows. */
static annfeed_status is_of_categories(af_tree *file, const parent *above, bool *is,
                                       annfeed_error *error)
{
    parent column = {0};
    annfeed_status status = find_parent(file, above->path, &column, error);
    *is = is_a(&column.node, "categorical") ||
          (is_a(&above->node, "categorical") && strcmp(above->child, "codes") != 0);
    free_parent(&column);
    return status;
}

static annfeed_status choose_fill(af_tree *file, const parent *above, const af_cell_map *map,
                                  annfeed_dtype dtype, double *fill, annfeed_error *error)
{
    af_node node;
    AF_TRY(af_tree_node(file, above->path, above->child, &node, error));
    if (is_a(&above->node, "categorical") || holds_codes(&node))
        *fill = -1;
    else if (is_a(&above->node, "nullable-"))
        *fill = strcmp(above->child, "mask") == 0;
    else if (is_in_obsm(above) && map->own_cells < map->cells) /* 0 is a place in an embedding */
        *fill = NAN;
    else
        *fill = is_column(above) && af_dtype_has_nan(dtype) ? NAN : 0;
    af_node_free(&node);
    return ANNFEED_OK;
}

static annfeed_status open_below(af_tree *file, const parent *above, af_cell_map *map,
                                 af_array **array, annfeed_error *error)
{
    if (above->node.kind == AF_NODE_ARRAY) {
        if (strcmp(above->child, "mask") == 0)
            return af_mark_cells(map, file->label, false, array, error);
        AF_TRY(af_tree_array(file, above->path, "", array, error));
        return af_align_rows(map, 0, array, error);
    }
    if (af_node_is_matrix(&above->node))
        return af_align_sparse(map, file, above->path, above->child, array, error);
    bool stays;
    double fill;
    AF_TRY(af_tree_array(file, above->path, above->child, array, error));
    AF_TRY(is_of_categories(file, above, &stays, error));
    AF_TRY(choose_fill(file, above, map, (*array)->dtype, &fill, error));
    return stays ? ANNFEED_OK : af_align_rows(map, fill, array, error);
}

annfeed_status af_aligned_array(af_tree *file, const char *path, af_cell_map *map, af_array **array,
                                annfeed_error *error)
{
    parent above = {0};
    annfeed_status status = find_parent(file, path, &above, error);
    if (status == ANNFEED_OK)
        status = open_below(file, &above, map, array, error);
    free_parent(&above);
    return status;
}
