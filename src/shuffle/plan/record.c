#include "shuffle/plan/record.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "array/zarr/document.h"
#include "base/random.h"
#include "store/disk.h"

enum {
    HASHED_NAMES = 256
};

static const char *const ENCODINGS[] = {
    [ANNFEED_ENCODING_PORTABLE] = "portable",
    [ANNFEED_ENCODING_PACKED] = "packed",
};

static const char *const ORDER_FACTS[] = {"seed", "shuffled", "groupby", NULL};

typedef struct {
    const af_inputs *inputs;
    const af_join *join;
    af_thread_tools *worker;
    af_record *record;
    json_object *list; /* of the inputs */
} recording;

/* See af_measured_number. */
static annfeed_status add_measured(const recording *work, const af_input *input, int64_t stored,
                                   json_object *entry, annfeed_error *error)
{
    int32_t number = af_measured_number(&work->join->notes.measured, input->first_part, stored);
    return number < 0 ? ANNFEED_OK
                      : af_json_set(entry, "measured", json_object_new_int(number), error);
}

static annfeed_status hash_content(recording *work, const af_input *input, uint64_t *hash,
                                   annfeed_error *error)
{
    *hash = (uint64_t)input->rows;
    const annfeed_table *obs = work->join->tables[0];
    af_nullable_values names = {0};
    annfeed_status status = ANNFEED_OK;
    for (size_t part = input->first_part; part < input->first_part + input->part_count; part++) {
        for (size_t i = 0; i < work->join->matrix_paths.count; i++)
            *hash += work->join->matrices[i].shares[part].sample.hash *
                     (i == 0 || !af_join_x(work->join));
        int64_t rows[HASHED_NAMES];
        int64_t count = af_min(HASHED_NAMES, obs->starts[part + 1] - obs->starts[part]);
        af_count_from(0, count, rows);
        AF_CHECK(af_table_read_column(&work->worker->reader, obs, obs->names.count, part, rows,
                                      count, &names, error));
        *hash = af_hash(*hash, af_buffer_bytes(&names.values.data));
    }
done:
    af_nullable_free(&names);
    return status;
}

static annfeed_status describe(recording *work, const af_input *input, json_object *entry,
                               annfeed_error *error)
{
    uint64_t hash;
    char content[17];
    AF_TRY(hash_content(work, input, &hash, error));
    (void)snprintf(content, sizeof content, "%016" PRIx64, hash);
    const char *x = work->inputs->parts[input->first_part].x;
    /* A label stands for the original of a temporary copy, and may itself be a path. */
    char *original = NULL;
    if (input->given.label != input->given.path)
        AF_TRY(af_disk_resolve(input->given.label, &original, error));
    const char *location =
        input->given.label == input->given.path ? input->real_path : input->given.label;
    json_object *resolved = af_json_string(original ? original : location);
    free(original);
    AF_TRY(af_json_set(entry, "location", resolved, error));
    AF_TRY(af_json_set(entry, "path", af_json_string(input->given.label), error));
    AF_TRY(af_json_set(entry, "x", af_json_string(x ? x : ""), error));
    AF_TRY(af_json_set(entry, "rows", json_object_new_int64(input->rows), error));
    AF_TRY(af_json_set(entry, "content", af_json_string(content), error));
    return input->file->is_collection ? ANNFEED_OK : add_measured(work, input, 0, entry, error);
}

static annfeed_status add_input(recording *work, const af_input *input, annfeed_error *error)
{
    json_object *entry;
    AF_TRY(AF_KEEP(entry, json_object_new_object(), error));
    annfeed_status status = describe(work, input, entry, error);
    if (status == ANNFEED_OK)
        return af_json_push(work->list, entry, error);
    json_object_put(entry);
    return status;
}

static annfeed_status inherit_entry(recording *work, const af_input *input, json_object *entry,
                                    annfeed_error *error)
{
    int64_t stored;
    bool known = af_json_count(af_json_member(entry, "measured"), &stored);
    if (!json_object_is_type(entry, json_type_object))
        return ANNFEED_OK;
    json_object_object_del(entry, "measured");
    if (known)
        AF_TRY(add_measured(work, input, stored, entry, error));
    return af_json_push(work->list, json_object_get(entry), error);
}

/* A collection of ours passes on the inputs that it was made from. */
static annfeed_status add_all_of(recording *work, const af_input *input, annfeed_error *error)
{
    if (input->part_count == 0)
        return ANNFEED_OK;
    if (!input->file->is_collection || !input->file->tree)
        return add_input(work, input, error);
    af_node root;
    AF_TRY(af_tree_node(input->file->tree, "", "", &root, error));
    json_object *earlier = af_json_member(af_node_attribute(&root, "annfeed"), "inputs");
    annfeed_status status = earlier ? ANNFEED_OK : add_input(work, input, error);
    for (size_t i = 0; i < af_json_length(earlier); i++)
        AF_CHECK(inherit_entry(work, input, json_object_array_get_idx(earlier, i), error));
done:
    af_node_free(&root);
    return status;
}

