#include "shuffle/append/base_layout.h"

#include <math.h>

#include "array/json.h"
#include "array/zarr/zarr_array.h"
#include "collection/commit/root.h"
#include "shuffle/plan/settings.h"

enum {
    /* So many rows outside the largest class are sorted by chance less than once in a million. */
    CONVINCING_ROWS = 20
};

/* The first matrix of a collection. */
typedef struct {
    af_matrix matrix;      /* in the first dataset */
    json_object *document; /* of its values */
    double row_length;     /* along the first axis of those, on average */
    bool is_ours;
} specimen;

static annfeed_status open_specimen(const annfeed_file *file, specimen *found, annfeed_error *error)
{
    af_names elements = {0};
    char *path = NULL;
    double entries = 0;
    double rows = 0;
    annfeed_status status;
    AF_CHECK(af_list_matrices(file->datasets[0], &elements, error));
    /* annfeed goes by the mean of all datasets, and annbatch by that of each. */
    for (size_t i = found->is_ours ? file->names.count : 1; elements.count > 0 && i-- > 0;) {
        free(path);
        af_matrix_free(&found->matrix);
        AF_CHECK(AF_KEEP(path, af_path_join(file->names.items[i], elements.items[0]), error));
        AF_CHECK(af_matrix_open(file->tree, path, &found->matrix, error));
        entries += (double)found->matrix.values->shape[0];
        rows += (double)found->matrix.about.shape[0];
    }
    found->row_length = entries / fmax(rows, 1);
    af_object source;
    if (path)
        status = af_document_load(file->tree->root->store, path,
                                  found->matrix.indices ? "data/" AF_NODE_FILE : AF_NODE_FILE,
                                  &source, &found->document, error);
done:
    free(path);
    af_names_free(&elements);
    return status;
}

/* All the codecs after the one that turns numbers into bytes. */
static annfeed_status note_compressors(json_object *codecs, json_object *layout,
                                       annfeed_error *error)
{
    json_object *compressors = json_object_new_array();
    AF_TRY(af_json_set(layout, AF_LAYOUT_COMPRESSORS, compressors, error));
    bool has_bytes = false;
    for (size_t i = 0; i < af_json_length(codecs); i++) {
        json_object *codec = json_object_array_get_idx(codecs, i);
        if (af_zarr_is(codec, AF_ZARR_PACKED)) {
            json_object_object_del(layout, AF_LAYOUT_COMPRESSORS);
            break;
        }
        if (has_bytes)
            AF_TRY(af_json_push(compressors, json_object_get(codec), error));
        has_bytes |= af_zarr_is(codec, "bytes");
    }
    return ANNFEED_OK;
}

/* A size that the default or the end of the dataset explains is not noted. */
static annfeed_status note_sizes(const specimen *found, int64_t shard, json_object *layout,
                                 annfeed_error *error)
{
    const af_matrix *matrix = &found->matrix;
    const af_array *values = matrix->values;
    size_t entry_bytes = (size_t)values->row_items * annfeed_dtype_size(values->dtype) +
                         (matrix->indices ? annfeed_dtype_size(matrix->indices->dtype) : 0);
    double row_bytes = found->row_length * (double)entry_bytes;
    int64_t chunk = values->chunk_shape[0];
    double rows = fmin(ceil((double)chunk / found->row_length - 1e-6), INT32_MAX);
    int64_t usual = af_chunk_rows(&(annfeed_shuffle_options){0}, row_bytes);
    double usual_chunk = (double)af_min(usual, matrix->about.shape[0]) * found->row_length;
    if (fabs(usual_chunk - (double)chunk) >= 1 && rows != (double)usual)
        AF_TRY(
            af_json_set(layout, AF_LAYOUT_CHUNK_ROWS, json_object_new_int64((int64_t)rows), error));
    /* annbatch rounds a whole array down to whole chunks. */
    bool is_whole = shard >= values->shape[0] - (found->is_ours ? 0 : chunk - 1);
    int64_t shard_rows = (int64_t)fmin(round((double)shard / (double)chunk) * rows, 0x1p60);
    if (shard == 0 || is_whole ||
        fabs((double)shard_rows * row_bytes / (double)AF_DEFAULT_SHARD_BYTES - 1) < 0.05)
        return ANNFEED_OK;
    return af_json_set(layout, AF_LAYOUT_SHARD_ROWS, json_object_new_int64(shard_rows), error);
}

