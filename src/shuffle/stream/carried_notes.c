#include "shuffle/stream/carried_notes.h"

#include <math.h>

#include "annfeed/record.h"
#include "array/scatter.h"
#include "base/dictionary.h"
#include "collection/provenance/arrays.h"
#include "mudata/names.h"
#include "shuffle/stream/row_sums.h"

/* Where each of the new rows, or genes, is in the source. */
typedef struct {
    af_values old_names;
    af_buffer places; /* int64 */
    int64_t count;
} matching;

typedef struct {
    const annfeed_file *source;
    af_location result;
    af_put_block *put;
    void *context;
    af_reader reader;
    int64_t *lengths; /* of the source's datasets */
    matching rows;
    af_names totalled;  /* the source's matrices that have totals */
    af_names with_sets; /* those of raw and the modalities whose rows have sets of genes */
} carrying;

static annfeed_status add_names(af_location location, const char *frame_path, af_values *names,
                                annfeed_error *error)
{
    af_dataframe *frame;
    AF_TRY(
        af_dataframe_open(location.tree, location.root, frame_path, AF_NO_COLUMNS, &frame, error));
    af_nullable_values entries = {0};
    annfeed_status status;
    af_reader reader = {0};
    AF_CHECK(af_column_read_as(&reader, &frame->index, NULL, 0, ANNFEED_STRING, &entries, error));
    annfeed_values view = af_nullable_view(&entries);
    status = af_values_extend(names, &view, error);
done:
    af_reader_free(&reader);
    af_nullable_free(&entries);
    af_dataframe_release(frame);
    return status;
}

/* Names that repeat can be matched only if none has moved. */
static annfeed_status match(const carrying *work, const char *frame, const char *noun,
                            matching *found, annfeed_error *error)
{
    af_values names = AF_STRINGS;
    af_dictionary known = {.keys = AF_STRINGS};
    annfeed_status status;
    AF_CHECK(add_names(work->result, frame, &names, error));
    annfeed_values old = af_values_view(&found->old_names);
    annfeed_values new = af_values_view(&names);
    bool are_same = af_hash_names(0, old) == af_hash_names(0, new);
    if (!are_same)
        AF_CHECK(af_dictionary_add_all(&known, &old, error));
    for (; found->count < new.length; found->count++) {
        int64_t place =
            are_same ? found->count : af_dictionary_find(&known, af_item(&new, found->count));
        if (place < 0 || (!are_same && known.keys.length < old.length))
            AF_CHECK(af_fail(
                error, ANNFEED_ERROR_MISMATCH,
                "%s: the %s that were taken from it cannot be matched by name to its notes on "
                "totals and measured genes; keep their names, and their order too if names "
                "repeat, or give the result as an input of its own to go without those notes",
                work->result.tree->label, noun));
        AF_CHECK(af_buffer_append(&found->places, &place, sizeof place, error));
    }
done:
    af_dictionary_free(&known);
    af_values_free(&names);
    return status;
}

static void free_matching(matching *found)
{
    af_values_free(&found->old_names);
    af_buffer_free(&found->places);
}

/* Replaces `picked` by the matched ones of `items`. */
static annfeed_status pick(const matching *found, const af_buffer *items, annfeed_dtype dtype,
                           af_buffer *picked, annfeed_error *error)
{
    size_t size = annfeed_dtype_size(dtype);
    AF_TRY(af_buffer_resize_items(picked, found->count, size, error));
    for (size_t i = 0; items->data && i < (size_t)found->count; i++)
        memcpy(picked->data + i * size,
               items->data + (size_t)((const int64_t *)found->places.data)[i] * size, size);
    return ANNFEED_OK;
}

static annfeed_status put_vector(const carrying *work, const char *path, annfeed_dtype dtype,
                                 const af_buffer *items, annfeed_error *error)
{
    int64_t length = (int64_t)(items->size / annfeed_dtype_size(dtype));
    annfeed_row_block block = {
        path, .matrix = {ANNFEED_DENSE, dtype, 1, {length}, .values = items->data}};
    return work->put(work->context, &block, error);
}

/* Adds `length` items of a note. Where it is absent, all their bits are set: -1, or NaN. */
static annfeed_status add_note(carrying *work, af_location location, const char *path,
                               annfeed_dtype dtype, int64_t length, af_buffer *items,
                               annfeed_error *error)
{
    af_array *array = NULL;
    size_t start = items->size;
    annfeed_status status;
    AF_CHECK(af_provenance_open(location, path, dtype, 1, length, &array, error));
    AF_CHECK(af_buffer_resize(items, start + (size_t)length * annfeed_dtype_size(dtype), error));
    if (length > 0 && array)
        status = af_read_items(&work->reader, array, 0, length, dtype, items->data + start, error);
    else if (length > 0)
        memset(items->data + start, -1, items->size - start);
done:
    af_array_free(array);
    return status;
}