static annfeed_status set_layout(json_object *entry, const annfeed_shuffle_options *options,
                                 annfeed_error *error)
{
    json_object *layout = json_object_new_object();
    AF_TRY(af_json_set(entry, "layout", layout, error));
    if (options->chunk_rows)
        AF_TRY(
            af_json_set(layout, "chunk_rows", json_object_new_int64(options->chunk_rows), error));
    if (options->compressors)
        AF_TRY(af_json_set(layout, "compressors", json_tokener_parse(options->compressors), error));
    return options->shard_rows ? af_json_set(layout, "shard_rows",
                                             json_object_new_int64(options->shard_rows), error)
                               : af_json_set(layout, "shard_bytes",
                                             json_object_new_uint64(options->shard_bytes), error);
}

static annfeed_status set_facts(json_object *entry, const annfeed_shuffle_options *options,
                                int64_t rows, int64_t dataset_rows, annfeed_error *error)
{
    annfeed_selection groupby = options->groupby;
    AF_TRY(af_json_set(entry, "format_version", json_object_new_int(AF_FORMAT_VERSION), error));
    AF_TRY(af_json_set(entry, "encoding", af_json_string(ENCODINGS[options->encoding]), error));
    AF_TRY(af_json_set(entry, "seed", json_object_new_uint64(options->seed), error));
    AF_TRY(af_json_set(entry, "shuffled", json_object_new_boolean(!options->keep_order), error));
    AF_TRY(af_json_set(entry, "groupby",
                       af_json_strings(groupby.names, groupby.only ? groupby.count : 0), error));
    AF_TRY(set_layout(entry, options, error));
    AF_TRY(af_json_set(entry, "rows", json_object_new_int64(rows), error));
    return af_json_set(entry, "dataset_rows", json_object_new_int64(dataset_rows), error);
}

/* What the collection was before this append, after what it was before earlier ones. From these a
 * split can be made again that keeps the old rows in their parts. */
static annfeed_status list_versions(json_object *list, json_object *base_entry, int64_t rows,
                                    size_t input_count, annfeed_error *error)
{
    int64_t recorded; /* It differs once another tool has appended. */
    if (!af_json_count(af_json_member(base_entry, "rows"), &recorded) || recorded != rows)
        base_entry = NULL;
    json_object *earlier = af_json_member(base_entry, "earlier");
    for (size_t i = 0; i < af_json_length(earlier); i++)
        if (json_object_array_get_idx(earlier, i))
            AF_TRY(
                af_json_push(list, json_object_get(json_object_array_get_idx(earlier, i)), error));
    json_object *version = json_object_new_object();
    AF_TRY(af_json_push(list, version, error));
    for (const char *const *name = ORDER_FACTS; *name; name++)
        if (af_json_member(base_entry, *name))
            AF_TRY(af_json_set(version, *name, json_object_get(af_json_member(base_entry, *name)),
                               error));
    AF_TRY(af_json_set(version, "rows", json_object_new_int64(rows), error));
    return af_json_set(version, "input_count", json_object_new_uint64(input_count), error);
}

static annfeed_status set_earlier(af_record *record, const af_input *base, annfeed_error *error)
{
    json_object *list = json_object_new_array();
    AF_TRY(af_json_set(record->entry, "earlier", list, error));
    af_node root;
    AF_TRY(af_tree_node(base->file->tree, "", "", &root, error));
    annfeed_status status = list_versions(list, af_node_attribute(&root, "annfeed"), base->rows,
                                          record->first_entries[1], error);
    af_node_free(&root);
    return status;
}

annfeed_status af_record_make(const af_inputs *inputs, const af_join *join,
                              const annfeed_shuffle_options *options, int64_t dataset_rows,
                              af_thread_tools *worker, af_record *record, annfeed_error *error)
{
    *record = (af_record){0};
    AF_TRY(AF_KEEP(record->entry, json_object_new_object(), error));
    AF_TRY(set_facts(record->entry, options, af_inputs_rows(inputs), dataset_rows, error));
    AF_TRY(af_json_set(record->entry, AF_KEEPS_TOTALS,
                       json_object_new_boolean(join->notes.keeps_totals), error));
    AF_TRY(AF_NEW(record->first_entries, inputs->count + 1, error));
    recording work = {inputs, join, worker, record, json_object_new_array()};
    AF_TRY(af_json_set(record->entry, "inputs", work.list, error));
    for (size_t i = 0; i < inputs->count; i++) {
        AF_TRY(add_all_of(&work, &inputs->items[i], error));
        record->first_entries[i + 1] = af_json_length(work.list);
    }
    const af_input *base = inputs->has_base ? inputs->items : NULL;
    return base && base->rows > 0 && base->file->tree ? set_earlier(record, base, error)
                                                      : ANNFEED_OK;
}

int64_t af_base_dataset_rows(const af_inputs *inputs, json_object *base_entry)
{
    int64_t rows = 0;
    if (!inputs->has_base || af_json_count(af_json_member(base_entry, "dataset_rows"), &rows))
        return af_min(rows, INT64_MAX / 2);
    size_t count = inputs->items[0].part_count;
    for (size_t part = 0; count > 1 && part < count; part++)
        rows = af_max(rows, inputs->parts[part].obs->row_count);
    return rows;
}

annfeed_encoding af_base_encoding(json_object *base_entry)
{
    const char *name = af_json_text(af_json_member(base_entry, "encoding"));
    bool is_packed = name && strcmp(name, ENCODINGS[ANNFEED_ENCODING_PACKED]) == 0;
    return is_packed ? ANNFEED_ENCODING_PACKED : ANNFEED_ENCODING_PORTABLE;
}

void af_record_free(af_record *record)
{
    json_object_put(record->entry);
    free(record->first_entries);
    *record = (af_record){0};
}