static annfeed_status note_storage(const specimen *found, json_object *layout, annfeed_error *error)
{
    json_object *codecs = af_json_member(found->document, "codecs");
    json_object *grid =
        af_zarr_setting(af_json_member(found->document, "chunk_grid"), "chunk_shape");
    json_object *first = af_json_length(codecs) ? json_object_array_get_idx(codecs, 0) : NULL;
    int64_t shard = 0;
    if (af_zarr_is(first, "sharding_indexed") && af_json_length(grid) > 0) {
        codecs = af_zarr_setting(first, "codecs");
        af_json_count(json_object_array_get_idx(grid, 0), &shard);
    }
    AF_TRY(note_compressors(codecs, layout, error));
    return found->row_length > 0 ? note_sizes(found, shard, layout, error) : ANNFEED_OK;
}

typedef struct {
    af_reader reader;
    af_nullable_values entries;
    af_dataframe *frames[2]; /* of the first datasets */
    uint8_t *begins;         /* for each row, whether a class of the columns so far begins there */
} grouping;

/* Whether the codes ascend within the classes so far, beyond chance. As unsigned numbers, they have
 * the missing one last. */
static bool is_sorted(const grouping *work)
{
    const uint32_t *codes = (const uint32_t *)work->entries.values.data.data;
    int64_t evidence = 0;
    for (int64_t row = 0, run = 0, longest = 0; row < work->entries.values.length; row++) {
        bool begins = row == 0 || work->begins[row];
        if (!begins && codes[row] < codes[row - 1])
            return false;
        run = !begins && codes[row] == codes[row - 1] ? run + 1 : 1;
        longest = begins ? 0 : longest;
        evidence += run <= longest;
        longest = af_max(longest, run);
    }
    return evidence >= CONVINCING_ROWS;
}

static annfeed_status read_sorted(grouping *work, const char *name, bool *sorted,
                                  annfeed_error *error)
{
    const af_column *column = af_dataframe_column(work->frames[0], name);
    *sorted = false;
    if (!column || column->kind != ANNFEED_COLUMN_CATEGORICAL)
        return ANNFEED_OK;
    AF_TRY(af_column_read(&work->reader, column, NULL, 0, &work->entries, error));
    *sorted = is_sorted(work);
    return ANNFEED_OK;
}

/* Sorted inputs that were never shuffled go on in the next dataset; classes start again there. */
static annfeed_status starts_again(grouping *work, const char *name, bool *again,
                                   annfeed_error *error)
{
    const af_column *next = work->frames[1] ? af_dataframe_column(work->frames[1], name) : NULL;
    if (!next || work->frames[1]->row_count == 0)
        return ANNFEED_OK;
    annfeed_values classes =
        af_values_view(&af_dataframe_column(work->frames[0], name)->categories);
    uint32_t last =
        ((const uint32_t *)work->entries.values.data.data)[work->entries.values.length - 1];
    af_nullable_values entries = {0};
    annfeed_status status = af_column_read_as(&work->reader, next, &(int64_t){0}, 1,
                                              af_column_dtype(next), &entries, error);
    annfeed_values first = af_nullable_view(&entries);
    *again = false;
    for (int64_t code = 0; status == ANNFEED_OK && code < af_min(last, classes.length); code++)
        *again |= af_compare_bytes(af_item(&classes, code), af_item(&first, 0)) == 0;
    af_nullable_free(&entries);
    return status;
}

