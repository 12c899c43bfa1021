/* The nodes of a Zarr v2 or v3 store. Consolidated metadata may be out of date, so it only names
 * the nodes of a store that cannot be listed, and each node speaks for itself. */
#include "array/tree.h"
#include "array/zarr/catalog.h"
#include "array/zarr/change.h"
#include "array/zarr/shard_index.h"
#include "array/zarr/stamp.h"

typedef struct {
    af_tree base;
    af_store *store;
    af_cache_owner documents; /* those of a remote store, so that each takes one request */
    int version;
    af_object root;     /* its metadata document, which stands for the store that was opened */
    af_catalog catalog; /* for v2, loaded only if the store cannot be listed */
    json_object *stamps;
} zarr_tree;

/* The documents that make a folder a node. The first that exists counts, as in zarr-python. */
static const struct {
    const char *name;
    int version;
    af_node_kind kind; /* in v3 the document says */
} MARKERS[] = {
    {"zarr.json", 3, AF_NODE_ABSENT},
    {".zarray", 2, AF_NODE_ARRAY},
    {".zgroup", 2, AF_NODE_GROUP},
};

typedef struct {
    af_node node;
    json_object *document;
    af_object source; /* of the document */
    const char
        *field; /* the end of the path, if the document is that of the records which have it */
} zarr_node;

bool af_is_zarr_marker(af_bytes name)
{
    for (size_t i = 0; i < AF_COUNT(MARKERS); i++) {
        if (af_compare_bytes(name, af_text_bytes(MARKERS[i].name)) == 0)
            return true;
    }
    return false;
}

static void free_node(zarr_node *node)
{
    af_node_free(&node->node);
    json_object_put(node->document);
}

/* Names the file and element of a failure. Whatever was found, it is void if another store has
 * taken the place of the one that was opened. A server is asked that only to explain a failure:
 * an array notices by itself when it is replaced. */
static annfeed_status conclude(const zarr_tree *tree, const char *path, annfeed_status status,
                               annfeed_error *error)
{
    bool asks = !tree->store->is_remote || status == ANNFEED_ERROR_FORMAT ||
                status == ANNFEED_ERROR_CORRUPT;
    annfeed_status root_status = asks ? af_object_check(&tree->root, error) : ANNFEED_OK;
    return af_in_context(root_status != ANNFEED_OK ? root_status : status, error, "%s%s%s",
                         tree->base.label, *path ? ": " : "", path);
}

static annfeed_status load_document(const zarr_tree *tree, const char *path, const char *name,
                                    af_object *object, json_object **document, annfeed_error *error)
{
    af_cache_owner *cache = tree->store->is_remote ? (af_cache_owner *)&tree->documents : NULL;
    return af_document_load_through(cache, tree->store, path, name, object, document, error);
}

static annfeed_status check_version(const zarr_tree *tree, json_object *document,
                                    annfeed_error *error)
{
    json_object *stated = af_json_member(document, "zarr_format");
    int64_t version;
    if (!af_json_count(stated, &version))
        return af_zarr_fail_invalid(error, "zarr_format", stated);
    if (version != tree->version)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "zarr_format %s is not supported here; rewrite the store as Zarr v2 or v3",
                       af_json_show(stated));
    return ANNFEED_OK;
}

static annfeed_status interpret_v3(zarr_node *found, annfeed_error *error)
{
    if (af_json_says(found->document, "node_type", "group"))
        found->node.kind = AF_NODE_GROUP;
    else if (af_json_says(found->document, "node_type", "array"))
        found->node.kind = AF_NODE_ARRAY;
    else
        return af_zarr_fail_invalid(error, "node_type",
                                    af_json_member(found->document, "node_type"));
    json_object *attributes = af_json_member(found->document, "attributes");
    if (attributes && !json_object_is_type(attributes, json_type_object))
        return af_zarr_fail_invalid(error, "set of attributes", attributes);
    found->node.attributes = json_object_get(attributes);
    return ANNFEED_OK;
}

