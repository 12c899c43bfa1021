/* The record's few facts, and later the rows that pass one reads anyway, only raise a suspicion.
 * All values of both are then read to settle it. */
#include "shuffle/repeats/repeats.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "array/zarr/document.h"
#include "base/option_names.h"
#include "base/random.h"
#include "shuffle/inputs/text_rows.h"
#include "shuffle/repeats/pairs.h"
#include "shuffle/repeats/source_rows.h"

/* The rows that came from one file: a whole input, or those of a collection with one src_path.
 * All the rows of a collection count as one too, since they may have been saved as one file. */
typedef struct {
    size_t input;
    int32_t label; /* its number among the input's labels, or AF_ALL_LABELS */
    int64_t rows;
    int64_t source_rows; /* in that file, if some were dropped; else 0 */
    int64_t first_row;   /* the src_row of its first row, since pieces are numbered on */
    /* Hashes of the record's texts, or 0 for what it does not say. */
    uint64_t location, x, content, names, form;
} origin;

typedef struct af_repeats search;
typedef annfeed_status comparison(search *work, const origin *a, const origin *b, bool *repeats,
                                  annfeed_error *error);

struct af_repeats {
    const af_shuffle_job *job;
    af_parallel *parallel;
    size_t input_count;
    af_census *censuses;     /* one for each input */
    af_census **part_owners; /* that of each part */
    af_buffer origins;
    bool forms_differ;
    comparison *is_repeat; /* the one in use */
};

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
    const size_t *entries_from = &job->record.first_entries[number];
    if (input->file->is_collection || entries_from[0] == entries_from[1])
        return ANNFEED_OK;
    uint64_t hash = 0;
    af_nullable_values entries = {0};
    char text[64] = "";
    annfeed_status status;
    for (int64_t first = 0; first < input->rows; first += entries.values.length) {
        AF_CHECK(af_read_some_names(&tools->reader, obs, input->first_part, first,
                                    input->rows - first, &entries, error));
        hash = af_hash_names(hash, af_nullable_view(&entries));
    }
    json_object *entry = entry_at(&job->record, entries_from[0]);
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
    af_census *counted = &work->censuses[number];
    size_t size_before = work->origins.size;
    bool is_collection = input->file->is_collection;
    *counted = (af_census){work->job, input, .labels.keys = AF_STRINGS};
    for (size_t i = 0; i < input->part_count; i++)
        work->part_owners[input->first_part + i] = counted;
    for (size_t i = record->first_entries[number]; i < record->first_entries[number + 1]; i++) {
        json_object *entry = entry_at(record, i);
        origin next = {number,
                       0,
                       json_object_get_int64(af_json_member(entry, AF_RECORD_ROWS)),
                       af_max(af_recorded_count(entry, AF_INPUT_SOURCE_ROWS), 0),
                       af_max(af_recorded_count(entry, AF_INPUT_FIRST_ROW), 0),
                       fact(entry, AF_INPUT_LOCATION),
                       fact(entry, AF_INPUT_X),
                       fact(entry, AF_INPUT_CONTENT),
                       fact(entry, AF_INPUT_NAMES),
                       fact(entry, AF_INPUT_FORM)};
        AF_TRY(af_census_add(counted,
                             af_text_bytes(af_json_text(af_json_member(entry, AF_INPUT_PATH))),
                             is_collection ? 0 : next.rows, &next.label, error));
        AF_TRY(af_buffer_append(&work->origins, &next, sizeof next, error));
    }
    int32_t label = (int32_t)counted->labels.keys.length;
    if (is_collection && work->input_count > 1)
        AF_TRY(af_census_count(counted, work->parallel, error));
    for (; label < counted->labels.keys.length; label++) {
        origin next = {number, label, .rows = af_census_rows(counted, label)};
        AF_TRY(af_buffer_append(&work->origins, &next, sizeof next, error));
    }
    origin whole = {number, AF_ALL_LABELS, .rows = counted->all_rows};
    bool has_several = work->origins.size - size_before > sizeof whole;
    return has_several ? af_buffer_append(&work->origins, &whole, sizeof whole, error) : ANNFEED_OK;
}

static int64_t labelled_rows(const search *work, const origin *rows)
{
    return af_census_rows(&work->censuses[rows->input], rows->label);
}

/* Not where two files had one name, or src_path was changed. */
static bool can_be_found(const search *work, const origin *rows)
{
    return labelled_rows(work, rows) == rows->rows;
}