static annfeed_status find_sorted_columns(grouping *work, json_object *columns,
                                          annfeed_error *error)
{
    const af_names *names = &work->frames[0]->names;
    bool sorted;
    AF_TRY(read_sorted(work, AF_SOURCE_COLUMN, &sorted, error));
    if (sorted && !work->frames[1])
        return ANNFEED_OK; /* the inputs were only joined */
    /* Each find starts the search again, for a column that is sorted within its classes. */
    for (size_t i = 0; i < names->count; i = sorted ? 0 : i + 1) {
        AF_TRY(read_sorted(work, names->items[i], &sorted, error));
        if (sorted && af_json_length(columns) == 0)
            AF_TRY(starts_again(work, names->items[i], &sorted, error));
        const uint32_t *codes = (const uint32_t *)work->entries.values.data.data;
        for (int64_t row = 1; sorted && row < work->entries.values.length; row++)
            work->begins[row] |= codes[row] != codes[row - 1];
        if (sorted)
            AF_TRY(af_json_push(columns, af_json_string(names->items[i]), error));
    }
    return ANNFEED_OK;
}

/* annbatch keeps no record of its groupby. */
static annfeed_status note_grouping(const annfeed_file *file, const annfeed_observer *observer,
                                    json_object *layout, annfeed_error *error)
{
    grouping work = {0};
    json_object *columns = json_object_new_array();
    annfeed_status status;
    AF_CHECK(af_json_set(layout, AF_RECORD_GROUPBY, columns, error));
    for (size_t i = 0; i < (file->names.count > 1 ? 2 : 1); i++)
        AF_CHECK(af_dataframe_open(file->tree, file->names.items[i], "obs", AF_ALL_COLUMNS,
                                   &work.frames[i], error));
    AF_CHECK(AF_NEW(work.begins, work.frames[0]->row_count, error));
    AF_CHECK(find_sorted_columns(&work, columns, error));
    if (af_json_length(columns) > 0)
        af_notify(observer, false,
                  "the collection's datasets are sorted by %s, and stay grouped that way",
                  af_json_show(columns));
done:
    af_dataframe_release(work.frames[0]);
    af_dataframe_release(work.frames[1]);
    af_nullable_free(&work.entries);
    af_reader_free(&work.reader);
    free(work.begins);
    return status;
}

static annfeed_status examine(const annfeed_shuffle_input *base, bool is_ours,
                              const annfeed_shuffle_options *options, json_object *layout,
                              annfeed_error *error)
{
    annfeed_file *file;
    AF_TRY(af_file_open(base->store, base->path, options->allow_files, &file, error));
    specimen found = {.is_ours = is_ours};
    annfeed_status status;
    AF_CHECK(open_specimen(file, &found, error));
    if (found.document)
        AF_CHECK(note_storage(&found, layout, error));
    if (!is_ours && !options->groupby.only)
        AF_CHECK(note_grouping(file, &options->observer, layout, error));
done:
    json_object_put(found.document);
    af_matrix_free(&found.matrix);
    annfeed_file_free(file);
    return status;
}

annfeed_status af_base_layout_find(const annfeed_shuffle_input *base, json_object *record,
                                   const annfeed_shuffle_options *options, json_object **layout,
                                   annfeed_error *error)
{
    json_object *recorded = af_json_member(record, AF_RECORD_LAYOUT);
    json_object *groupby = af_json_member(record, AF_RECORD_GROUPBY);
    *layout = NULL;
    if (!json_object_is_type(recorded, json_type_object)) {
        AF_TRY(AF_KEEP(*layout, json_object_new_object(), error));
        AF_TRY(examine(base, groupby != NULL, options, *layout, error));
    } else if (json_object_deep_copy(recorded, layout, NULL) != 0) {
        return af_fail_memory(error);
    }
    return groupby ? af_json_set(*layout, AF_RECORD_GROUPBY, json_object_get(groupby), error)
                   : ANNFEED_OK;
}