/* From the node's own folder. */
static annfeed_status read_stored_node(const zarr_tree *tree, const char *path, zarr_node *found,
                                       annfeed_error *error)
{
    for (size_t i = 0; i < AF_COUNT(MARKERS) && !found->document; i++) {
        if (MARKERS[i].version != tree->version)
            continue;
        AF_TRY(load_document(tree, path, MARKERS[i].name, &found->source, &found->document, error));
        found->node.kind = found->document ? MARKERS[i].kind : AF_NODE_ABSENT;
    }
    if (!found->document)
        return ANNFEED_OK;
    AF_TRY(check_version(tree, found->document, error));
    /* It may be from a change that was committed after the root was read. */
    if (tree->store->is_remote && af_is_marked_by_change(found->document))
        AF_TRY(af_object_check(&tree->root, error));
    if (tree->version == 3)
        return interpret_v3(found, error);
    if (found->node.kind == AF_NODE_ARRAY && af_zarr_has_fields(found->document))
        found->node.kind = AF_NODE_RECORDS;
    af_object source;
    return load_document(tree, path, ".zattrs", &source, &found->node.attributes, error);
}

/* For a path that has no folder of its own. A field's name may hold slashes. */
static annfeed_status read_field_node(const zarr_tree *tree, const char *path, zarr_node *found,
                                      annfeed_error *error)
{
    for (const char *slash = strchr(path, '/'); slash && !found->document;
         slash = strchr(slash + 1, '/')) {
        char *parent;
        AF_TRY(AF_KEEP(parent, af_format("%.*s", (int)(slash - path), path), error));
        annfeed_status status =
            load_document(tree, parent, ".zarray", &found->source, &found->document, error);
        free(parent);
        AF_TRY(status);
        found->field = slash + 1;
    }
    if (!found->document || af_zarr_find_field(found->document, found->field) < 0)
        return ANNFEED_OK;
    found->node.kind = AF_NODE_ARRAY;
    return check_version(tree, found->document, error);
}

static bool goes_by_catalog(const zarr_tree *tree)
{
    return tree->base.is_consolidated && tree->store->cannot_list && !tree->base.cannot_list;
}

static annfeed_status read_listed_node(const zarr_tree *tree, const char *path, zarr_node *found,
                                       annfeed_error *error)
{
    if (!af_catalog_has(&tree->catalog, path))
        return ANNFEED_OK;
    AF_TRY(read_stored_node(tree, path, found, error));
    return found->document ? ANNFEED_OK
                           : af_fail(error, ANNFEED_ERROR_CORRUPT,
                                     "the consolidated metadata lists it, but %s is missing",
                                     found->source.key);
}

static annfeed_status read_node(const zarr_tree *tree, const char *path, zarr_node *found,
                                annfeed_error *error)
{
    if (tree->base.is_consolidated && !*path) { /* whose whole document may be too large to parse */
        AF_TRY(af_catalog_root(&tree->catalog, &found->document, error));
        AF_TRY(check_version(tree, found->document, error));
        return interpret_v3(found, error);
    }
    if (goes_by_catalog(tree))
        return read_listed_node(tree, path, found, error);
    AF_TRY(read_stored_node(tree, path, found, error));
    return found->document || tree->version == 3 ? ANNFEED_OK
                                                 : read_field_node(tree, path, found, error);
}

/* An array is checked when it is opened, so that one which is not used does no harm. */
static annfeed_status read_checked_node(const zarr_tree *tree, const char *path, zarr_node *found,
                                        annfeed_error *error)
{
    AF_TRY(read_node(tree, path, found, error));
    if (found->node.kind != AF_NODE_GROUP || tree->version != 3)
        return ANNFEED_OK;
    AF_TRY(af_zarr_refuse_extensions(found->document, error));
    AF_TRY(af_stamp_check_group(tree->stamps, path, found->node.attributes, error));
    return af_check_written(tree->store, path, found->node.attributes, error);
}