static annfeed_status have_same_values(search *work, const origin *a, const origin *b, bool *same,
                                       annfeed_error *error)
{
    uint64_t sums[2];
    AF_TRY(af_census_sum(&work->censuses[a->input], a->label, work->parallel, &sums[0], error));
    AF_TRY(af_census_sum(&work->censuses[b->input], b->label, work->parallel, &sums[1], error));
    *same = sums[0] != 0 && sums[0] == sums[1];
    return ANNFEED_OK;
}

/* For rows that cannot be told from others with their label: whether the two labels share as many
 * rows as were looked for. Empty rows do not count. */
static annfeed_status share_rows(search *work, const origin *a, const origin *b, bool *shared,
                                 annfeed_error *error)
{
    const uint64_t *sums[2];
    int64_t counts[2];
    for (int i = 0; i < 2; i++) {
        const origin *rows = i == 0 ? a : b;
        af_census *census = &work->censuses[rows->input];
        AF_TRY(af_census_sum_rows(census, rows->label, work->parallel, error));
        sums[i] = (const uint64_t *)census->row_sums.data;
        counts[i] = (int64_t)(census->row_sums.size / sizeof(uint64_t));
    }
    int64_t common = 0;
    for (int64_t i = 0, j = 0; i < counts[0] && j < counts[1];) {
        uint64_t left = sums[0][i];
        uint64_t right = sums[1][j];
        common += left == right;
        i += left <= right;
        j += right <= left;
    }
    *shared = common > 0 && common >= af_min(a->rows, af_min(counts[0], counts[1]));
    return ANNFEED_OK;
}

static int64_t file_rows(const origin *rows)
{
    return rows->source_rows ? rows->source_rows : rows->rows;
}

/* Other rows of the same file are no repeat. */
static annfeed_status overlap(search *work, const origin *a, const origin *b, bool *repeats,
                              annfeed_error *error)
{
    af_file_rows first = {&work->censuses[a->input], a->label, a->first_row};
    af_file_rows second = {&work->censuses[b->input], b->label, b->first_row};
    return af_have_common_rows(first, second, file_rows(a), work->parallel, repeats, error);
}

static annfeed_status is_repeat_by_record(search *work, const origin *a, const origin *b,
                                          bool *repeats, annfeed_error *error)
{
    bool has_names = a->names && b->names;
    bool same_names = has_names && a->names == b->names;
    bool same_sample = a->content && a->content == b->content && (same_names || !has_names);
    /* Another matrix of a file has other values, but the same cells. */
    *repeats = a->location && a->location == b->location && (same_sample || a->x != b->x);
    /* Rows whose src_path was changed are known by the sample alone. */
    bool is_relabelled = labelled_rows(work, a) < a->rows || labelled_rows(work, b) < b->rows;
    if ((a->source_rows || b->source_rows) && (*repeats || same_sample) && !is_relabelled)
        return overlap(work, a, b, repeats, error);
    *repeats |= same_sample && is_relabelled;
    if (*repeats || a->rows != b->rows)
        return ANNFEED_OK;
    if (!can_be_found(work, a) || !can_be_found(work, b))
        return share_rows(work, a, b, repeats, error);
    bool is_suspect =
        same_sample || (same_names && a->form != b->form) || !a->content || !b->content;
    return is_suspect ? have_same_values(work, a, b, repeats, error) : ANNFEED_OK;
}

static annfeed_status is_repeat_by_rows(search *work, const origin *a, const origin *b,
                                        bool *repeats, annfeed_error *error)
{
    bool is_suspect = a->rows == b->rows && can_be_found(work, a) && can_be_found(work, b) &&
                      af_census_may_match(&work->censuses[a->input], a->label,
                                          &work->censuses[b->input], b->label);
    return is_suspect ? have_same_values(work, a, b, repeats, error) : ANNFEED_OK;
}

static const origin *origin_at(const search *work, size_t number)
{
    return (const origin *)work->origins.data + number;
}

static size_t origin_count(const search *work)
{
    return work->origins.size / sizeof(origin);
}

/* What is_repeat_by_record needs to find equal. */
static af_pair_keys keys_by_record(void *context, size_t number)
{
    const search *work = context;
    const origin *own = origin_at(work, number);
    return (af_pair_keys){{own->location, own->content, work->forms_differ ? own->names : 0},
                          !own->content || !can_be_found(work, own)};
}

static af_pair_keys keys_by_rows(void *context, size_t number)
{
    const search *work = context;
    const origin *own = origin_at(work, number);
    const af_sketch *sketch = af_census_sketch_of(&work->censuses[own->input], own->label);
    if (!sketch || !can_be_found(work, own))
        return (af_pair_keys){0};
    return (af_pair_keys){{sketch->sum | 1}, sketch->rows != own->rows};
}

