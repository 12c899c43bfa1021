#include "shuffle/plan/record.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "base/random.h"
#include "store/disk.h"

enum {
    HASHED_NAMES = 256
};

typedef struct {
    const af_inputs *inputs;
    const af_joined *join;
    uint64_t *hashes;  /* of each input that brings no record */
    json_object *list; /* of the inputs */
} recording;

/* See af_measured_number. */
static annfeed_status add_measured(const recording *work, const af_input *input, int64_t stored,
                                   json_object *entry, annfeed_error *error)
{
    int32_t number = af_measured_number(&work->join->notes.measured, input->first_part, stored);
    return number < 0 ? ANNFEED_OK
                      : af_json_set(entry, AF_INPUT_MEASURED, json_object_new_int(number), error);
}

static annfeed_status hash_content(void *context, int64_t number, af_thread_tools *tools,
                                   annfeed_error *error)
{
    const recording *work = context;
    const af_input *input = &work->inputs->items[number];
    if (af_json_member(input->file->record, AF_RECORD_INPUTS))
        return ANNFEED_OK;
    uint64_t *hash = &work->hashes[number];
    *hash = (uint64_t)input->rows;
    const annfeed_table *obs = work->join->tables[0];
    af_nullable_values names = {0};
    annfeed_status status = ANNFEED_OK;
    for (size_t part = input->first_part; part < input->first_part + input->part_count; part++) {
        for (size_t i = 0; i < work->join->matrix_paths.count; i++)
            *hash += work->join->matrices[i].shares[part].sample.hash *
                     (i == 0 || !af_joined_x(work->join));
        int64_t rows[HASHED_NAMES];
        int64_t count = af_min(HASHED_NAMES, obs->starts[part + 1] - obs->starts[part]);
        af_count_from(0, count, rows);
        AF_CHECK(af_table_read_column(&tools->reader, obs, obs->names.count, part, rows, count,
                                      &names, error));
        *hash = af_hash(*hash, af_buffer_bytes(&names.values.data));
    }
done:
    af_nullable_free(&names);
    return status;
}

static annfeed_status set_hash(json_object *entry, const char *key, uint64_t hash,
                               annfeed_error *error)
{
    char text[17];
    (void)snprintf(text, sizeof text, "%016" PRIx64, hash);
    return af_json_set(entry, key, af_json_string(text), error);
}

/* Once some are dropped, the entry also says how many its input had. */
static annfeed_status lower_rows(json_object *entry, int64_t rows, annfeed_error *error)
{
    int64_t before = af_recorded_count(entry, AF_RECORD_ROWS);
    if (rows >= before)
        return ANNFEED_OK;
    if (!af_json_member(entry, AF_INPUT_SOURCE_ROWS))
        AF_TRY(af_json_set(entry, AF_INPUT_SOURCE_ROWS, json_object_new_int64(before), error));
    return af_json_set(entry, AF_RECORD_ROWS, json_object_new_int64(rows), error);
}

static annfeed_status add_input(recording *work, const af_input *input, annfeed_error *error)
{
    json_object *entry = json_object_new_object();
    AF_TRY(af_json_push(work->list, entry, error));
    const char *x = work->inputs->parts[input->first_part].x;
    /* A label stands for what a stream was made from, and may itself be a path. */
    char *original = NULL;
    if (input->given.label != input->given.path)
        AF_TRY(af_disk_resolve(input->given.label, &original, error));
    const char *location =
        input->given.label == input->given.path ? input->real_path : input->given.label;
    json_object *resolved = af_json_string(original ? original : location);
    free(original);
    AF_TRY(af_json_set(entry, AF_INPUT_LOCATION, resolved, error));
    AF_TRY(af_json_set(entry, AF_INPUT_PATH, af_json_string(input->given.label), error));
    AF_TRY(af_json_set(entry, AF_INPUT_X, af_json_string(x ? x : ""), error));
    AF_TRY(af_json_set(entry, AF_RECORD_ROWS, json_object_new_int64(input->rows), error));
    AF_TRY(lower_rows(entry, af_input_kept_rows(work->inputs, input), error));
    int64_t first = work->join->notes.source_rows[input->first_part].first;
    if (first > 0)
        AF_TRY(af_json_set(entry, AF_INPUT_FIRST_ROW, json_object_new_int64(first), error));
    AF_TRY(set_hash(entry, AF_INPUT_CONTENT, work->hashes[input - work->inputs->items], error));
    const af_part_sets *sets = work->join->notes.measured.parts;
    bool has_one_set =
        !input->file->is_collection && sets && !sets[input->first_part].stored.of_row;
    return has_one_set ? add_measured(work, input, 0, entry, error) : ANNFEED_OK;
}

static annfeed_status inherit_entry(recording *work, const af_input *input, json_object *entry,
                                    annfeed_error *error)
{
    if (!json_object_is_type(entry, json_type_object))
        return ANNFEED_OK;
    int64_t stored = af_recorded_count(entry, AF_INPUT_MEASURED);
    json_object_object_del(entry, AF_INPUT_MEASURED);
    const af_joined_matrix *x = af_joined_x(work->join);
    /* The recorded number is of the input's own X. */
    const char *var = x ? x->shares[input->first_part].dataset->element.var : NULL;
    if (var && strcmp(var, "var") == 0)
        AF_TRY(add_measured(work, input, stored, entry, error));
    return af_json_push(work->list, json_object_get(entry), error);
}

/* Of a collection's rows with one src_path. */
typedef struct {
    int64_t kept;
    int64_t dropped;
    int64_t entered; /* so far, since several inputs may have had that path */
} path_rows;

typedef struct {
    af_dictionary paths;
    af_buffer rows; /* path_rows */
} path_counts;

