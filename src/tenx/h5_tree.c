#include "tenx/h5_tree.h"

#include "array/json.h"
#include "array/zarr/document.h"
#include "tenx/h5_layout.h"
#include "tenx/kept_items.h"

typedef struct {
    af_tree tree;
    af_tree *file;
    af_tenx_layout layout;
} tenx_tree;

/* A path, as a part of the object of one choice. */
typedef struct {
    const char *group; /* of the file; NULL if there is no such part */
    const char *part;
    af_bytes choice;
    bool has_x;
} tenx_path;

static tenx_path resolve(const tenx_tree *self, const char *path)
{
    const af_tenx_layout *layout = &self->layout;
    bool is_default = !af_starts_with(path, "mod/");
    tenx_path found = {.part = path};
    found.choice = af_take_choice(&found.part);
    for (size_t i = 0; i < layout->groups.count; i++) {
        const char *group = layout->groups.items[i];
        if (layout->is_version_3 ? af_features_choose(&layout->features, found.choice, NULL) > 0
            : is_default         ? layout->groups.count == 1
                                 : af_compare_bytes(af_text_bytes(group), found.choice) == 0)
            found.group = group;
    }
    found.has_x = found.group != NULL;
    /* As in an h5mu file, the root names the cells in any case. */
    if (is_default && (!*path || af_lies_in(path, "obs")))
        found.group = layout->groups.items[0];
    return found;
}

static annfeed_status list_arrays(const tenx_tree *self, const char *parent, af_names *children,
                                  annfeed_error *error)
{
    const af_names *names = &self->layout.arrays.names;
    for (size_t i = 0; i < names->count; i++) {
        if (af_lies_in(names->items[i], parent))
            AF_TRY(af_names_add(children, strchr(names->items[i], '/') + 1, error));
    }
    return ANNFEED_OK;
}

static bool is_frame(const char *part)
{
    return strcmp(part, "obs") == 0 || strcmp(part, "var") == 0;
}

/* Takes over the text, the result of an allocation that may have failed. */
static annfeed_status describe_group(const tenx_tree *self, char *attributes, af_node *node,
                                     annfeed_error *error)
{
    node->kind = AF_NODE_GROUP;
    if (!attributes)
        return af_fail_memory(error);
    annfeed_status status =
        af_document_parse(af_text_bytes(attributes), self->tree.label, &node->attributes, error);
    free(attributes);
    return status;
}

static annfeed_status describe_frame(const tenx_tree *self, const char *name, af_node *node,
                                     annfeed_error *error)
{
    af_names children = {0};
    json_object *columns = NULL;
    annfeed_status status;
    AF_CHECK(list_arrays(self, name, &children, error));
    AF_CHECK(AF_KEEP(columns,
                     af_json_strings((const char *const *)children.items + 1, children.count - 1),
                     error));
    const char *order;
    AF_CHECK(AF_KEEP(order, json_object_to_json_string(columns), error));
    status = describe_group(
        self,
        af_format(
            "{\"encoding-type\": \"dataframe\", \"_index\": \"_index\", \"column-order\": %s}",
            order),
        node, error);
done:
    json_object_put(columns);
    af_names_free(&children);
    return status;
}

/* Stored by cell, the features of a cell are a row of CSR. */
static annfeed_status describe_matrix(const tenx_tree *self, tenx_path at, af_node *node,
                                      annfeed_error *error)
{
    int64_t shape[2];
    AF_TRY(af_tenx_read_shape(self->file, at.group, shape, error));
    if (self->layout.is_version_3)
        shape[0] = af_features_choose(&self->layout.features, at.choice, NULL);
    return describe_group(self,
                          af_format("{\"encoding-type\": \"csr_matrix\", \"shape\": [%" PRId64
                                    ", %" PRId64 "]}",
                                    shape[1], shape[0]),
                          node, error);
}

static annfeed_status describe_node(af_tree *tree, const char *path, af_node *node,
                                    annfeed_error *error)
{
    const tenx_tree *self = (tenx_tree *)tree;
    tenx_path at = resolve(self, path);
    if (strcmp(path, "mod") == 0 || (at.group && !*at.part))
        node->kind = AF_NODE_GROUP;
    else if (at.group && is_frame(at.part))
        return describe_frame(self, at.part, node, error);
    else if (at.group && strcmp(at.part, "X") == 0)
        return describe_matrix(self, at, node, error);
    else if (at.group && af_names_find(&self->layout.arrays.names, at.part) >= 0)
        node->kind = AF_NODE_ARRAY;
    return ANNFEED_OK;
}

