/* Problems come in a fixed order: those of metadata, then dataset by dataset those of chunks and
 * those of structure. */
#include "verify/verify.h"

#include <inttypes.h>

#include "array/zarr/document.h"
#include "base/pool.h"

static void free_inspection(af_inspection *inspection)
{
    af_subject *subjects = (af_subject *)inspection->subjects.data;
    for (size_t i = 0; i < inspection->subjects.size / sizeof *subjects; i++)
        free(subjects[i].path);
    af_buffer_free(&inspection->subjects);
    af_names_free(&inspection->damaged);
    af_names_free(&inspection->incomplete);
    af_names_free(&inspection->matrices);
}

static annfeed_status check_dataset(af_inspection *dataset, bool needs_x, annfeed_error *error)
{
    if (*dataset->location.root && af_names_find(&dataset->damaged, dataset->location.root) >= 0 &&
        dataset->subjects.size == 0) /* all that follows would say the same */
        return ANNFEED_OK;
    const af_subject *subjects = (const af_subject *)dataset->subjects.data;
    size_t count = dataset->subjects.size / sizeof *subjects;
    for (size_t i = 0; i < count; i++) {
        if (subjects[i].kind == AF_SUBJECT_ARRAY)
            AF_TRY(af_verify_chunks(dataset, &subjects[i], error));
    }
    for (size_t i = 0; i < count; i++) {
        if (subjects[i].kind == AF_SUBJECT_SPARSE)
            AF_TRY(af_verify_sparse(dataset, subjects[i].path, error));
        else if (subjects[i].kind == AF_SUBJECT_DATAFRAME)
            AF_TRY(af_verify_dataframe(dataset, subjects[i].path, error));
    }
    return af_verify_lengths(dataset, needs_x, error);
}

/* A collection of images has obsm alone; its record then has no input that measured genes. An h5ad
 * file cannot lose its X by a deletion. */
static bool expects_x(const annfeed_file *file)
{
    json_object *inputs = af_json_member(file->record, AF_RECORD_INPUTS);
    bool expected = file->is_collection && file->tree && af_json_length(inputs) == 0;
    for (size_t i = 0; i < af_json_length(inputs); i++)
        expected |= af_json_member(json_object_array_get_idx(inputs, i), AF_INPUT_MEASURED) != NULL;
    return expected;
}

static annfeed_status check_datasets(af_inspection *root, const annfeed_file *file,
                                     annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    size_t count = file->names.count;
    bool needs_x = expects_x(file);
    af_inspection *datasets;
    AF_TRY(AF_NEW(datasets, count, error));
    int64_t chunks = 0;
    for (size_t i = 0; i < count; i++) {
        datasets[i] = (af_inspection){root->observer, root->summary, root->parallel,
                                      .location = file->datasets[i]};
        AF_CHECK(af_verify_walk(&datasets[i], error));
        if (!af_add_fits(chunks, datasets[i].chunk_count, &chunks))
            chunks = INT64_MAX;
    }
    af_parallel_begin_phase(root->parallel, "verifying", chunks, 1);
    for (size_t i = 0; i < count; i++)
        AF_CHECK(check_dataset(&datasets[i], needs_x, error));
    if (root->summary->problems == 0)
        status = af_verify_loading(root, file, datasets, error);
done:
    for (size_t i = 0; i < count; i++)
        free_inspection(&datasets[i]);
    free(datasets);
    return status;
}

static annfeed_status check_file(af_inspection *root, const annfeed_file *file,
                                 const af_names *lost, annfeed_error *error)
{
    if (!file->is_collection || !file->tree)
        return check_datasets(root, file, error);
    root->location = (af_location){file->tree, ""};
    AF_TRY(af_verify_root(root, &file->names, lost, error));
    if (af_check_all_recorded(file, error) != ANNFEED_OK)
        AF_TRY(af_verify_report(root, "", error->message, error));
    if (file->names.count == 0)
        AF_TRY(af_verify_judge(root, "",
                               af_fail(error, ANNFEED_ERROR_FORMAT,
                                       "%s: this collection has no datasets; add data to it first",
                                       file->tree->label),
                               error));
    AF_TRY(check_datasets(root, file, error));
    int64_t rows = af_recorded_count(file->record, AF_RECORD_ROWS);
    if (root->summary->problems == 0 && rows >= 0 && rows != root->summary->rows)
        af_notify(root->observer, false,
                  "%s: it has %" PRId64 " rows, and had %" PRId64
                  " when annfeed wrote it; another tool may have appended to it",
                  file->tree->label, root->summary->rows, rows);
    return ANNFEED_OK;
}

static annfeed_status verify(const char *path, const annfeed_verify_options *options,
                             annfeed_verify_summary *summary, annfeed_error *error)
{
    if (options->threads < 0 || options->threads > AF_MAX_THREADS)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "threads is %d; give from 1 to %d",
                       options->threads, AF_MAX_THREADS);
    int threads = options->threads ? options->threads
                                   : (int)af_min(annfeed_default_threads(), AF_MAX_THREADS);
    af_inspection root = {&options->observer, .summary = summary};
    annfeed_file *file = NULL;
    af_names lost = {0};
    annfeed_status status =
        af_file_open_damaged(options->store, path, options->allow_files, &lost, &file, error);
    if (status == ANNFEED_ERROR_CORRUPT)
        status = af_verify_report(&root, "", error->message, error);
    if (!file)
        goto done;
    if (file->tree && file->tree->cannot_list) /* which is no damage, and this says what to do */
        AF_CHECK(af_tree_list(file->tree, "", "", &lost, error));
    if (options->store && !options->threads)
        threads = (int)af_max(threads, AF_REMOTE_THREADS);
    AF_CHECK(af_parallel_create(threads, root.observer, &root.parallel, error));
    AF_CHECK(check_file(&root, file, &lost, error));
    if (summary->problems == 0) /* whether the cells of its modalities can be aligned */
        status = af_file_view_mudata(file, error);
    if (af_is_damage(status))
        status = af_verify_report(&root, "", error->message, error);
done:
    af_parallel_free(root.parallel);
    free_inspection(&root);
    annfeed_file_free(file);
    af_names_free(&lost);
    return status;
}

annfeed_status annfeed_verify(const char *path, const annfeed_verify_options *options,
                              annfeed_verify_summary *summary, annfeed_error *error)
{
    static const annfeed_verify_options defaults;
    annfeed_verify_summary found = {0};
    annfeed_error failure;
    annfeed_status status = verify(path, options ? options : &defaults, &found, &failure);
    if (summary)
        *summary = found;
    if (error && status != ANNFEED_OK)
        *error = failure;
    return status;
}
