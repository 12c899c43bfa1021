#include "dataset/file.h"

#include <inttypes.h>
#include <unistd.h>

#include "anndata/columns/dataframe.h"
#include "mudata/view.h"
#include "tenx/h5_tree.h"
#include "tenx/mtx_files.h"

static bool has_work_folder(const char *path)
{
    char *folder = af_path_join(path, AF_WORK_FOLDER);
    bool found = folder && access(folder, F_OK) == 0;
    free(folder);
    return found;
}

static annfeed_status list_datasets(annfeed_file *file, af_names *lost, annfeed_error *error)
{
    annfeed_status status = af_list_datasets(file, lost, error);
    bool is_tenx = false;
    if (status == ANNFEED_ERROR_FORMAT && !file->tree->root && file->names.count == 0)
        AF_TRY(af_tenx_view(&file->tree, &is_tenx, error));
    return is_tenx ? af_list_datasets(file, lost, error) : status;
}

annfeed_status af_file_open_damaged(annfeed_store *store, const char *path, annfeed_folders allowed,
                                    af_names *lost, annfeed_file **file, annfeed_error *error)
{
    AF_TRY(AF_NEW(*file, 1, error));
    annfeed_status status = af_tree_open_allowing(store, path, allowed, &(*file)->tree, error);
    if (status == ANNFEED_OK)
        status = list_datasets(*file, lost, error);
    else if (status == ANNFEED_ERROR_FORMAT && !store)
        status = af_list_h5ad_datasets(*file, path, allowed, error);
    if (status == ANNFEED_ERROR_FORMAT && !store && !(*file)->is_collection)
        status = af_mtx_explain(path, status, error);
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

annfeed_status af_file_view_mudata(annfeed_file *file, annfeed_error *error)
{
    return file->is_collection ? ANNFEED_OK : af_mudata_view(&file->datasets[0].tree, error);
}

annfeed_status af_file_open(annfeed_store *store, const char *path, annfeed_folders allowed,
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
    if (status == ANNFEED_OK)
        status = af_file_view_mudata(*file, error);
    if (status != ANNFEED_OK) {
        annfeed_file_free(*file);
        *file = NULL;
    }
    af_names_free(&lost);
    return status;
}

annfeed_status annfeed_file_open_allowing(const char *path, annfeed_folders allowed,
                                          annfeed_file **file, annfeed_error *error)
{
    return af_file_open(NULL, path, allowed, file, error);
}

annfeed_status annfeed_file_open(const char *path, annfeed_file **file, annfeed_error *error)
{
    return af_file_open(NULL, path, (annfeed_folders){0}, file, error);
}

annfeed_status annfeed_file_open_in(annfeed_store *store, annfeed_file **file, annfeed_error *error)
{
    return af_file_open(store, NULL, (annfeed_folders){0}, file, error);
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
    json_object_put(file->record);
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
    af_node_kind kind;
    AF_TRY(af_tree_kind(location->tree, location->root, "", &kind, error));
    return kind == AF_NODE_ABSENT ? af_fail_lost_dataset(location->tree, location->root, error)
                                  : ANNFEED_OK;
}

/* Whether the row names are still the array that annfeed wrote. */
static annfeed_status has_own_names(af_location location, const af_dataframe *obs, bool *found,
                                    annfeed_error *error)
{
    char *path;
    af_node node;
    AF_TRY(AF_KEEP(path, af_path_join("obs", obs->index_name ? obs->index_name : "_index"), error));
    annfeed_status status = af_tree_node(location.tree, location.root, path, &node, error);
    *found = af_node_attribute(&node, "annfeed") != NULL;
    af_node_free(&node);
    free(path);
    return status;
}

annfeed_status af_check_recorded_rows(const annfeed_file *file, af_location location,
                                      const char *element, int64_t rows, annfeed_error *error)
{
    if (file->dataset_rows == 0)
        return ANNFEED_OK;
    bool is_last = strcmp(location.root, file->names.items[file->names.count - 1]) == 0;
    int64_t recorded = is_last ? file->last_rows : file->dataset_rows;
    if (rows == recorded)
        return ANNFEED_OK;
    annfeed_status status;
    af_dataframe *obs;
    bool is_misplaced = false;
    AF_CHECK(af_dataframe_open(location.tree, location.root, "obs", AF_NO_COLUMNS, &obs, error));
    AF_CHECK(af_dataframe_check_rows(obs, element, rows, error));
    /* Stamps would tell a misplaced dataset from a resized one. */
    if (!af_json_member(file->record, AF_RECORD_STAMPS))
        AF_CHECK(has_own_names(location, obs, &is_misplaced, error));
    if (is_misplaced)
        status = af_fail(error, ANNFEED_ERROR_CORRUPT,
                         "%s: it has %" PRId64 " rows, but the collection records %" PRId64
                         ", as when one dataset was copied over another (if it was resized on "
                         "purpose, remove \"rows\" from the root's attribute \"annfeed\")",
                         obs->label, rows, recorded);
done:
    af_dataframe_release(obs);
    return status;
}