static annfeed_status get_node(af_tree *base, const char *path, af_node *node, annfeed_error *error)
{
    const zarr_tree *tree = (const zarr_tree *)base;
    zarr_node found = {0};
    annfeed_status status = read_checked_node(tree, path, &found, error);
    *node = found.node;
    node->has_foreign_type = !found.field && !af_node_attribute(node, "annfeed") &&
                             af_zarr_has_foreign_type(found.document);
    if (af_json_length(af_json_member(found.document, "shape")) > ANNFEED_MAX_DIMS)
        node->excess = AF_EXCESS_DIMENSIONS;
    json_object_put(found.document);
    return conclude(tree, path, status, error);
}

static annfeed_status is_node(const zarr_tree *tree, const char *parent, const char *child,
                              bool *found, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(parent, child), error));
    af_object marker = {0};
    for (size_t i = 0; i < AF_COUNT(MARKERS) && !marker.exists && status == ANNFEED_OK; i++) {
        if (MARKERS[i].version == tree->version)
            status = load_document(tree, path, MARKERS[i].name, &marker, NULL, error);
    }
    *found = marker.exists;
    free(path);
    return status;
}

static annfeed_status list_stored(const zarr_tree *tree, const char *path, af_names *children,
                                  annfeed_error *error)
{
    annfeed_status status;
    zarr_node group = {0};
    af_names entries = {0};
    AF_CHECK(read_node(tree, path, &group, error));
    if (group.node.kind == AF_NODE_GROUP)
        AF_CHECK(tree->version == 2 && tree->catalog.exists
                     ? af_catalog_list(&tree->catalog, path, &entries, error)
                     : af_store_list(tree->store, path, &entries, error));
    else if (group.node.kind == AF_NODE_RECORDS)
        AF_CHECK(af_zarr_list_fields(group.document, children, error));
    for (size_t i = 0; i < entries.count; i++) {
        bool found = false;
        if (!af_is_zarr_marker(af_text_bytes(entries.items[i])))
            AF_CHECK(is_node(tree, path, entries.items[i], &found, error));
        if (found)
            AF_CHECK(af_names_add(children, entries.items[i], error));
    }
done:
    af_names_free(&entries);
    free_node(&group);
    return status;
}

static annfeed_status list(af_tree *base, const char *path, af_names *children,
                           annfeed_error *error)
{
    const zarr_tree *tree = (const zarr_tree *)base;
    annfeed_status status = goes_by_catalog(tree)
                                ? af_catalog_list(&tree->catalog, path, children, error)
                                : list_stored(tree, path, children, error);
    return conclude(tree, path, status, error);
}

annfeed_status af_zarr_list_consolidated(af_tree *base, af_names *children, annfeed_error *error)
{
    const zarr_tree *tree = (const zarr_tree *)base;
    return conclude(tree, "", af_catalog_list(&tree->catalog, "", children, error), error);
}

static annfeed_status describe(const zarr_tree *tree, const char *path, const zarr_node *found,
                               af_zarr_array *array, annfeed_error *error)
{
    array->base.backend = &af_zarr_array_backend;
    array->base.is_remote = tree->store->is_remote;
    array->metadata = found->source;
    af_store_retain(tree->store);
    size_t length = found->field ? (size_t)(found->field - 1 - path) : strlen(path);
    AF_TRY(AF_KEEP(array->path, af_format("%.*s", (int)length, path), error));
    AF_TRY(AF_KEEP(array->base.label,
                   af_format("%s%s%s", tree->base.label, *path ? ": " : "", path), error));
    json_object *stated =
        af_json_member(af_node_attribute(&found->node, "annfeed"), "all_chunks_stored");
    array->all_chunks_stored =
        json_object_is_type(stated, json_type_boolean) && json_object_get_boolean(stated);
    int64_t field = found->field ? af_zarr_find_field(found->document, found->field) : -1;
    AF_TRY(tree->version == 3 ? af_zarr_describe_v3(array, found->document, error)
                              : af_zarr_describe_v2(array, found->document, field, error));
    array->shards.kept_from = array->shard_codecs.count > 0 ? 0 : AF_KEPT_SHARD_BYTES;
    return af_stamp_set_for_array(tree->stamps, found->node.attributes, array, error);
}