/* Replaces `picked` by the note of each new row. */
static annfeed_status read_row_note(carrying *work, const char *path, annfeed_dtype dtype,
                                    af_buffer *picked, annfeed_error *error)
{
    af_buffer all = {0};
    annfeed_status status;
    for (size_t i = 0; i < work->source->names.count; i++)
        AF_CHECK(
            add_note(work, work->source->datasets[i], path, dtype, work->lengths[i], &all, error));
    status = pick(&work->rows, &all, dtype, picked, error);
done:
    af_buffer_free(&all);
    return status;
}

static annfeed_status read_sums(carrying *work, const char *matrix, bool kept, af_buffer *sums,
                                annfeed_error *error)
{
    char *path;
    AF_TRY(AF_KEEP(path, af_totals_path(matrix, kept), error));
    annfeed_status status = read_row_note(work, path, ANNFEED_FLOAT64, sums, error);
    free(path);
    return status;
}

/* Sets `origin` to the source's matrix that has these row sums, or to NULL. Of several, it is that
 * of the same name. */
static annfeed_status find_origin(carrying *work, const char *name, const double *sums,
                                  const char **origin, annfeed_error *error)
{
    af_buffer stored = {0};
    annfeed_status status = ANNFEED_OK;
    *origin = NULL;
    for (size_t i = 0; i < work->totalled.count; i++) {
        const char *candidate = work->totalled.items[i];
        AF_CHECK(read_sums(work, candidate, true, &stored, error));
        const double *kept = (const double *)stored.data;
        int64_t row = 0;
        while (row < work->rows.count && (isnan(kept[row]) || af_is_kept_sum(sums[row], kept[row])))
            row++;
        if (row == work->rows.count && (!*origin || strcmp(candidate, name) == 0))
            *origin = candidate;
    }
done:
    af_buffer_free(&stored);
    return status;
}

static annfeed_status carry_totals(carrying *work, const char *name, annfeed_error *error)
{
    af_matrix matrix = {0};
    af_buffer stored = {0};
    double *sums = NULL;
    char *path = NULL;
    const char *origin;
    annfeed_status status;
    AF_CHECK(af_matrix_open(work->result.tree, name, &matrix, error));
    if (matrix.about.shape[0] != work->rows.count || af_dtype_kind(matrix.about.dtype) == 'c')
        goto done;
    AF_CHECK(AF_NEW(sums, work->rows.count, error));
    AF_CHECK(af_add_row_sums(&work->reader, &matrix, sums, error));
    AF_CHECK(find_origin(work, name, sums, &origin, error));
    for (int kept = 0; origin && kept < 2; kept++) {
        AF_CHECK(read_sums(work, origin, kept, &stored, error));
        free(path);
        AF_CHECK(AF_KEEP(path, af_totals_path(name, kept), error));
        AF_CHECK(put_vector(work, path, ANNFEED_FLOAT64, &stored, error));
    }
done:
    free(path);
    free(sums);
    af_buffer_free(&stored);
    af_matrix_free(&matrix);
    return status;
}

static annfeed_status carry_all_totals(carrying *work, annfeed_error *error)
{
    af_names matrices = {0};
    annfeed_status status;
    AF_CHECK(af_list_matrices(work->result, &matrices, error));
    for (size_t i = 0; i < matrices.count; i++) {
        if (!af_starts_with(matrices.items[i], "obsm/"))
            AF_CHECK(carry_totals(work, matrices.items[i], error));
    }
done:
    af_names_free(&matrices);
    return status;
}

static annfeed_status carry_measured(carrying *work, const char *matrix, const matching *genes,
                                     annfeed_error *error)
{
    af_gene_sets sets = {0};
    af_buffer set = {0};
    af_buffer picked = {0};
    char *table = af_gene_sets_path(matrix, AF_MEASURED);
    char *of_row = af_gene_sets_path(matrix, AF_GENE_SET);
    annfeed_status status;
    AF_CHECK(table && of_row ? ANNFEED_OK : af_fail_memory(error));
    AF_CHECK(af_provenance_open(work->source->datasets[0], table, ANNFEED_BOOL, 2,
                                genes->old_names.length, &sets.measured, error));
    for (int64_t i = 0; sets.measured && i < sets.measured->shape[0]; i++) {
        AF_CHECK(af_gene_set_read(&work->reader, &sets, i, &set, error));
        AF_CHECK(pick(genes, &set, ANNFEED_BOOL, &picked, error));
        annfeed_row_block block = {
            table,
            .matrix = {ANNFEED_DENSE, ANNFEED_BOOL, 2, {1, genes->count}, .values = picked.data}};
        AF_CHECK(work->put(work->context, &block, error));
    }
    AF_CHECK(read_row_note(work, of_row, ANNFEED_INT32, &picked, error));
    status = put_vector(work, of_row, ANNFEED_INT32, &picked, error);
done:
    free(table);
    free(of_row);
    af_buffer_free(&picked);
    af_buffer_free(&set);
    af_gene_sets_free(&sets);
    return status;
}

