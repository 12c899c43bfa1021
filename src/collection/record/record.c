#include "annfeed/record.h"

#include <sys/stat.h>

#include "array/json.h"
#include "collection/record/listing.h"
#include "store/disk.h"

static annfeed_status visit_version(json_object *facts, size_t input_count,
                                    annfeed_record_visitor visitor, annfeed_error *error)
{
    af_names groupby = {0};
    annfeed_status status =
        af_json_add_texts(af_json_member(facts, AF_RECORD_GROUPBY), &groupby, error);
    annfeed_record_version version = {
        .rows = af_recorded_count(facts, AF_RECORD_ROWS),
        .seed = json_object_get_uint64(af_json_member(facts, AF_RECORD_SEED)),
        .shuffled = json_object_get_boolean(af_json_member(facts, AF_RECORD_SHUFFLED)),
        .groupby = {true, (const char *const *)groupby.items, groupby.count},
        .input_count = input_count,
        .foreign = json_object_get_boolean(af_json_member(facts, AF_RECORD_FOREIGN)),
    };
    if (status == ANNFEED_OK)
        visitor.version(visitor.context, &version);
    af_names_free(&groupby);
    return status;
}

annfeed_status annfeed_file_visit_record(const annfeed_file *file, annfeed_record_visitor visitor,
                                         annfeed_error *error)
{
    json_object *record = file->record;
    json_object *earlier = af_json_member(record, AF_RECORD_EARLIER);
    json_object *inputs = af_json_member(record, AF_RECORD_INPUTS);
    for (size_t i = 0; i < af_json_length(earlier); i++) {
        json_object *facts = json_object_array_get_idx(earlier, i);
        AF_TRY(visit_version(facts,
                             (size_t)af_max(af_recorded_count(facts, AF_RECORD_INPUT_COUNT), 0),
                             visitor, error));
    }
    if (record)
        AF_TRY(visit_version(record, af_json_length(inputs), visitor, error));
    for (size_t i = 0; i < af_json_length(inputs); i++) {
        json_object *input = json_object_array_get_idx(inputs, i);
        int64_t dropped = af_recorded_count(input, AF_INPUT_SOURCE_ROWS) -
                          af_max(af_recorded_count(input, AF_RECORD_ROWS), 0);
        visitor.input(visitor.context, af_json_text(af_json_member(input, AF_INPUT_PATH)),
                      af_recorded_count(input, AF_INPUT_MEASURED), af_max(dropped, 0));
    }
    return ANNFEED_OK;
}

static bool is_marked(annfeed_store *store, const char *path)
{
    af_tree *tree;
    af_node root = {0};
    annfeed_status status = af_tree_open_allowing(store, path, (annfeed_folders){0}, &tree, NULL);
    if (status == ANNFEED_OK)
        status = af_tree_node(tree, "", "", &root, NULL);
    /* A root that cannot be read may well be a collection's. */
    bool marked = status == ANNFEED_OK ? af_marks_collection(root.attributes)
                                       : status != ANNFEED_ERROR_FORMAT;
    af_node_free(&root);
    af_tree_release(tree);
    return marked;
}

static bool lacks_finished_datasets(const char *path)
{
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return false;
    af_names entries = {0};
    bool lacks = af_disk_list(path, &entries, NULL) == ANNFEED_OK;
    bool is_being_written = af_names_find(&entries, AF_WORK_FOLDER) >= 0;
    for (size_t i = 0; i < entries.count && !is_being_written; i++)
        lacks &= af_dataset_number(entries.items[i], "") < 0 &&
                 af_dataset_number(entries.items[i], ".h5ad") < 0;
    af_names_free(&entries);
    return lacks;
}

bool annfeed_awaits_collection(annfeed_store *store, const char *path)
{
    return !is_marked(store, path) && (store || lacks_finished_datasets(path));
}
