#include "collection/record/recorded.h"

#include <inttypes.h>

#include "anndata/columns/dataframe.h"
#include "array/zarr/document.h"
#include "base/dictionary.h"

static annfeed_status list_recorded(const annfeed_file *file, json_object *list,
                                    af_dictionary *recorded, annfeed_error *error)
{
    for (size_t i = 0; i < af_json_length(list); i++) {
        const char *name = af_json_text(json_object_array_get_idx(list, i));
        if (af_dataset_number(name, "") < 0)
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "%s: its list of datasets holds something that names none",
                           file->tree->label);
        AF_TRY(af_dictionary_add(recorded, af_text_bytes(name), NULL, error));
    }
    return ANNFEED_OK;
}

/* Consolidated metadata may still list one that was removed. */
static annfeed_status add_unrecorded(annfeed_file *file, const char *name, annfeed_error *error)
{
    af_node node;
    AF_TRY(af_tree_node(file->tree, name, "", &node, error));
    bool is_there = node.kind != AF_NODE_ABSENT;
    af_node_free(&node);
    return is_there ? af_names_add(&file->unrecorded, name, error) : ANNFEED_OK;
}

static void note_rows(annfeed_file *file, json_object *record)
{
    int64_t rows;
    int64_t dataset_rows;
    if (af_json_count(af_json_member(record, "rows"), &rows) &&
        af_json_count(af_json_member(record, "dataset_rows"), &dataset_rows) && rows > 0 &&
        dataset_rows > 0 && af_divide_up(rows, dataset_rows) == (int64_t)file->names.count) {
        file->last_rows = (rows - 1) % dataset_rows + 1;
        file->dataset_rows = dataset_rows;
    }
    file->has_stamps = af_json_member(record, "stamps") != NULL;
}

annfeed_status af_compare_with_record(annfeed_file *file, json_object *attributes, af_names *lost,
                                      annfeed_error *error)
{
    json_object *list = af_recorded_datasets(attributes);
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
        AF_CHECK(af_dictionary_find(&recorded, name) >= 0
                     ? af_names_add(&file->names, found.items[i], error)
                     : add_unrecorded(file, found.items[i], error));
    }
    for (size_t i = 0; i < af_json_length(list); i++) {
        const char *name = af_json_text(json_object_array_get_idx(list, i));
        if (af_dictionary_find(&kept, af_text_bytes(name)) < 0)
            AF_CHECK(af_names_add(lost, name, error));
    }
    note_rows(file, af_json_member(attributes, "annfeed"));
done:
    af_dictionary_free(&recorded);
    af_dictionary_free(&kept);
    af_names_free(&found);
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
    AF_CHECK(af_dataframe_open(location.tree, location.root, "obs",
                               (annfeed_selection){.only = true}, &obs, error));
    AF_CHECK(af_dataframe_check_rows(obs, element, rows, error));
    if (!file->has_stamps) /* which would tell a misplaced dataset from a resized one */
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