static annfeed_status count_paths(const af_inputs *inputs, const af_input_part *part,
                                  path_counts *counts, annfeed_error *error)
{
    af_column_scan scan = {.column = af_dataframe_column(part->obs, AF_SOURCE_COLUMN)};
    annfeed_status status = ANNFEED_OK;
    while (af_column_scan_next(&scan, &status, error)) {
        annfeed_values paths = af_nullable_view(&scan.entries);
        for (int64_t i = 0; i < paths.length; i++) {
            int32_t number;
            AF_CHECK(af_dictionary_add(&counts->paths, af_item(&paths, i), &number, error));
            if ((size_t)number == counts->rows.size / sizeof(path_rows))
                AF_CHECK(
                    af_buffer_append(&counts->rows, &(path_rows){0}, sizeof(path_rows), error));
            path_rows *rows = (path_rows *)counts->rows.data + number;
            ++*(af_is_kept(&inputs->kept, part->first_stored + scan.rows[i]) ? &rows->kept
                                                                             : &rows->dropped);
        }
    }
done:
    af_column_scan_free(&scan);
    return status;
}

static annfeed_status inherit_kept(recording *work, const af_input *input, json_object *entry,
                                   const path_counts *counts, annfeed_error *error)
{
    const char *path = af_json_text(af_json_member(entry, AF_INPUT_PATH));
    int32_t number = af_dictionary_find(&counts->paths, af_text_bytes(path));
    path_rows *rows = number < 0 ? NULL : (path_rows *)counts->rows.data + number;
    if (rows && rows->kept == 0)
        return ANNFEED_OK;
    if (rows && rows->dropped > 0) {
        AF_TRY(lower_rows(entry, rows->kept - rows->entered, error));
        rows->entered += af_max(af_recorded_count(entry, AF_RECORD_ROWS), 0);
    }
    return inherit_entry(work, input, entry, error);
}

/* A collection of ours passes on the inputs that it was made from. One whose rows are all dropped
 * is forgotten. */
static annfeed_status add_all_of(recording *work, const af_input *input, annfeed_error *error)
{
    int64_t kept = af_input_kept_rows(work->inputs, input);
    if (input->part_count == 0 || (kept == 0 && input->rows > 0))
        return ANNFEED_OK;
    json_object *earlier = af_json_member(input->file->record, AF_RECORD_INPUTS);
    if (!earlier)
        return add_input(work, input, error);
    path_counts counts = {.paths.keys = AF_STRINGS};
    annfeed_status status = ANNFEED_OK;
    for (size_t i = 0; kept < input->rows && i < input->part_count; i++)
        AF_CHECK(
            count_paths(work->inputs, &work->inputs->parts[input->first_part + i], &counts, error));
    for (size_t i = 0; i < af_json_length(earlier); i++)
        AF_CHECK(inherit_kept(work, input, json_object_array_get_idx(earlier, i), &counts, error));
done:
    af_dictionary_free(&counts.paths);
    af_buffer_free(&counts.rows);
    return status;
}

static annfeed_status list_inputs(recording *work, af_parallel *parallel, af_new_record *record,
                                  annfeed_error *error)
{
    const af_inputs *inputs = work->inputs;
    AF_TRY(AF_NEW(work->hashes, inputs->count, error));
    annfeed_status status;
    AF_CHECK(af_parallel_run_ordered(parallel, (int64_t)inputs->count, hash_content, work, error));
    for (size_t i = 0; i < inputs->count; i++) {
        AF_CHECK(add_all_of(work, &inputs->items[i], error));
        record->first_entries[i + 1] = af_json_length(work->list);
    }
done:
    free(work->hashes);
    return status;
}

annfeed_status af_new_record_make(const af_inputs *inputs, const af_joined *join,
                                  const annfeed_shuffle_options *options, int64_t dataset_rows,
                                  af_parallel *parallel, af_new_record *record,
                                  annfeed_error *error)
{
    *record = (af_new_record){0};
    AF_TRY(AF_KEEP(record->entry, json_object_new_object(), error));
    AF_TRY(
        af_record_set_facts(record->entry, options, af_inputs_rows(inputs), dataset_rows, error));
    AF_TRY(af_json_set(record->entry, AF_RECORD_KEEPS_TOTALS,
                       json_object_new_boolean(join->notes.keeps_totals), error));
    if (join->original_genes)
        AF_TRY(set_hash(record->entry, AF_RECORD_ORIGINAL_GENES, join->original_genes, error));
    AF_TRY(AF_NEW(record->first_entries, inputs->count + 1, error));
    recording work = {inputs, join, .list = json_object_new_array()};
    AF_TRY(af_json_set(record->entry, AF_RECORD_INPUTS, work.list, error));
    AF_TRY(list_inputs(&work, parallel, record, error));
    if (inputs->base_rows == 0)
        return ANNFEED_OK;
    return af_record_set_earlier(record->entry, inputs->items[0].file->record, inputs->base_rows,
                                 record->first_entries[1], error);
}

int64_t af_base_dataset_rows(const af_inputs *inputs, json_object *base_entry)
{
    int64_t rows = af_recorded_count(base_entry, AF_RECORD_DATASET_ROWS);
    if (rows >= 0)
        return af_min(rows, INT64_MAX / 2);
    for (size_t part = 0; inputs->base_parts > 1 && part < inputs->base_parts; part++)
        rows = af_max(rows, inputs->parts[part].obs->row_count);
    return af_max(rows, 0);
}

void af_new_record_free(af_new_record *record)
{
    json_object_put(record->entry);
    free(record->first_entries);
    *record = (af_new_record){0};
}