static annfeed_status carry_shared(carrying *work, const matching *genes, annfeed_error *error)
{
    af_location first = work->source->datasets[0];
    bool has_shared;
    AF_TRY(af_provenance_find(first, AF_SHARED_GENES, &has_shared, error));
    if (!has_shared)
        return ANNFEED_OK;
    af_buffer ranks = {0};
    af_buffer picked = {0};
    annfeed_status status;
    AF_CHECK(add_note(work, first, AF_SHARED_GENES, ANNFEED_INT32, genes->old_names.length, &ranks,
                      error));
    AF_CHECK(pick(genes, &ranks, ANNFEED_INT32, &picked, error));
    status = put_vector(work, AF_SHARED_GENES, ANNFEED_INT32, &picked, error);
done:
    af_buffer_free(&picked);
    af_buffer_free(&ranks);
    return status;
}

static annfeed_status carry_gene_notes(carrying *work, const char *matrix, const char *var,
                                       annfeed_error *error)
{
    matching genes = {.old_names = AF_STRINGS};
    annfeed_status status;
    AF_CHECK(annfeed_file_check_gene_order(work->source, error));
    AF_CHECK(add_names(work->source->datasets[0], var, &genes.old_names, error));
    AF_CHECK(match(work, var, "genes", &genes, error));
    if (genes.count == 0)
        goto done;
    AF_CHECK(carry_measured(work, matrix, &genes, error));
    if (strcmp(matrix, "X") == 0)
        status = carry_shared(work, &genes, error);
done:
    free_matching(&genes);
    return status;
}

/* Of a matrix that the result may no longer have. */
static annfeed_status carry_further_sets(carrying *work, const char *matrix, annfeed_error *error)
{
    char *var;
    AF_TRY(AF_KEEP(
        var, af_has_modality_genes(matrix) ? af_modality_var(matrix) : af_copy_string("raw/var"),
        error));
    af_node_kind kind;
    annfeed_status status = af_tree_kind(work->result.tree, work->result.root, var, &kind, error);
    if (status == ANNFEED_OK && kind != AF_NODE_ABSENT)
        status = carry_gene_notes(work, matrix, var, error);
    free(var);
    return status;
}

static annfeed_status list_noted(carrying *work, af_location dataset, annfeed_error *error)
{
    af_names matrices = {0};
    annfeed_status status;
    AF_CHECK(af_list_matrices(dataset, &matrices, error));
    for (size_t i = 0; i < matrices.count; i++) {
        char *path;
        bool found;
        AF_CHECK(AF_KEEP(path, af_totals_path(matrices.items[i], false), error));
        status = af_provenance_find(dataset, path, &found, error);
        free(path);
        AF_CHECK(status);
        if (found)
            AF_CHECK(af_names_include(&work->totalled, matrices.items[i], error));
        if (!af_has_modality_genes(matrices.items[i]) && strcmp(matrices.items[i], "raw/X") != 0)
            continue;
        AF_CHECK(af_has_gene_sets(dataset, matrices.items[i], &found, error));
        if (found)
            AF_CHECK(af_names_include(&work->with_sets, matrices.items[i], error));
    }
done:
    af_names_free(&matrices);
    return status;
}

static annfeed_status carry(carrying *work, annfeed_error *error)
{
    const annfeed_file *source = work->source;
    bool has_gene_sets = false;
    for (size_t i = 0; i < source->names.count; i++)
        AF_TRY(list_noted(work, source->datasets[i], error));
    if (source->names.count > 0)
        AF_TRY(af_has_gene_sets(source->datasets[0], "X", &has_gene_sets, error));
    if (!has_gene_sets && work->totalled.count == 0 && work->with_sets.count == 0)
        return ANNFEED_OK;
    AF_TRY(annfeed_file_check_row_order(source, error));
    AF_TRY(AF_NEW(work->lengths, source->names.count, error));
    for (size_t i = 0; i < source->names.count; i++) {
        int64_t start = work->rows.old_names.length;
        AF_TRY(add_names(source->datasets[i], "obs", &work->rows.old_names, error));
        work->lengths[i] = work->rows.old_names.length - start;
    }
    AF_TRY(match(work, "obs", "rows", &work->rows, error));
    if (work->rows.count == 0)
        return ANNFEED_OK;
    if (work->totalled.count > 0)
        AF_TRY(carry_all_totals(work, error));
    for (size_t i = 0; i < work->with_sets.count; i++)
        AF_TRY(carry_further_sets(work, work->with_sets.items[i], error));
    return has_gene_sets ? carry_gene_notes(work, "X", "var", error) : ANNFEED_OK;
}

annfeed_status af_carry_notes(const annfeed_file *source, af_tree *rows, af_put_block *put,
                              void *context, annfeed_error *error)
{
    carrying work = {source, {rows, ""}, put, context, .rows.old_names = AF_STRINGS};
    annfeed_status status = carry(&work, error);
    af_reader_free(&work.reader);
    free(work.lengths);
    free_matching(&work.rows);
    af_names_free(&work.totalled);
    af_names_free(&work.with_sets);
    return status;
}
