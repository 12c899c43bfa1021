/* The record's few facts only raise a suspicion. All values of both are then read to settle it. */
#include "shuffle/repeats/repeats.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "array/zarr/document.h"
#include "base/option_names.h"
#include "base/random.h"
#include "shuffle/inputs/text_rows.h"
#include "shuffle/repeats/value_sum.h"

/* The rows that came from one file: a whole input, or those of a collection with one src_path. */
typedef struct {
    size_t input;
    int32_t label; /* its number among the input's labels */
    int64_t rows;
    /* Hashes of the record's texts, or 0 for what it does not say. */
    uint64_t location, x, content, names, form;
} origin;

/* What is known of an input's rows, by label. */
typedef struct {
    af_dictionary labels;
    af_buffer rows;            /* int64 */
    _Atomic uint64_t *sums[2]; /* of X and of the other matrices; NULL until they are needed */
} census;

typedef struct {
    af_shuffle_job *job;
    af_parallel *parallel;
    census *censuses; /* one for each input */
    af_buffer origins;
    size_t input; /* that is being summed */
} search;

static json_object *entry_at(const af_new_record *record, size_t number)
{
    return json_object_array_get_idx(af_json_member(record->entry, AF_RECORD_INPUTS), number);
}

static annfeed_status describe_input(void *context, int64_t number, af_thread_tools *tools,
                                     annfeed_error *error)
{
    const af_shuffle_job *job = context;
    const af_input *input = &job->inputs.items[number];
    const annfeed_table *obs = job->join.tables[0];
    if (input->file->is_collection)
        return ANNFEED_OK;
    uint64_t hash = 0;
    af_nullable_values entries = {0};
    char text[64] = "";
    annfeed_status status;
    for (int64_t first = 0; first < input->rows; first += entries.values.length) {
        AF_CHECK(af_read_some_names(&tools->reader, obs, input->first_part, first,
                                    input->rows - first, &entries, error));
        annfeed_values names = af_nullable_view(&entries);
        for (int64_t i = 0; i < names.length; i++)
            hash = af_hash(hash, af_item(&names, i));
    }
    json_object *entry = entry_at(&job->record, job->record.first_entries[number]);
    (void)snprintf(text, sizeof text, "%016" PRIx64, hash);
    AF_CHECK(af_json_set(entry, AF_INPUT_NAMES, af_json_string(text), error));
    if (job->join.matrix_paths.count > 0) {
        const annfeed_matrix *own =
            &job->join.matrices[0].stack->parts[input->first_part].matrix->about;
        const char *sparse = own->layout == ANNFEED_CSR ? "csr" : "csc";
        (void)snprintf(text, sizeof text, "%s %s %" PRId64,
                       own->layout == ANNFEED_DENSE ? "dense" : sparse,
                       annfeed_dtype_name(own->dtype), own->shape[1]);
        status = af_json_set(entry, AF_INPUT_FORM, af_json_string(text), error);
    }
done:
    af_nullable_free(&entries);
    return status;
}

static annfeed_status add_label(census *counted, af_bytes label, int64_t rows, int32_t *number,
                                annfeed_error *error)
{
    AF_TRY(af_dictionary_add(&counted->labels, label, number, error));
    if ((size_t)*number == counted->rows.size / sizeof rows)
        AF_TRY(af_buffer_append(&counted->rows, &(int64_t){0}, sizeof rows, error));
    ((int64_t *)counted->rows.data)[*number] += rows;
    return ANNFEED_OK;
}

/* NULL unless the part's rows can be told apart by their labels. */
static const af_column *labels_of(const af_shuffle_job *job, size_t part)
{
    const af_column *column = af_dataframe_column(job->inputs.parts[part].obs, AF_SOURCE_COLUMN);
    for (size_t i = 0; i < job->join.matrix_paths.count; i++) {
        if (job->join.matrices[i].stack->parts[part].matrix->about.layout == ANNFEED_CSC)
            return NULL;
    }
    return column && af_column_dtype(column) == ANNFEED_STRING ? column : NULL;
}

static annfeed_status count_labels(search *work, size_t part, census *counted, annfeed_error *error)
{
    af_column_scan scan = {.column = labels_of(work->job, part)};
    annfeed_status status = ANNFEED_OK;
    while (scan.column && af_column_scan_next(&scan, &status, error)) {
        AF_CHECK(af_parallel_report(work->parallel, error));
        annfeed_values labels = af_nullable_view(&scan.entries);
        for (int64_t i = 0; i < labels.length; i++)
            AF_CHECK(add_label(counted, af_item(&labels, i), 1, &(int32_t){0}, error));
    }
done:
    af_column_scan_free(&scan);
    return status;
}

static uint64_t fact(json_object *entry, const char *name)
{
    json_object *value = af_json_member(entry, name);
    return value ? af_hash(0, af_text_bytes(af_json_text(value))) : 0;
}

/* Those that the record lists, and then those that only src_path tells of, as annbatch's. */
static annfeed_status list_origins(search *work, size_t number, annfeed_error *error)
{
    const af_new_record *record = &work->job->record;
    const af_input *input = &work->job->inputs.items[number];
    census *counted = &work->censuses[number];
    bool is_collection = input->file->is_collection;
    counted->labels.keys = AF_STRINGS;
    for (size_t i = record->first_entries[number]; i < record->first_entries[number + 1]; i++) {
        json_object *entry = entry_at(record, i);
        origin next = {number,
                       0,
                       json_object_get_int64(af_json_member(entry, AF_RECORD_ROWS)),
                       fact(entry, AF_INPUT_LOCATION),
                       fact(entry, AF_INPUT_X),
                       fact(entry, AF_INPUT_CONTENT),
                       fact(entry, AF_INPUT_NAMES),
                       fact(entry, AF_INPUT_FORM)};
        AF_TRY(add_label(counted, af_text_bytes(af_json_text(af_json_member(entry, AF_INPUT_PATH))),
                         is_collection ? 0 : input->rows, &next.label, error));
        AF_TRY(af_buffer_append(&work->origins, &next, sizeof next, error));
    }
    int32_t label = (int32_t)counted->labels.keys.length;
    for (size_t i = 0; is_collection && work->job->inputs.count > 1 && i < input->part_count; i++)
        AF_TRY(count_labels(work, input->first_part + i, counted, error));
    for (; label < counted->labels.keys.length; label++) {
        origin next = {number, label, .rows = ((const int64_t *)counted->rows.data)[label]};
        AF_TRY(af_buffer_append(&work->origins, &next, sizeof next, error));
    }
    return ANNFEED_OK;
}

