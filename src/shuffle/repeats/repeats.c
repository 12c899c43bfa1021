/* The record shows at once that a file is given again. Otherwise its facts, and later the
 * fingerprints of pass one, only raise a suspicion, which containment.c settles. */
#include "shuffle/repeats/repeats.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "array/zarr/document.h"
#include "base/option_names.h"
#include "base/random.h"
#include "shuffle/inputs/text_rows.h"
#include "shuffle/repeats/source_rows.h"
#include "shuffle/repeats/suspects.h"

/* A file that the record lists. */
typedef struct {
    af_file_rows own;
    bool is_relabelled; /* its src_path was changed, so its origin is the whole collection */
    int64_t rows;
    int64_t source_rows; /* in the file, if some were dropped; else 0 */
    /* Hashes of the record's texts, or 0 for what it does not say. */
    uint64_t location, x, content, names;
} listed_file;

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
    char text[17];
    annfeed_status status;
    for (int64_t first = 0; first < input->rows; first += entries.values.length) {
        AF_CHECK(af_read_some_names(&tools->reader, obs, input->first_part, first,
                                    input->rows - first, &entries, error));
        hash = af_hash_names(hash, af_nullable_view(&entries));
    }
    json_object *entry = entry_at(&job->record, entries_from[0]);
    (void)snprintf(text, sizeof text, "%016" PRIx64, hash);
    status = af_json_set(entry, AF_INPUT_NAMES, af_json_string(text), error);
done:
    af_nullable_free(&entries);
    return status;
}

static uint64_t fact(json_object *entry, const char *name)
{
    json_object *value = af_json_member(entry, name);
    return value ? af_hash(0, af_text_bytes(af_json_text(value))) : 0;
}

static listed_file read_entry(const af_origins *origins, const af_input *input, json_object *entry)
{
    listed_file file = {{af_origin_named(origins, input, NULL),
                         af_max(af_recorded_count(entry, AF_INPUT_FIRST_ROW), 0)},
                        false,
                        af_recorded_count(entry, AF_RECORD_ROWS),
                        af_max(af_recorded_count(entry, AF_INPUT_SOURCE_ROWS), 0),
                        fact(entry, AF_INPUT_LOCATION),
                        fact(entry, AF_INPUT_X),
                        fact(entry, AF_INPUT_CONTENT),
                        fact(entry, AF_INPUT_NAMES)};
    if (!input->file->is_collection)
        return file;
    int32_t named =
        af_origin_named(origins, input, af_json_text(af_json_member(entry, AF_INPUT_PATH)));
    file.is_relabelled = named < 0 || af_origin_at(origins, named)->rows < file.rows;
    if (!file.is_relabelled) {
        file.own.origin = named;
        af_origin_at(origins, named)->files++;
    }
    return file;
}

static annfeed_status refuse(const af_origins *origins, int32_t earlier, int32_t later,
                             af_comparison found, annfeed_error *error)
{
    char part[48] = "";
    if (found.overlap > 0)
        (void)snprintf(part, sizeof part, "%s%" PRId64 " of ", found.is_estimate ? "about " : "",
                       found.overlap);
    annfeed_values names = af_values_view(&origins->names);
    af_bytes name = af_item(&names, earlier);
    bool is_held = origins->inputs->has_base &&
                   af_origin_at(origins, earlier)->input == origins->inputs->items;
    return af_fail(error, ANNFEED_ERROR_REFUSED,
                   "%s: it repeats %sthe rows of %.*s, which %s, so they would be doubled; leave "
                   "it out, or give %s",
                   af_origin_at(origins, later)->input->given.label, part, AF_SHOW(name),
                   is_held ? "are already in the collection" : "come earlier among the inputs",
                   af_option_name(AF_OPTION_ALLOW_REPEATS));
}

static int64_t file_rows(const listed_file *file)
{
    return file->source_rows ? file->source_rows : file->rows;
}

/* Other data can give the same sample if that is all zeros and ones, or is of a placeholder. */
static bool has_telling_sample(const af_joined *join, const af_input *input)
{
    const af_joined_matrix *x = af_joined_x(join);
    if (x && af_compared_matrices(join) > 1)
        return false;
    for (size_t i = 0; i < af_compared_matrices(join); i++) {
        if (join->matrices[i].shares[input->first_part].sample.is_varied)
            return true;
    }
    return false;
}