static annfeed_status check_pair(void *context, size_t first, size_t second, annfeed_error *error)
{
    search *work = context;
    const origin *earlier = origin_at(work, first);
    const origin *later = origin_at(work, second);
    bool repeats = false;
    bool is_as_long = earlier->rows == later->rows || file_rows(earlier) == file_rows(later);
    if (earlier->input != later->input && is_as_long && later->rows > 0)
        AF_TRY(work->is_repeat(work, earlier, later, &repeats, error));
    if (!repeats)
        return ANNFEED_OK;
    annfeed_values labels = af_values_view(&work->censuses[earlier->input].labels.keys);
    af_bytes name = earlier->label == AF_ALL_LABELS
                        ? af_text_bytes(work->job->inputs.items[earlier->input].given.label)
                        : af_item(&labels, earlier->label);
    bool is_held = work->job->inputs.has_base && earlier->input == 0;
    return af_fail(error, ANNFEED_ERROR_REFUSED,
                   "%s: it repeats the rows of %.*s, which %s, so they would be doubled; leave "
                   "it out, or give %s",
                   work->job->inputs.items[later->input].given.label, AF_SHOW(name),
                   is_held ? "are already in the collection" : "come earlier among the inputs",
                   af_option_name(AF_OPTION_ALLOW_REPEATS));
}

static annfeed_status check_origins(search *work, af_keys_of *keys_of, comparison *is_repeat,
                                    annfeed_error *error)
{
    work->is_repeat = is_repeat;
    return af_visit_pairs(origin_count(work), keys_of, check_pair, work, error);
}

/* Has pass one sketch the inputs with as many rows as another has. */
static annfeed_status want_sketches(search *work, annfeed_error *error)
{
    af_dictionary counts = {.keys.dtype = ANNFEED_INT64};
    af_census **first_with; /* each count */
    AF_TRY(AF_NEW(first_with, origin_count(work), error));
    annfeed_status status = ANNFEED_OK;
    for (size_t i = 0; i < origin_count(work); i++) {
        const origin *own = origin_at(work, i);
        af_census *census = &work->censuses[own->input];
        if (own->rows == 0 || !can_be_found(work, own))
            continue;
        int32_t number;
        AF_CHECK(af_dictionary_add(
            &counts, (af_bytes){(const uint8_t *)&own->rows, sizeof own->rows}, &number, error));
        first_with[number] = first_with[number] ? first_with[number] : census;
        if (first_with[number] != census) {
            AF_CHECK(af_census_want_sketches(first_with[number], error));
            AF_CHECK(af_census_want_sketches(census, error));
        }
    }
done:
    af_dictionary_free(&counts);
    free((void *)first_with);
    return status;
}

annfeed_status af_refuse_repeats(af_shuffle_job *job, af_parallel *parallel, annfeed_error *error)
{
    AF_TRY(
        af_parallel_run_ordered(parallel, (int64_t)job->inputs.count, describe_input, job, error));
    if (job->options.allow_repeats)
        return ANNFEED_OK;
    AF_TRY(AF_NEW(job->repeats, 1, error));
    search *work = job->repeats;
    *work = (search){.job = job, .parallel = parallel};
    AF_TRY(AF_NEW(work->censuses, job->inputs.count, error));
    AF_TRY(AF_NEW(work->part_owners, job->inputs.part_count, error));
    work->input_count = job->inputs.count;
    for (size_t i = 0; i < work->input_count; i++)
        AF_TRY(list_origins(work, i, error));
    for (size_t i = 1; i < origin_count(work); i++)
        work->forms_differ |= origin_at(work, i)->form != origin_at(work, 0)->form;
    AF_TRY(want_sketches(work, error));
    return check_origins(work, keys_by_record, is_repeat_by_record, error);
}

annfeed_status af_repeats_see_rows(const af_shuffle_job *job, af_reader *reader, size_t part,
                                   int64_t first, const af_row_group *group, annfeed_error *error)
{
    if (!job->repeats)
        return ANNFEED_OK;
    return af_census_sketch(job->repeats->part_owners[part], reader, part, first, group, error);
}

annfeed_status af_refuse_reordered_repeats(const af_shuffle_job *job, annfeed_error *error)
{
    return job->repeats ? check_origins(job->repeats, keys_by_rows, is_repeat_by_rows, error)
                        : ANNFEED_OK;
}

void af_repeats_free(search *repeats)
{
    if (!repeats)
        return;
    for (size_t i = 0; i < repeats->input_count; i++)
        af_census_free(&repeats->censuses[i]);
    free(repeats->censuses);
    free((void *)repeats->part_owners);
    af_buffer_free(&repeats->origins);
    free(repeats);
}
