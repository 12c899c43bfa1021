#include "mudata/view.h"

#include <strings.h>

#include "anndata/columns/column.h"
#include "array/json.h"
#include "mudata/aligned.h"
#include "mudata/elements.h"
#include "mudata/members.h"
#include "mudata/names.h"

typedef struct {
    af_tree tree;
    af_mudata *data;
    af_members members;
    af_tree **choices; /* a view for each modality; NULL in those */
} view;

/* What a path of the view stands for. */
typedef struct {
    char *source; /* in the file; NULL if no member has it */
    af_member member;
} target;

static annfeed_status resolve(const view *self, const char *path, target *found,
                              annfeed_error *error)
{
    const af_members *members = &self->members;
    *found = (target){0};
    int64_t number = af_names_find(&members->paths, path);
    for (size_t i = 0; number < 0 && i < members->paths.count; i++) {
        if (af_lies_in(path, members->paths.items[i]))
            number = (int64_t)i;
    }
    /* Before anndata 0.8, a column pointed to its categories by their path in the file. */
    if (number < 0 && (af_lies_in(path, self->data->index) || strstr(path, "/__categories/")))
        return AF_KEEP(found->source, af_copy_string(path), error);
    if (number < 0)
        return ANNFEED_OK;
    found->member = ((const af_member *)members->items.data)[number];
    if (found->member.kind == AF_MEMBER_ROWS && !found->member.map->rows)
        found->member.kind = AF_MEMBER_STORED;
    return AF_KEEP(found->source,
                   af_format("%s%s", members->sources.items[number],
                             path + strlen(members->paths.items[number])),
                   error);
}

/* Of a group that only the view has. */
static annfeed_status list_members(const view *self, const char *group, af_names *children,
                                   annfeed_error *error)
{
    const af_names *paths = &self->members.paths;
    for (size_t i = 0; *group && i < paths->count; i++) {
        if (af_lies_in(paths->items[i], group))
            AF_TRY(af_names_add(children, paths->items[i] + strlen(group) + 1, error));
    }
    return ANNFEED_OK;
}

static annfeed_status describe_group(const view *self, const char *path, af_node *node,
                                     annfeed_error *error)
{
    af_names children = {0};
    annfeed_status status;
    AF_CHECK(list_members(self, path, &children, error));
    node->kind = children.count > 0 || !*path ? AF_NODE_GROUP : AF_NODE_ABSENT;
    if (strcmp(path, "obs") != 0)
        goto done;
    AF_CHECK(af_tree_node(self->data->file, path, "", node, error));
    status =
        af_json_set(node->attributes, "column-order",
                    af_json_strings((const char *const *)children.items, children.count), error);
done:
    af_names_free(&children);
    return status;
}

/* An input without that column lacks the modality, unless the modality is what X stands for. */
static annfeed_status describe_has(const af_member *member, af_node *node, annfeed_error *error)
{
    af_node_free(node);
    *node = (af_node){AF_NODE_ARRAY, .attributes = json_object_new_object()};
    return af_json_set(node->attributes, AF_DEFAULT_ATTRIBUTE,
                       json_object_new_boolean(member->kind == AF_MEMBER_HAS_X), error);
}

static annfeed_status describe_node(af_tree *tree, const char *path, af_node *node,
                                    annfeed_error *error)
{
    const view *self = (view *)tree;
    af_tree *file = self->data->file;
    target at;
    AF_TRY(resolve(self, path, &at, error));
    annfeed_status status = ANNFEED_OK;
    if (!at.source)
        status = describe_group(self, path, node, error);
    else if (at.member.kind == AF_MEMBER_STORED)
        status = af_tree_node(file, at.source, "", node, error);
    else if (at.member.kind == AF_MEMBER_ROWS)
        status = af_aligned_node(file, at.source, at.member.map, node, error);
    else if (at.member.kind == AF_MEMBER_X_MARK)
        node->kind = AF_NODE_GROUP;
    else
        status = describe_has(&at.member, node, error);
    free(at.source);
    return status;
}

static annfeed_status list_children(af_tree *tree, const char *path, af_names *children,
                                    annfeed_error *error)
{
    const view *self = (view *)tree;
    target at;
    AF_TRY(resolve(self, path, &at, error));
    annfeed_status status = at.source
                                ? af_tree_list(self->data->file, at.source, "", children, error)
                                : list_members(self, path, children, error);
    free(at.source);
    return status;
}

static annfeed_status open_array(af_tree *tree, const char *path, af_array **array,
                                 annfeed_error *error)
{
    const view *self = (view *)tree;
    af_tree *file = self->data->file;
    target at;
    AF_TRY(resolve(self, path, &at, error));
    if (!at.source)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "%s: %s: there is no such array", tree->label,
                       path);
    annfeed_status status;
    if (at.member.kind == AF_MEMBER_HAS || at.member.kind == AF_MEMBER_HAS_X)
        status = af_mark_cells(at.member.map, tree->label, true, array, error);
    else if (at.member.kind == AF_MEMBER_ROWS)
        status = af_aligned_array(file, at.source, at.member.map, array, error);
    else
        status = af_tree_array(file, at.source, "", array, error);
    free(at.source);
    return status;
}

static void destroy(af_tree *tree)
{
    view *self = (view *)tree;
    for (size_t i = 0; self->choices && i < self->data->names.count; i++)
        af_tree_release(self->choices[i]);
    free((void *)self->choices);
    af_members_free(&self->members);
    af_mudata_release(self->data);
    free(self);
}

