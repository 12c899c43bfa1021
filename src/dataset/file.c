#include "dataset/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "array/zarr/document.h"
#include "array/zarr/zarr_tree.h"
#include "collection/record/recorded.h"
#include "join/columns/table.h"

int64_t af_dataset_number(const char *name, const char *suffix)
{
    static const char prefix[] = "dataset_";
    if (strncmp(name, prefix, sizeof prefix - 1) != 0)
        return -1;
    const char *digits = name + sizeof prefix - 1;
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count > 18 || strcmp(digits + count, suffix) != 0)
        return -1;
    return strtoll(digits, NULL, 10);
}

static int compare_datasets(const void *a, const void *b)
{
    const char *names[] = {*(char *const *)a, *(char *const *)b};
    long long first = strtoll(strchr(names[0], '_') + 1, NULL, 10);
    long long second = strtoll(strchr(names[1], '_') + 1, NULL, 10);
    return first != second ? (first > second) - (first < second) : strcmp(names[0], names[1]);
}

static annfeed_status keep_datasets(annfeed_file *file, const af_names *children,
                                    const char *suffix, annfeed_error *error)
{
    for (size_t i = 0; i < children->count; i++) {
        if (af_dataset_number(children->items[i], suffix) >= 0)
            AF_TRY(af_names_add(&file->names, children->items[i], error));
    }
    if (file->names.count > AF_MAX_DATASETS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it has %zu datasets, and the limit is %d; build it with larger datasets",
                       file->names.count, AF_MAX_DATASETS);
    if (file->names.count > 1)
        qsort(file->names.items, file->names.count, sizeof *file->names.items, compare_datasets);
    return ANNFEED_OK;
}

annfeed_status af_check_collection_version(const char *path, json_object *attributes,
                                           annfeed_error *error)
{
    const char *version = af_json_text(af_json_member(attributes, "encoding-version"));
    if (strcmp(version, AF_COLLECTION_VERSION) != 0)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: this collection has version \"%s\", and only " AF_COLLECTION_VERSION
                       " is known; upgrade annfeed",
                       path, version);
    json_object *stated = af_json_member(af_json_member(attributes, "annfeed"), "format_version");
    int64_t number;
    if (stated && !(af_json_count(stated, &number) && number <= AF_FORMAT_VERSION))
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: this collection has annfeed format version %s, and the latest known is "
                       "%d; upgrade annfeed",
                       path, af_json_show(stated), AF_FORMAT_VERSION);
    return ANNFEED_OK;
}

json_object *af_recorded_datasets(json_object *attributes)
{
    return af_json_member(af_json_member(attributes, "annfeed"), "datasets");
}

static bool is_collection(const af_node *root)
{
    return strcmp(af_node_text(root, "encoding-type"), AF_COLLECTION_ENCODING) == 0;
}

static annfeed_status name_datasets(annfeed_file *file, const af_node *root,
                                    const af_names *children, annfeed_error *error)
{
    const char *path = file->tree->label;
    file->is_collection = is_collection(root);
    if (file->is_collection)
        AF_TRY(af_check_collection_version(path, root->attributes, error));
    if (!file->is_collection &&
        (af_names_find(children, "obs") >= 0 || af_names_find(children, "X") >= 0))
        return af_names_add(&file->names, "", error);
    AF_TRY(af_in_context(keep_datasets(file, children, "", error), error, "%s", path));
    if (file->is_collection)
        return ANNFEED_OK;
    if (file->names.count > 0)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: this collection is unfinished: its root is not marked as complete; "
                       "build it again",
                       path);
    char found[256];
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "%s: not AnnData: its root has neither X nor obs (it has: %s); give a file "
                   "that anndata wrote",
                   path, af_names_join(children, found, sizeof found));
}

static annfeed_status add_if_there(af_tree *tree, const char *name, af_names *children,
                                   annfeed_error *error)
{
    af_node node;
    AF_TRY(af_tree_node(tree, "", name, &node, error));
    bool is_there = node.kind != AF_NODE_ABSENT;
    af_node_free(&node);
    return is_there ? af_names_add(children, name, error) : ANNFEED_OK;
}

/* Without a listing: the datasets that the root records, and any that are numbered on from there.
 */
static annfeed_status guess_children(af_tree *tree, const af_node *root, af_names *children,
                                     annfeed_error *error)
{
    if (!is_collection(root)) {
        AF_TRY(add_if_there(tree, "X", children, error));
        return add_if_there(tree, "obs", children, error);
    }
    json_object *recorded = af_recorded_datasets(root->attributes);
    int64_t next = 0;
    for (size_t i = 0; i < af_json_length(recorded); i++) {
        const char *name = af_json_text(json_object_array_get_idx(recorded, i));
        AF_TRY(af_names_add(children, name, error));
        next = af_max(next, af_dataset_number(name, "") + 1);
    }
    for (size_t known = SIZE_MAX; known != children->count; next++) {
        char name[32];
        (void)snprintf(name, sizeof name, "dataset_%" PRId64, next);
        if (children->count > AF_MAX_DATASETS)
            return af_tree_list(tree, "", "", children, error); /* which says what to do */
        known = children->count;
        AF_TRY(add_if_there(tree, name, children, error));
    }
    return ANNFEED_OK;
}