static annfeed_status read_array(const zarr_tree *tree, const char *path, zarr_node *found,
                                 af_array **result, annfeed_error *error)
{
    AF_TRY(read_node(tree, path, found, error));
    if (found->node.kind == AF_NODE_ABSENT || found->node.kind == AF_NODE_GROUP)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "%s; check that the store is complete AnnData",
                       found->node.kind == AF_NODE_GROUP ? "it is a group, not an array"
                                                         : "there is no such array");
    af_zarr_array *array;
    AF_TRY(AF_NEW(array, 1, error));
    *result = &array->base;
    return describe(tree, path, found, array, error);
}

static annfeed_status open_array(af_tree *base, const char *path, af_array **array,
                                 annfeed_error *error)
{
    const zarr_tree *tree = (const zarr_tree *)base;
    zarr_node found = {0};
    annfeed_status status = read_array(tree, path, &found, array, error);
    free_node(&found);
    AF_TRY(conclude(tree, path, status, error));
    return af_array_prepare(*array, error);
}

static void destroy(af_tree *base)
{
    zarr_tree *tree = (zarr_tree *)base;
    af_cache_forget(&tree->documents);
    json_object_put(tree->stamps);
    af_catalog_free(&tree->catalog);
    af_store_release(tree->store);
    free(tree);
}

static annfeed_status load_v2_catalog(zarr_tree *tree, annfeed_error *error)
{
    af_object source;
    json_object *document;
    AF_TRY(load_document(tree, "", ".zmetadata", &source, &document, error));
    annfeed_status status = af_catalog_load_v2(document, &tree->catalog, error);
    json_object_put(document);
    return status;
}

static annfeed_status open_root(zarr_tree *tree, annfeed_error *error)
{
    for (size_t i = 0; i < AF_COUNT(MARKERS) && !tree->root.exists; i++) {
        tree->version = MARKERS[i].version;
        AF_TRY(af_store_find(tree->store, MARKERS[i].name, &tree->root, error));
    }
    if (!tree->root.exists && tree->store->is_remote)
        return af_fail(error, ANNFEED_ERROR_NOT_FOUND,
                       "there is no such file, and no zarr.json or .zgroup below it; check the "
                       "address");
    if (!tree->root.exists)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "not AnnData: the folder has no zarr.json or .zgroup; give an .h5ad file or "
                       "a .zarr folder");
    tree->base.root = &tree->root;
    tree->base.format = tree->version == 3 ? "zarr v3" : "zarr v2";
    if (tree->version == 3)
        AF_TRY(af_catalog_load(&tree->root, &tree->catalog, error));
    else if (tree->store->cannot_list)
        AF_TRY(load_v2_catalog(tree, error));
    tree->base.is_consolidated = tree->version == 3 && tree->catalog.exists;
    zarr_node root = {0};
    bool is_changed = false;
    annfeed_status status = read_node(tree, "", &root, error);
    if (status == ANNFEED_OK)
        status = af_recorded_stamps_read(root.node.attributes, &tree->stamps, error);
    if (status == ANNFEED_OK)
        status = af_show_change(root.node.attributes, &tree->store, &is_changed, error);
    tree->root.store = tree->store;
    /* The list leaves out what a change adds. */
    tree->base.cannot_list = tree->store->cannot_list && (!tree->catalog.exists || is_changed);
    free_node(&root);
    return status;
}

annfeed_status af_tree_open_zarr(af_store *store, const char *label, af_tree **result,
                                 annfeed_error *error)
{
    static const af_tree_backend backend = {get_node, list, open_array, destroy};
    *result = NULL;
    annfeed_status status;
    zarr_tree *tree;
    AF_TRY(AF_NEW(tree, 1, error));
    tree->base.backend = &backend;
    tree->store = af_store_retain(store);
    AF_CHECK(AF_KEEP(tree->base.label, af_copy_string(label), error));
    AF_CHECK(af_in_context(open_root(tree, error), error, "%s", label));
    *result = &tree->base;
    return ANNFEED_OK;
done:
    af_tree_release(&tree->base);
    return status;
}