static const af_tree_backend BACKEND = {describe_node, list_children, open_array, destroy};

/* What a failed call leaves must be released. */
static annfeed_status create(af_mudata *data, const af_modality *main, bool was_chosen,
                             af_tree **tree, annfeed_error *error)
{
    view *self;
    AF_TRY(AF_NEW(self, 1, error));
    *tree = &self->tree;
    af_retain(&data->references);
    self->data = data;
    self->tree.backend = &BACKEND;
    self->tree.format = data->file->format;
    self->tree.why_no_x = main ? "the modality that it is taken from has none"
                               : "it has no modality called \"rna\" to take it from";
    AF_TRY(AF_KEEP(self->tree.label, af_copy_string(data->file->label), error));
    return af_members_list(data, main, was_chosen, &self->members, error);
}

static const af_modality *default_modality(const af_mudata *data)
{
    static const char *const usual[] = {"rna", "gex"};
    for (size_t i = 0; i < AF_COUNT(usual); i++) {
        for (size_t number = 0; number < data->names.count; number++) {
            if (data->names.count == 1 || strcasecmp(data->names.items[number], usual[i]) == 0)
                return &data->modalities[number];
        }
    }
    return NULL;
}

/* For a stream, or a file whose writer left out the encoding. */
static annfeed_status looks_like_mudata(af_tree *tree, bool *does, annfeed_error *error)
{
    af_node_kind x, mod, obs = AF_NODE_ABSENT;
    af_names modalities = {0};
    char *first = NULL;
    annfeed_status status;
    AF_CHECK(af_tree_kind(tree, "", "X", &x, error));
    if (x != AF_NODE_ABSENT)
        goto done;
    AF_CHECK(af_tree_kind(tree, "", "mod", &mod, error));
    if (mod == AF_NODE_GROUP)
        AF_CHECK(af_tree_list(tree, "mod", "", &modalities, error));
    if (modalities.count == 0)
        goto done;
    AF_CHECK(AF_KEEP(first, af_path_join("mod", modalities.items[0]), error));
    status = af_tree_kind(tree, first, "obs", &obs, error);
done:
    *does = obs != AF_NODE_ABSENT;
    free(first);
    af_names_free(&modalities);
    return status;
}

static annfeed_status recognise(af_tree *tree, bool *is_mudata, annfeed_error *error)
{
    af_node root;
    AF_TRY(af_tree_node(tree, "", "", &root, error));
    *is_mudata = strcmp(af_node_text(&root, "encoding-type"), "MuData") == 0;
    json_object *axis = af_node_attribute(&root, "axis");
    if (json_object_is_type(axis, json_type_array)) /* R has no scalars */
        axis = json_object_array_get_idx(axis, 0);
    bool shares_genes = json_object_get_int(axis) == 1;
    af_node_free(&root);
    /* A Zarr store is not asked for what may be absent, and a 10x file has a view of its own. */
    if (!*is_mudata && !tree->root && !tree->view_matrix)
        AF_TRY(looks_like_mudata(tree, is_mudata, error));
    if (!*is_mudata)
        return ANNFEED_OK;
    af_node_kind mod;
    AF_TRY(af_tree_kind(tree, "", "mod", &mod, error));
    if (mod != AF_NODE_GROUP)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "%s: mod: it is missing from this MuData object; write it again",
                       tree->label);
    if (shares_genes)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: its axis is 1, so its modalities share genes and not cells; write each "
                       "as an h5ad file, and give those",
                       tree->label);
    return ANNFEED_OK;
}

annfeed_status af_mudata_view(af_tree **tree, annfeed_error *error)
{
    bool is_mudata;
    AF_TRY(recognise(*tree, &is_mudata, error));
    if (!is_mudata)
        return ANNFEED_OK;
    af_mudata *data = NULL;
    af_tree *whole = NULL;
    annfeed_status status;
    AF_CHECK(af_mudata_read(*tree, &data, error));
    AF_CHECK(create(data, default_modality(data), false, &whole, error));
    view *self = (view *)whole;
    AF_CHECK(AF_NEW(self->choices, data->names.count, error));
    for (size_t i = 0; i < data->names.count; i++)
        AF_CHECK(create(data, &data->modalities[i], true, &self->choices[i], error));
    if (strcmp((*tree)->format, "h5ad") == 0)
        (*tree)->format = "h5mu";
    af_tree_release(*tree);
    *tree = af_tree_retain(whole);
done:
    af_tree_release(whole);
    af_mudata_release(data);
    return status;
}

annfeed_status af_mudata_cells(af_tree *tree, const char *path, af_array **has,
                               annfeed_error *error)
{
    if (!tree || tree->backend != &BACKEND || !path)
        return ANNFEED_OK;
    target at;
    AF_TRY(resolve((view *)tree, path, &at, error));
    free(at.source);
    af_cell_map *map = at.member.map;
    return map && map->own_cells < map->cells ? af_mark_cells(map, tree->label, true, has, error)
                                              : ANNFEED_OK;
}

void af_mudata_choose(af_location *location, const char **name)
{
    const view *self = (view *)location->tree;
    const char *path = *name + strspn(*name, "/");
    const char *own = af_within_modality(path);
    if (location->tree->backend != &BACKEND || !own || !self->choices)
        return;
    for (size_t i = 0; i < self->data->names.count; i++) {
        const af_modality *modality = &self->data->modalities[i];
        if (af_lies_in(path + strlen("mod/"), modality->name) &&
            af_names_find(&modality->elements, own) >= 0) {
            location->tree = self->choices[i];
            *name = own;
        }
    }
}