/* Adds the datasets of a folder that the root's list omits, unless a shuffle is at work there. */
static annfeed_status add_unlisted(af_tree *tree, af_names *children, annfeed_error *error)
{
    annfeed_status status;
    af_names entries = {0};
    AF_CHECK(af_in_context(af_store_list(tree->root->store, "", &entries, error), error, "%s",
                           tree->label));
    bool is_being_written = af_names_find(&entries, AF_WORK_FOLDER) >= 0;
    for (size_t i = 0; i < entries.count && !is_being_written; i++) {
        const char *name = entries.items[i];
        if (af_dataset_number(name, "") >= 0 && af_names_find(children, name) < 0)
            AF_CHECK(add_if_there(tree, name, children, error));
    }
done:
    af_names_free(&entries);
    return status;
}

/* A commit hides one generation of datasets behind the root's consolidated list. */
static annfeed_status list_root(af_tree *tree, const af_node *root, af_names *children,
                                annfeed_error *error)
{
    if (tree->cannot_list)
        return guess_children(tree, root, children, error);
    if (!tree->is_consolidated || !is_collection(root))
        return af_tree_list(tree, "", "", children, error);
    AF_TRY(af_zarr_list_consolidated(tree, children, error));
    if (af_recorded_datasets(root->attributes) || tree->root->store->cannot_list)
        return ANNFEED_OK;
    return add_unlisted(tree, children, error);
}

/* The tree fails once its root document has been replaced, and a writer replaces that before it
 * adds or removes a folder. So the attributes and the list are of one generation. */
static annfeed_status open_tree(annfeed_file *file, af_names *lost, annfeed_error *error)
{
    af_node root = {0};
    af_names children = {0};
    annfeed_status status;
    AF_CHECK(af_tree_node(file->tree, "", "", &root, error));
    if (root.kind == AF_NODE_GROUP)
        AF_CHECK(list_root(file->tree, &root, &children, error));
    AF_CHECK(name_datasets(file, &root, &children, error));
    if (file->is_collection)
        AF_CHECK(af_compare_with_record(file, root.attributes, lost, error));
    AF_CHECK(AF_NEW(file->datasets, file->names.count, error));
    for (size_t i = 0; i < file->names.count; i++)
        file->datasets[i] = (af_location){af_tree_retain(file->tree), file->names.items[i]};
done:
    af_names_free(&children);
    af_node_free(&root);
    return status;
}

/* For a path that is no tree. Unless it holds dataset_N.h5ad files, the error at hand stays. */
static annfeed_status open_h5ad_folder(annfeed_file *file, const char *path,
                                       annfeed_folders allowed, annfeed_error *error)
{
    af_store *store = NULL;
    af_names children = {0};
    annfeed_status status;
    AF_CHECK(af_in_context(af_store_open_local(path, &store, error), error, "%s", path));
    AF_CHECK(af_in_context(af_store_list(store, "", &children, error), error, "%s", path));
    AF_CHECK(af_in_context(keep_datasets(file, &children, ".h5ad", error), error, "%s", path));
    AF_CHECK(file->names.count > 0 ? ANNFEED_OK : ANNFEED_ERROR_FORMAT);
    AF_CHECK(AF_NEW(file->datasets, file->names.count, error));
    file->is_collection = true;
    for (size_t i = 0; i < file->names.count && status == ANNFEED_OK; i++) {
        file->datasets[i].root = "";
        status = af_tree_open_member(path, file->names.items[i], allowed, &file->datasets[i].tree,
                                     error);
    }
done:
    af_names_free(&children);
    af_store_release(store);
    return status;
}

static bool has_work_folder(const char *path)
{
    char *folder = af_path_join(path, AF_WORK_FOLDER);
    bool found = folder && access(folder, F_OK) == 0;
    free(folder);
    return found;
}

annfeed_status af_file_open_damaged(annfeed_store *store, const char *path, annfeed_folders allowed,
                                    af_names *lost, annfeed_file **file, annfeed_error *error)
{
    AF_TRY(AF_NEW(*file, 1, error));
    annfeed_status status = af_tree_open_allowing(store, path, allowed, &(*file)->tree, error);
    if (status == ANNFEED_OK)
        status = open_tree(*file, lost, error);
    else if (status == ANNFEED_ERROR_FORMAT && !store)
        status = open_h5ad_folder(*file, path, allowed, error);
    if (status == ANNFEED_ERROR_FORMAT && !store && !(*file)->is_collection &&
        has_work_folder(path))
        af_error_set(error, status,
                     "%s: this collection is unfinished: the shuffle that writes it is still "
                     "running or was stopped; if it was stopped, run the same command again",
                     path);
    if (status != ANNFEED_OK) {
        annfeed_file_free(*file);
        *file = NULL;
    }
    return status;
}

