#include "array/tree.h"

#include <errno.h>
#include <sys/stat.h>

#include "store/blocks.h"
#include "store/remote.h"
#include "store/zip.h"

annfeed_status af_find_hdf5_signature(const af_object *file, bool *found, uint64_t *position,
                                      annfeed_error *error)
{
    static const uint8_t signature[8] = {0x89, 'H', 'D', 'F', '\r', '\n', 0x1a, '\n'};
    *found = false;
    for (uint64_t at = 0; !*found && at + sizeof signature <= file->size; at = at ? 2 * at : 512) {
        uint8_t bytes[sizeof signature];
        AF_TRY(af_object_read(file, at, sizeof bytes, bytes, NULL, error));
        *found = memcmp(bytes, signature, sizeof signature) == 0;
        *position = at;
    }
    return ANNFEED_OK;
}

static annfeed_status open_zip(const af_object *file, const char *path, af_tree **tree,
                               annfeed_error *error)
{
    af_store *store;
    AF_TRY(af_in_context(af_store_open_zip(file, af_is_zarr_marker, &store, error), error, "%s",
                         path));
    annfeed_status status = af_tree_open_zarr(store, path, tree, error);
    af_store_release(store);
    return status;
}

static annfeed_status open_file(af_store *store, const char *path, af_tree **tree,
                                annfeed_error *error)
{
    af_object file;
    bool is_hdf5 = false;
    AF_TRY(af_in_context(af_store_find(store, "", &file, error), error, "%s", path));
    if (file.exists)
        AF_TRY(af_in_context(af_find_hdf5_signature(&file, &is_hdf5, &(uint64_t){0}, error), error,
                             "%s", path));
    if (is_hdf5)
        return af_tree_open_hdf5(store, path, tree, error);
    bool is_zip;
    AF_TRY(af_in_context(af_is_zip(&file, &is_zip, error), error, "%s", path));
    if (is_zip && store->is_remote)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: a zip archive cannot be read from a server; copy it to a disk", path);
    if (is_zip)
        return open_zip(&file, path, tree, error);
    char start[4] = "";
    if (file.size >= sizeof start)
        AF_TRY(af_in_context(af_object_read(&file, 0, sizeof start, start, NULL, error), error,
                             "%s", path));
    if (memcmp(start, "PAR1", sizeof start) == 0)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: Parquet must be preshuffled with its table of genes; give add_adatas "
                       "an annfeed.Parquet, or `annfeed shuffle` --parquet-names",
                       path);
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "%s: not AnnData: %s; give an .h5ad file or a .zarr folder", path,
                   file.exists && file.size == 0
                       ? "the file is empty"
                       : "it is neither an HDF5 file nor a folder or a zip archive");
}

/* ANNFEED_ERROR_NOT_FOUND, with the message left as it is, if the store is no file. */
static annfeed_status open_remote_file(annfeed_store *remote, af_tree **tree, annfeed_error *error)
{
    af_object file;
    AF_TRY(af_in_context(af_remote_find_file(remote, &file, error), error, "%s", remote->name));
    if (!file.exists)
        return ANNFEED_ERROR_NOT_FOUND;
    af_store *store;
    AF_TRY(af_store_open_blocks(&file, &store, error));
    annfeed_status status = open_file(store, remote->name, tree, error);
    af_store_release(store);
    return status;
}

/* A server may refuse to say what is absent, so the name decides which is looked for first. */
static annfeed_status open_remote(annfeed_store *remote, af_tree **tree, annfeed_error *error)
{
    const char *ending = strrchr(remote->name, '.');
    bool seems_hdf5 = ending && !strchr(ending, '/') &&
                      (af_starts_with(ending, ".h5") || af_starts_with(ending, ".hdf"));
    annfeed_status status =
        seems_hdf5 ? open_remote_file(remote, tree, error) : ANNFEED_ERROR_NOT_FOUND;
    if (status == ANNFEED_ERROR_NOT_FOUND)
        status = af_tree_open_zarr(&remote->base, remote->name, tree, error);
    if (status == ANNFEED_ERROR_NOT_FOUND && !seems_hdf5 &&
        !(ending && strcmp(ending, ".zarr") == 0))
        status = open_remote_file(remote, tree, error);
    return status;
}