static annfeed_status check_files(const af_shuffle_job *job, const af_origins *origins,
                                  const listed_file *a, const listed_file *b, annfeed_error *error)
{
    if (b->rows <= 0 || (a->rows != b->rows && file_rows(a) != file_rows(b)))
        return ANNFEED_OK;
    bool same_sample =
        a->content && a->content == b->content && (a->names == b->names || !a->names || !b->names);
    bool same_file =
        same_sample && has_telling_sample(&job->join, af_origin_at(origins, b->own.origin)->input);
    /* Another matrix of a file has other values, but the same cells. */
    bool repeats = a->location && a->location == b->location && (same_file || a->x != b->x);
    bool may_be_other_rows =
        (a->source_rows || b->source_rows) && !a->is_relabelled && !b->is_relabelled;
    bool has_common_rows = repeats || same_sample;
    if (may_be_other_rows && has_common_rows)
        AF_TRY(af_have_common_rows(origins, &job->join.notes, a->own, b->own, file_rows(a),
                                   &has_common_rows, error));
    if (!has_common_rows)
        return ANNFEED_OK;
    af_comparison found = {0};
    if (!repeats) {
        af_origin_pair pair = {b->own.origin, a->own.origin};
        AF_TRY(af_compare_origins(origins, &job->join, pair, &found, error));
        repeats = found.is_within || found.overlap > 0 || (may_be_other_rows && found.has_namesake);
    }
    return repeats ? refuse(origins, a->own.origin, b->own.origin, found, error) : ANNFEED_OK;
}

static annfeed_status check_record(const af_shuffle_job *job, const af_origins *origins,
                                   annfeed_error *error)
{
    const size_t *firsts = job->record.first_entries;
    listed_file *files;
    AF_TRY(AF_NEW(files, firsts[job->inputs.count], error));
    annfeed_status status = ANNFEED_OK;
    for (size_t input = 0; input < job->inputs.count; input++) {
        for (size_t i = firsts[input]; i < firsts[input + 1]; i++) {
            files[i] = read_entry(origins, &job->inputs.items[input], entry_at(&job->record, i));
            for (const listed_file *earlier = files; earlier < files + firsts[input]; earlier++) {
                if (earlier->location == files[i].location || earlier->content == files[i].content)
                    AF_CHECK(check_files(job, origins, earlier, &files[i], error));
            }
        }
    }
done:
    free(files);
    return status;
}

static bool refuses_repeats(const af_shuffle_job *job)
{
    return !job->options.allow_repeats && job->inputs.count > 1;
}

annfeed_status af_refuse_recorded_repeats(af_shuffle_job *job, af_parallel *parallel,
                                          af_origins *origins, annfeed_error *error)
{
    AF_TRY(
        af_parallel_run_ordered(parallel, (int64_t)job->inputs.count, describe_input, job, error));
    if (!refuses_repeats(job))
        return ANNFEED_OK;
    AF_TRY(af_origins_list(&job->inputs, parallel, origins, error));
    return check_record(job, origins, error);
}

annfeed_status af_refuse_repeated_rows(const af_shuffle_job *job, const af_origins *origins,
                                       annfeed_error *error)
{
    if (!refuses_repeats(job))
        return ANNFEED_OK;
    af_buffer suspects = {0};
    annfeed_status status;
    AF_CHECK(af_find_suspects(job, origins, &suspects, error));
    for (size_t i = 0; i < suspects.size / sizeof(af_origin_pair); i++) {
        const af_origin_pair *pair = (const af_origin_pair *)suspects.data + i;
        af_comparison found = {0};
        if (i == 0 || memcmp(pair, pair - 1, sizeof *pair) != 0)
            AF_CHECK(af_compare_origins(origins, &job->join, *pair, &found, error));
        if (found.is_within || found.overlap > 0)
            AF_CHECK(refuse(origins, (int32_t)af_min(pair->inner, pair->outer),
                            (int32_t)af_max(pair->inner, pair->outer), found, error));
    }
done:
    af_buffer_free(&suspects);
    return status;
}