static annfeed_status open_whole(annfeed_store *store, const char *path, annfeed_folders allowed,
                                 annfeed_file **file, annfeed_error *error)
{
    af_names lost = {0};
    annfeed_status status = af_file_open_damaged(store, path, allowed, &lost, file, error);
    char names[256];
    if (status == ANNFEED_OK && lost.count > 0)
        status = af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: it has lost %s", (*file)->tree->label,
                         af_names_join(&lost, names, sizeof names));
    if (status == ANNFEED_OK)
        status = af_check_all_recorded(*file, error);
    if (status != ANNFEED_OK) {
        annfeed_file_free(*file);
        *file = NULL;
    }
    af_names_free(&lost);
    return status;
}

annfeed_status af_file_open(annfeed_store *store, const char *path, annfeed_file **file,
                            annfeed_error *error)
{
    return open_whole(store, path, (annfeed_folders){0}, file, error);
}

annfeed_status annfeed_file_open_allowing(const char *path, annfeed_folders allowed,
                                          annfeed_file **file, annfeed_error *error)
{
    return open_whole(NULL, path, allowed, file, error);
}

annfeed_status annfeed_file_open(const char *path, annfeed_file **file, annfeed_error *error)
{
    return af_file_open(NULL, path, file, error);
}

annfeed_status annfeed_file_open_in(annfeed_store *store, annfeed_file **file, annfeed_error *error)
{
    return af_file_open(store, NULL, file, error);
}

void annfeed_file_free(annfeed_file *file)
{
    if (!file)
        return;
    for (size_t i = 0; file->datasets && i < file->names.count; i++)
        af_tree_release(file->datasets[i].tree);
    free(file->datasets);
    af_names_free(&file->names);
    af_names_free(&file->unrecorded);
    af_tree_release(file->tree);
    free(file);
}

const char *annfeed_file_format(const annfeed_file *file)
{
    return file->tree ? file->tree->format : "h5ad";
}

bool annfeed_file_is_collection(const annfeed_file *file)
{
    return file->is_collection;
}

size_t annfeed_file_dataset_count(const annfeed_file *file)
{
    return file->names.count;
}

const char *annfeed_file_dataset_name(const annfeed_file *file, size_t dataset)
{
    return dataset < file->names.count ? file->names.items[dataset] : NULL;
}

annfeed_status af_fail_lost_dataset(const af_tree *tree, const char *name, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: %s: this dataset is listed but not there",
                   tree->label, name);
}

annfeed_status af_file_locate(const annfeed_file *file, size_t dataset, af_location *location,
                              annfeed_error *error)
{
    if (dataset >= file->names.count)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "there is no dataset %zu; the file has %zu",
                       dataset, file->names.count);
    *location = file->datasets[dataset];
    if (!*location->root)
        return ANNFEED_OK;
    /* Only now, since the datasets of a remote collection are opened side by side. */
    af_node node;
    AF_TRY(af_tree_node(location->tree, location->root, "", &node, error));
    bool is_lost = node.kind == AF_NODE_ABSENT;
    af_node_free(&node);
    return is_lost ? af_fail_lost_dataset(location->tree, location->root, error) : ANNFEED_OK;
}

annfeed_status annfeed_file_open_obs(const annfeed_file *file, annfeed_selection columns,
                                     annfeed_table **table, annfeed_error *error)
{
    *table = NULL;
    size_t count = file->names.count;
    af_dataframe **frames = NULL;
    int64_t *starts = NULL;
    annfeed_status status;
    AF_CHECK(AF_NEW(frames, count, error));
    AF_CHECK(AF_NEW(starts, count + 1, error));
    for (size_t i = 0; i < count; i++) {
        af_location location;
        AF_CHECK(af_file_locate(file, i, &location, error));
        AF_CHECK(
            af_dataframe_open(location.tree, location.root, "obs", columns, &frames[i], error));
        AF_CHECK(af_check_recorded_rows(file, location, "obs", frames[i]->row_count, error));
        if (!af_add_fits(starts[i], frames[i]->row_count, &starts[i + 1]))
            AF_CHECK(af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: it is impossibly long",
                             frames[i]->label));
    }
    AF_CHECK(af_table_create(frames, starts, count, NULL, table, error));
    AF_CHECK(af_table_require(*table, columns, error));
done:
    for (size_t i = 0; frames && i < count; i++)
        af_dataframe_release(frames[i]);
    free(frames);
    free(starts);
    if (status != ANNFEED_OK) {
        annfeed_table_free(*table);
        *table = NULL;
    }
    return status;
}
