#include "collection/record/listing.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "array/tree.h"
#include "base/dictionary.h"
#include "store/disk.h"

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

static annfeed_status name_datasets(annfeed_file *file, const af_node *root,
                                    const af_names *children, annfeed_error *error)
{
    const char *path = file->tree->label;
    file->is_collection = af_marks_collection(root->attributes);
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
    af_node_kind kind;
    AF_TRY(af_tree_kind(tree, "", name, &kind, error));
    return kind == AF_NODE_ABSENT ? ANNFEED_OK : af_names_add(children, name, error);
}

/* Without a listing: the datasets that the root records, and any that are numbered on from there.
 */
static annfeed_status guess_children(af_tree *tree, const af_node *root, af_names *children,
                                     annfeed_error *error)
{
    if (!af_marks_collection(root->attributes)) {
        AF_TRY(add_if_there(tree, "X", children, error));
        return add_if_there(tree, "obs", children, error);
    }
    json_object *recorded = af_recorded_datasets(root->attributes);
    int64_t next = 0;
    for (size_t i = 0; i < af_json_length(recorded); i++) {
        const char *name = af_json_text_at(recorded, i);
        AF_TRY(af_names_add(children, name, error));
        next = af_max(next, af_dataset_number(name, "") + 1);
    }
    for (size_t known = SIZE_MAX; known != children->count; next++) {
        char name[32];
        (void)snprintf(name, sizeof name, "dataset_%" PRId64, next);
        if (children->count > AF_MAX_DATASETS)
            return af_tree_list(tree, "", "", children, error); /* which says what to do */
        known = children->count;
        annfeed_status status = add_if_there(tree, name, children, error);
        /* S3 forbids an absent key to those who may not list, and the record has given the end. */
        if (status != ANNFEED_ERROR_IO || af_json_length(recorded) == 0)
            AF_TRY(status);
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
    if (!tree->is_consolidated || !af_marks_collection(root->attributes))
        return af_tree_list(tree, "", "", children, error);
    AF_TRY(af_zarr_list_consolidated(tree, children, error));
    if (af_recorded_datasets(root->attributes) || tree->root->store->cannot_list)
        return ANNFEED_OK;
    return add_unlisted(tree, children, error);
}

static annfeed_status list_recorded(const annfeed_file *file, json_object *list,
                                    af_dictionary *recorded, annfeed_error *error)
{
    for (size_t i = 0; i < af_json_length(list); i++) {
        const char *name = af_json_text_at(list, i);
        if (af_dataset_number(name, "") < 0)
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "%s: its list of datasets holds something that names none",
                           file->tree->label);
        AF_TRY(af_dictionary_add(recorded, af_text_bytes(name), NULL, error));
    }
    return ANNFEED_OK;
}

static void note_rows(annfeed_file *file)
{
    int64_t rows = af_recorded_count(file->record, AF_RECORD_ROWS);
    int64_t dataset_rows = af_recorded_count(file->record, AF_RECORD_DATASET_ROWS);
    if (rows > 0 && dataset_rows > 0 &&
        af_divide_up(rows, dataset_rows) == (int64_t)file->names.count) {
        file->last_rows = (rows - 1) % dataset_rows + 1;
        file->dataset_rows = dataset_rows;
    }
}

/* Adds the recorded datasets that the file lacks to `lost`, and moves those that are not recorded
 * from its names to its `unrecorded`. */
static annfeed_status compare_with_record(annfeed_file *file, af_names *lost, annfeed_error *error)
{
    json_object *list = af_json_member(file->record, AF_RECORD_DATASETS);
    if (!list)
        return ANNFEED_OK;
    annfeed_status status;
    af_names found = file->names;
    af_dictionary recorded = {.keys = AF_STRINGS};
    af_dictionary kept = {.keys = AF_STRINGS};
    file->names = (af_names){0};
    AF_CHECK(list_recorded(file, list, &recorded, error));
    for (size_t i = 0; i < found.count; i++) {
        af_bytes name = af_text_bytes(found.items[i]);
        AF_CHECK(af_dictionary_add(&kept, name, NULL, error));
        /* Consolidated metadata may still list one that was removed. */
        AF_CHECK(af_dictionary_find(&recorded, name) >= 0
                     ? af_names_add(&file->names, found.items[i], error)
                     : add_if_there(file->tree, found.items[i], &file->unrecorded, error));
    }
    for (size_t i = 0; i < af_json_length(list); i++) {
        const char *name = af_json_text_at(list, i);
        if (af_dictionary_find(&kept, af_text_bytes(name)) < 0)
            AF_CHECK(af_names_add(lost, name, error));
    }
    note_rows(file);
done:
    af_dictionary_free(&recorded);
    af_dictionary_free(&kept);
    af_names_free(&found);
    return status;
}

/* The tree fails once its root document has been replaced, and a writer replaces that before it
 * adds or removes a folder. So the attributes and the list are of one generation. */
annfeed_status af_list_datasets(annfeed_file *file, af_names *lost, annfeed_error *error)
{
    af_node root = {0};
    af_names children = {0};
    annfeed_status status;
    AF_CHECK(af_tree_node(file->tree, "", "", &root, error));
    if (root.kind == AF_NODE_GROUP)
        AF_CHECK(list_root(file->tree, &root, &children, error));
    AF_CHECK(name_datasets(file, &root, &children, error));
    file->record = file->is_collection ? json_object_get(af_record_in(root.attributes)) : NULL;
    AF_CHECK(compare_with_record(file, lost, error));
    AF_CHECK(AF_NEW(file->datasets, file->names.count, error));
    for (size_t i = 0; i < file->names.count; i++)
        file->datasets[i] = (af_location){af_tree_retain(file->tree), file->names.items[i]};
done:
    af_names_free(&children);
    af_node_free(&root);
    return status;
}

annfeed_status af_list_h5ad_datasets(annfeed_file *file, const char *path, annfeed_folders allowed,
                                     annfeed_error *error)
{
    af_names children = {0};
    annfeed_status status;
    AF_CHECK(af_disk_list(path, &children, error));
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
    return status;
}

annfeed_status af_check_all_recorded(const annfeed_file *file, annfeed_error *error)
{
    char names[256];
    if (file->unrecorded.count == 0)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "%s: its zarr.json does not record %s, as after a copy over another version of "
                   "the collection; copy it again, to a new folder, or move out what does not "
                   "belong (rows are added by an append)",
                   file->tree->label, af_names_join(&file->unrecorded, names, sizeof names));
}

annfeed_status af_fail_lost_dataset(const af_tree *tree, const char *name, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: %s: this dataset is listed but not there",
                   tree->label, name);
}