static annfeed_status sum_part(void *context, int64_t task, af_thread_tools *tools,
                               annfeed_error *error)
{
    const search *work = context;
    const af_joined *join = &work->job->join;
    const af_input *input = &work->job->inputs.items[work->input];
    const census *counted = &work->censuses[work->input];
    size_t part = input->first_part + (size_t)task;
    const af_column *column = input->file->is_collection ? labels_of(work->job, part) : NULL;
    if (input->file->is_collection && !column)
        return ANNFEED_OK;
    for (size_t i = 0; i < join->matrix_paths.count; i++) {
        af_value_sum summing = {join->matrices[i].stack->parts[part], i, column, &counted->labels,
                                counted->sums[&join->matrices[i] != af_joined_x(join)]};
        AF_TRY(af_sum_matrix(&summing, work->parallel, tools, error));
    }
    return ANNFEED_OK;
}

/* That of X or, if X has no values, of the other matrices. */
static annfeed_status sum_of(search *work, const origin *rows, uint64_t *sum, annfeed_error *error)
{
    census *counted = &work->censuses[rows->input];
    if (!counted->sums[0]) {
        for (size_t i = 0; i < AF_COUNT(counted->sums); i++)
            AF_TRY(AF_NEW(counted->sums[i], counted->labels.keys.length, error));
        work->input = rows->input;
        AF_TRY(af_parallel_run(work->parallel,
                               (int64_t)work->job->inputs.items[rows->input].part_count, sum_part,
                               work, error));
    }
    *sum = counted->sums[counted->sums[0][rows->label] == 0][rows->label];
    return ANNFEED_OK;
}

/* Not where two files had one name, or src_path was changed. */
static bool can_be_found(const search *work, const origin *rows)
{
    return ((const int64_t *)work->censuses[rows->input].rows.data)[rows->label] == rows->rows;
}

static annfeed_status is_repeat(search *work, const origin *a, const origin *b, bool *repeats,
                                annfeed_error *error)
{
    bool has_names = a->names && b->names;
    bool same_names = has_names && a->names == b->names;
    bool same_sample = a->content && a->content == b->content && (same_names || !has_names);
    /* Another matrix of a file has other values, but the same cells. */
    *repeats = a->location && a->location == b->location && (same_sample || a->x != b->x);
    bool is_suspect =
        same_sample || (same_names && a->form != b->form) || !a->content || !b->content;
    if (*repeats || !is_suspect)
        return ANNFEED_OK;
    *repeats = same_sample;
    if (!can_be_found(work, a) || !can_be_found(work, b))
        return ANNFEED_OK;
    uint64_t sums[2];
    AF_TRY(sum_of(work, a, &sums[0], error));
    AF_TRY(sum_of(work, b, &sums[1], error));
    *repeats = sums[0] != 0 && sums[0] == sums[1];
    return ANNFEED_OK;
}

static annfeed_status check_origin(search *work, const origin *later, annfeed_error *error)
{
    for (const origin *earlier = (const origin *)work->origins.data; earlier->input < later->input;
         earlier++) {
        bool repeats = false;
        if (earlier->rows == later->rows && later->rows > 0)
            AF_TRY(is_repeat(work, earlier, later, &repeats, error));
        if (!repeats)
            continue;
        annfeed_values labels = af_values_view(&work->censuses[earlier->input].labels.keys);
        bool is_held = work->job->inputs.has_base && earlier->input == 0;
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "%s: it repeats the rows of %.*s, which %s, so they would be doubled; leave "
                       "it out, or give %s",
                       work->job->inputs.items[later->input].given.label,
                       AF_SHOW(af_item(&labels, earlier->label)),
                       is_held ? "are already in the collection" : "come earlier among the inputs",
                       af_option_name(AF_OPTION_ALLOW_REPEATS));
    }
    return ANNFEED_OK;
}

annfeed_status af_refuse_repeats(af_shuffle_job *job, af_parallel *parallel, annfeed_error *error)
{
    AF_TRY(af_parallel_run(parallel, (int64_t)job->inputs.count, describe_input, job, error));
    if (job->options.allow_repeats)
        return ANNFEED_OK;
    search work = {.job = job, .parallel = parallel};
    annfeed_status status = ANNFEED_OK;
    AF_TRY(AF_NEW(work.censuses, job->inputs.count, error));
    for (size_t i = 0; i < job->inputs.count; i++)
        AF_CHECK(list_origins(&work, i, error));
    for (size_t i = 0; i < work.origins.size / sizeof(origin); i++)
        AF_CHECK(check_origin(&work, (const origin *)work.origins.data + i, error));
done:
    for (census *each = work.censuses; each < work.censuses + job->inputs.count; each++) {
        af_dictionary_free(&each->labels);
        af_buffer_free(&each->rows);
        free((void *)each->sums[0]);
        free((void *)each->sums[1]);
    }
    free(work.censuses);
    af_buffer_free(&work.origins);
    return status;
}