static annfeed_status list_choices(const af_tenx_layout *layout, af_names *choices,
                                   annfeed_error *error)
{
    for (size_t i = 0; layout->groups.count > 1 && i < layout->groups.count; i++)
        AF_TRY(af_names_add(choices, layout->groups.items[i], error));
    return af_features_list_choices(&layout->features, choices, error);
}

static annfeed_status list_children(af_tree *tree, const char *path, af_names *children,
                                    annfeed_error *error)
{
    const tenx_tree *self = (tenx_tree *)tree;
    tenx_path at = resolve(self, path);
    if (strcmp(path, "mod") == 0)
        return list_choices(&self->layout, children, error);
    AF_TRY(*at.part ? list_arrays(self, at.part, children, error)
                    : af_names_add(children, "obs", error));
    if (!*at.part && at.has_x) {
        AF_TRY(af_names_add(children, "X", error));
        AF_TRY(af_names_add(children, "var", error));
    }
    if (!*path)
        AF_TRY(af_names_add(children, "mod", error));
    af_names_sort(children);
    return ANNFEED_OK;
}

static annfeed_status view_matrix(af_tree *tree, const char *path, af_matrix_view *view,
                                  annfeed_error *error)
{
    const af_features *features = &((tenx_tree *)tree)->layout.features;
    af_bytes choice = af_take_choice(&path);
    *view = (af_matrix_view){.has_float_counts = true, .stored_width = features->count};
    if (af_features_choose(features, choice, NULL) == features->count)
        return ANNFEED_OK;
    AF_TRY(AF_NEW(view->places, features->count, error));
    af_features_choose(features, choice, view->places);
    return ANNFEED_OK;
}

static annfeed_status open_array(af_tree *tree, const char *path, af_array **array,
                                 annfeed_error *error)
{
    const tenx_tree *self = (tenx_tree *)tree;
    const af_tenx_layout *layout = &self->layout;
    tenx_path at = resolve(self, path);
    int64_t number = at.group ? af_names_find(&layout->arrays.names, at.part) : -1;
    if (number < 0)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "%s: %s: there is no such array", tree->label,
                       path);
    AF_TRY(af_tree_array(self->file, at.group, layout->arrays.sources.items[number], array, error));
    if (self->file->names_other_files)
        tree->names_other_files = true;
    af_matrix_view view = {0};
    if (af_lies_in(at.part, "var"))
        AF_TRY(view_matrix(tree, path, &view, error));
    return view.places ? af_keep_items(view, af_features_choose(&layout->features, at.choice, NULL),
                                       array, error)
                       : ANNFEED_OK;
}

static void destroy(af_tree *tree)
{
    tenx_tree *self = (tenx_tree *)tree;
    af_tree_release(self->file);
    af_tenx_layout_free(&self->layout);
    free(self);
}

static const af_tree_backend BACKEND = {describe_node, list_children, open_array, destroy};

annfeed_status af_tenx_view(af_tree **tree, bool *is_tenx, annfeed_error *error)
{
    tenx_tree *self;
    *is_tenx = false;
    AF_TRY(AF_NEW(self, 1, error));
    self->file = af_tree_retain(*tree);
    self->tree.backend = &BACKEND;
    self->tree.view_matrix = view_matrix;
    self->tree.format = "10x h5";
    annfeed_status status;
    AF_CHECK(AF_KEEP(self->tree.label, af_copy_string(self->file->label), error));
    AF_CHECK(af_tenx_layout_read(self->file, &self->layout, error));
    if (!resolve(self, "X").has_x)
        self->tree.why_no_x = self->layout.is_version_3 ? AF_NO_GENES : "it has several genomes";
    *is_tenx = self->layout.groups.count > 0;
    if (*is_tenx) {
        af_tree_release(*tree);
        *tree = af_tree_retain(&self->tree);
    }
done:
    af_tree_release(&self->tree);
    return status;
}
