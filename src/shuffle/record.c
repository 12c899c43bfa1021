#include "shuffle/record.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "array/scatter.h"
#include "array/zarr/document.h"
#include "base/random.h"
#include "store/disk.h"

#define MEASURED_GROUP "uns/annfeed"
#define MEASURED_ARRAY MEASURED_GROUP "/measured"

enum {
    HASHED_NAMES = 256
};

static const char *const ENCODINGS[] = {
    [ANNFEED_ENCODING_PORTABLE] = "portable",
    [ANNFEED_ENCODING_PACKED] = "packed",
};

typedef struct {
    const af_inputs *inputs;
    const af_join *join;
    af_worker *worker;
    af_record *record;
    json_object *list; /* of the inputs */
} recording;

/* Notes that an input measured those of its genes for which `own` is true, or all if it is NULL. */
static annfeed_status add_measured(recording *work, const af_input *input, const uint8_t *own,
                                   json_object *entry, annfeed_error *error)
{
    const af_joined_matrix *x = af_join_x(work->join);
    const af_gene_map *map = x->stack.parts[input->first_part].genes;
    af_buffer *row = &work->worker->buffers[1];
    AF_TRY(af_buffer_resize(row, (size_t)work->record->gene_count, error));
    memset(row->data, 0, row->size);
    for (int64_t i = 0; i < x->stack.parts[input->first_part].matrix->about.shape[1]; i++) {
        int64_t target = map ? map->targets[i] : i;
        if (target >= 0)
            row->data[target] = !own || own[i];
    }
    int32_t number;
    AF_TRY(af_dictionary_add(&work->record->measured, af_buffer_bytes(row), &number, error));
    return af_json_set(entry, "measured", json_object_new_int(number), error);
}

static annfeed_status hash_content(recording *work, const af_input *input, uint64_t *hash,
                                   annfeed_error *error)
{
    *hash = (uint64_t)input->rows;
    const annfeed_table *obs = work->join->tables[0];
    af_cells names = {0};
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
    af_cells_free(&names);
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
    /* A collection's genes are a union, of which it alone could say who measured what. */
    if (!x || input->file->is_collection)
        return ANNFEED_OK;
    return add_measured(work, input, NULL, entry, error);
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

static annfeed_status inherit_entry(recording *work, const af_input *input,
                                    const af_array *measured, json_object *entry,
                                    annfeed_error *error)
{
    int64_t row;
    bool known = af_json_count(af_json_member(entry, "measured"), &row) && measured &&
                 row < measured->shape[0];
    if (!json_object_is_type(entry, json_type_object))
        return ANNFEED_OK;
    json_object_object_del(entry, "measured");
    if (known) {
        af_buffer *own = &work->worker->buffers[0];
        AF_TRY(af_buffer_resize(own, (size_t)measured->row_items, error));
        AF_TRY(af_scatter_rows(&work->worker->reader, measured, &row, (void *[]){own->data}, 1,
                               (af_output){.dtype = ANNFEED_BOOL}, error));
        AF_TRY(add_measured(work, input, own->data, entry, error));
    }
    return af_json_push(work->list, json_object_get(entry), error);
}

/* Leaves `measured` NULL where another tool has dropped it, or it is not about these genes. */
static annfeed_status open_measured(const recording *work, const af_input *input,
                                    af_array **measured, annfeed_error *error)
{
    const af_part *part = &work->inputs->parts[input->first_part];
    af_node node;
    AF_TRY(af_tree_node(part->owner.tree, part->owner.root, MEASURED_ARRAY, &node, error));
    bool exists = node.kind == AF_NODE_ARRAY;
    af_node_free(&node);
    if (!exists || !part->x || strcmp(part->x, "X") != 0)
        return ANNFEED_OK;
    AF_TRY(af_tree_array(part->owner.tree, part->owner.root, MEASURED_ARRAY, measured, error));
    int64_t width = af_join_x(work->join)->stack.parts[input->first_part].matrix->about.shape[1];
    if ((*measured)->dtype != ANNFEED_BOOL || (*measured)->row_items != width) {
        af_array_free(*measured);
        *measured = NULL;
    }
    return ANNFEED_OK;
}

/* A collection of ours passes on the inputs that it was made from. */
static annfeed_status add_all_of(recording *work, const af_input *input, annfeed_error *error)
{
    if (input->part_count == 0)
        return ANNFEED_OK;
    if (!input->file->is_collection || !input->file->tree)
        return add_input(work, input, error);
    af_node root;
    af_array *measured = NULL;
    AF_TRY(af_tree_node(input->file->tree, "", "", &root, error));
    json_object *earlier = af_json_member(af_node_attribute(&root, "annfeed"), "inputs");
    annfeed_status status;
    AF_CHECK(earlier ? open_measured(work, input, &measured, error)
                     : add_input(work, input, error));
    for (size_t i = 0; i < af_json_length(earlier); i++)
        AF_CHECK(
            inherit_entry(work, input, measured, json_object_array_get_idx(earlier, i), error));
done:
    af_array_free(measured);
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

annfeed_status af_record_make(const af_inputs *inputs, const af_join *join,
                              const annfeed_shuffle_options *options, int64_t dataset_rows,
                              af_worker *worker, af_record *record, annfeed_error *error)
{
    *record = (af_record){.measured.keys = AF_STRINGS, .gene_count = join->main.genes.names.length};
    AF_TRY(AF_KEEP(record->entry, json_object_new_object(), error));
    AF_TRY(set_facts(record->entry, options, af_inputs_rows(inputs), dataset_rows, error));
    AF_TRY(AF_NEW(record->first_entries, inputs->count + 1, error));
    recording work = {inputs, join, worker, record, json_object_new_array()};
    AF_TRY(af_json_set(record->entry, "inputs", work.list, error));
    for (size_t i = 0; i < inputs->count; i++) {
        AF_TRY(add_all_of(&work, &inputs->items[i], error));
        record->first_entries[i + 1] = af_json_length(work.list);
    }
    return ANNFEED_OK;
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

annfeed_status af_record_write_measured(const af_record *record, af_destination to, af_names *nodes,
                                        annfeed_error *error)
{
    const af_buffer *rows = &record->measured.keys.data;
    if (rows->size == 0)
        return ANNFEED_OK;
    AF_TRY(af_names_add(nodes, MEASURED_GROUP, error));
    AF_TRY(af_names_add(nodes, MEASURED_ARRAY, error));
    AF_TRY(af_write_group(to, MEASURED_GROUP, "dict", nodes, error));
    annfeed_values items = {ANNFEED_BOOL, (int64_t)rows->size, .data = rows->data};
    return af_write_array(to, MEASURED_ARRAY, &items, record->gene_count, error);
}

void af_record_free(af_record *record)
{
    json_object_put(record->entry);
    free(record->first_entries);
    af_dictionary_free(&record->measured);
    *record = (af_record){0};
}