annfeed_status af_tree_open_allowing(annfeed_store *remote, const char *path,
                                     annfeed_folders allowed, af_tree **tree, annfeed_error *error)
{
    *tree = NULL;
    if (remote)
        return open_remote(remote, tree, error);
    struct stat facts;
    if (stat(path, &facts) != 0) {
        int number = errno;
        /* Only the scheme is shown, since the rest may hold credentials. */
        const char *rest = strstr(path, "://");
        if (rest)
            return af_fail(error, ANNFEED_ERROR_NOT_FOUND,
                           "%.*s://...: only the Python package opens URLs; use that, or copy the "
                           "data to a disk",
                           (int)(rest - path), path);
        if (af_status_of_errno(number) == ANNFEED_ERROR_NOT_FOUND)
            return af_fail(error, ANNFEED_ERROR_NOT_FOUND,
                           "%s: no such file or folder; check the path", path);
        return af_fail_system(error, number, "%s: cannot open it", path);
    }
    af_reach *reach;
    AF_TRY(af_reach_create(path, allowed, &reach, error));
    af_store *store = NULL;
    annfeed_status status;
    AF_CHECK(af_in_context(af_store_open_local(path, &store, error), error, "%s", path));
    if (S_ISDIR(facts.st_mode)) {
        store->reach = af_reach_retain(reach);
        status = af_tree_open_zarr(store, path, tree, error);
    } else {
        AF_CHECK(open_file(store, path, tree, error));
        (*tree)->reach = af_reach_retain(reach);
    }
done:
    af_store_release(store);
    af_reach_release(reach);
    return status;
}

annfeed_status af_tree_open(const char *path, af_tree **tree, annfeed_error *error)
{
    return af_tree_open_allowing(NULL, path, (annfeed_folders){0}, tree, error);
}

annfeed_status af_tree_open_member(const char *folder, const char *name, annfeed_folders allowed,
                                   af_tree **tree, annfeed_error *error)
{
    af_reach *reach;
    AF_TRY(af_reach_create(folder, allowed, &reach, error));
    annfeed_status status = af_reach_check_key(reach, name, error);
    af_reach_release(reach);
    AF_TRY(af_in_context(status, error, "%s", folder));
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(folder, name), error));
    status = af_tree_open_allowing(NULL, path, allowed, tree, error);
    free(path);
    return status;
}

af_tree *af_tree_retain(af_tree *tree)
{
    af_retain(&tree->references);
    return tree;
}

void af_tree_release(af_tree *tree)
{
    if (tree && af_release(&tree->references)) {
        free(tree->label);
        af_reach_release(tree->reach);
        tree->backend->destroy(tree);
    }
}

annfeed_status af_tree_node(af_tree *tree, const char *parent, const char *child, af_node *node,
                            annfeed_error *error)
{
    *node = (af_node){0};
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(parent, child), error));
    annfeed_status status = tree->backend->node(tree, path, node, error);
    if (status == ANNFEED_OK)
        status = af_check_encoding(tree, path, node, error);
    if (status != ANNFEED_OK)
        af_node_free(node);
    free(path);
    return status;
}

annfeed_status af_tree_kind(af_tree *tree, const char *parent, const char *child,
                            af_node_kind *kind, annfeed_error *error)
{
    af_node node;
    annfeed_status status = af_tree_node(tree, parent, child, &node, error);
    *kind = node.kind;
    af_node_free(&node);
    return status;
}

annfeed_status af_tree_list(af_tree *tree, const char *parent, const char *child,
                            af_names *children, annfeed_error *error)
{
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(parent, child), error));
    annfeed_status status = tree->backend->list(tree, path, children, error);
    free(path);
    return status;
}

annfeed_status af_tree_array(af_tree *tree, const char *parent, const char *child, af_array **array,
                             annfeed_error *error)
{
    *array = NULL;
    af_node_kind kind;
    if (*child) /* a part of an element, whose own node no caller reads */
        AF_TRY(af_tree_kind(tree, parent, child, &kind, error));
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(parent, child), error));
    annfeed_status status = tree->backend->array(tree, path, array, error);
    if (status != ANNFEED_OK) {
        af_array_free(*array);
        *array = NULL;
    }
    free(path);
    return status;
}

void af_node_free(af_node *node)
{
    json_object_put(node->attributes);
    *node = (af_node){0};
}

json_object *af_node_attribute(const af_node *node, const char *name)
{
    return json_object_object_get(node->attributes, name);
}

const char *af_node_text(const af_node *node, const char *name)
{
    json_object *value = af_node_attribute(node, name);
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}
