#include "collection/provenance/provenance.h"

#include <inttypes.h>
#include <math.h>

#include "array/gather.h"
#include "array/scatter.h"
#include "collection/provenance/arrays.h"
#include "kernel/transform.h"

/* A sum may be taken again in another type or order. */
#define SUM_TOLERANCE 1e-6

/* An array with a number for each row. */
static annfeed_status open_note(af_location location, const char *path, annfeed_dtype dtype,
                                int64_t rows, af_array **array, annfeed_error *error)
{
    AF_TRY(af_provenance_open(location, path, dtype, 1, rows, array, error));
    return *array ? af_check_row_order(location, error) : ANNFEED_OK;
}

static bool has_var(const annfeed_dataset *dataset, const char *var)
{
    return dataset->element.var && strcmp(dataset->element.var, var) == 0;
}

static char *path_for_matrix(const char *note, const char *matrix)
{
    int group = (int)strcspn(matrix, "/");
    return af_format("%s.%.*s%s%s", note, group, matrix, matrix[group] ? "." : "",
                     matrix + group + (matrix[group] != '\0'));
}

char *af_totals_path(const char *matrix, bool kept)
{
    return path_for_matrix(kept ? AF_PROVENANCE "/kept" : AF_PROVENANCE "/total", matrix);
}

char *af_gene_sets_path(const char *matrix, const char *note)
{
    bool is_main = strcmp(matrix, "X") == 0 || af_starts_with(matrix, "layers/");
    return is_main ? af_copy_string(note) : path_for_matrix(note, matrix);
}

static bool is_among(const char *path, const char *const *paths)
{
    while (*paths && strcmp(path, *paths) != 0)
        paths++;
    return *paths != NULL;
}

bool af_is_listed_provenance(const char *path)
{
    static const char *const fixed[] = {AF_GENE_SET, AF_GENERATION, AF_SHARED_GENES,
                                        AF_SHARED_RAW_GENES, NULL};
    return is_among(path, fixed) || af_starts_with(path, AF_PROVENANCE "/total.") ||
           af_starts_with(path, AF_PROVENANCE "/kept.") || af_starts_with(path, AF_GENE_SET ".") ||
           af_starts_with(path, AF_MEASURED ".");
}

bool af_is_provenance(const char *path)
{
    static const char *const unlisted[] = {AF_MEASURED,  AF_SOURCE_ROW, AF_SUFFIX_LENGTH,
                                           AF_ROW_ORDER, AF_GENE_ORDER, AF_RAW_GENE_ORDER,
                                           NULL};
    return is_among(path, unlisted) || af_is_listed_provenance(path);
}

static annfeed_status open_sums(const annfeed_dataset *dataset, af_tree *tree, bool kept,
                                af_array **sums, annfeed_error *error)
{
    const af_element *element = &dataset->element;
    char *path;
    AF_TRY(AF_KEEP(path, af_totals_path(element->own, kept), error));
    annfeed_status status =
        af_provenance_open((af_location){tree, element->owner}, path, ANNFEED_FLOAT64, 1,
                           dataset->matrix.about.shape[0], sums, error);
    free(path);
    return status;
}

annfeed_status af_totals_open(const annfeed_dataset *dataset, af_totals *totals,
                              annfeed_error *error)
{
    *totals = (af_totals){0};
    if (!dataset->element.path)
        return ANNFEED_OK;
    af_tree *tree = NULL;
    if (dataset->tree)
        tree = af_tree_retain(dataset->tree);
    else
        AF_TRY(af_tree_open_zarr(dataset->store, dataset->store_label, &tree, error));
    annfeed_status status = open_sums(dataset, tree, false, &totals->total, error);
    if (status == ANNFEED_OK && totals->total)
        status = open_sums(dataset, tree, true, &totals->kept, error);
    if (status == ANNFEED_OK && totals->kept)
        status = af_check_row_order((af_location){tree, dataset->element.owner}, error);
    if (!totals->kept)
        af_totals_free(totals);
    af_tree_release(tree);
    return status;
}

annfeed_status af_totals_read(af_reader *reader, const af_totals *totals, const int64_t *rows,
                              int64_t count, af_row_slot *slots, annfeed_error *error)
{
    AF_TRY(af_gather(reader, totals->total, rows, count, &reader->gathered, error));
    for (int64_t i = 0; i < count; i++)
        slots[i].total = ((const double *)reader->gathered.data.data)[i];
    AF_TRY(af_gather(reader, totals->kept, rows, count, &reader->gathered, error));
    for (int64_t i = 0; i < count; i++)
        slots[i].kept = ((const double *)reader->gathered.data.data)[i];
    return ANNFEED_OK;
}

double af_kept_sum(const void *values, annfeed_dtype dtype, int64_t count)
{
    enum {
        BLOCK = 512
    };
    double sum = af_sum(values, dtype, count);
    if (!isnan(sum))
        return sum;
    sum = 0;
    for (int64_t first = 0; first < count; first += BLOCK) {
        double block[BLOCK];
        int64_t length = af_min(BLOCK, count - first);
        af_cast((const uint8_t *)values + (size_t)first * annfeed_dtype_size(dtype), dtype, block,
                ANNFEED_FLOAT64, length);
        for (int64_t i = 0; i < length; i++)
            sum += isnan(block[i]) ? 0 : block[i];
    }
    return sum;
}

bool af_is_kept_sum(double own, double kept)
{
    return fabs(own - kept) <= SUM_TOLERANCE * fabs(own);
}

void af_totals_free(af_totals *totals)
{
    af_array_free(totals->total);
    af_array_free(totals->kept);
    *totals = (af_totals){0};
}

annfeed_status af_has_gene_sets(af_location location, const char *matrix, bool *found,
                                annfeed_error *error)
{
    char *path;
    AF_TRY(AF_KEEP(path, af_gene_sets_path(matrix, AF_GENE_SET), error));
    annfeed_status status = af_provenance_find(location, path, found, error);
    free(path);
    return status;
}

annfeed_status af_adopt_gene_sets(annfeed_dataset *dataset, annfeed_error *error)
{
    bool found = false;
    af_location own = {dataset->tree, dataset->element.owner};
    if (!dataset->first_tree)
        AF_TRY(af_has_gene_sets(own, "X", &found, error));
    if (!dataset->first_tree && !found)
        AF_TRY(af_has_gene_sets(own, dataset->element.own, &found, error));
    if (!found)
        return ANNFEED_OK;
    dataset->first_tree = af_tree_retain(own.tree);
    return AF_KEEP(dataset->first_root, af_copy_string(own.root), error);
}

static annfeed_status open_sets(const annfeed_dataset *dataset, af_location first,
                                af_gene_sets *sets, annfeed_error *error)
{
    const int64_t *shape = dataset->matrix.about.shape;
    af_location own = {dataset->tree, dataset->element.owner};
    char *table = af_gene_sets_path(dataset->element.own, AF_MEASURED);
    char *of_row = af_gene_sets_path(dataset->element.own, AF_GENE_SET);
    annfeed_status status;
    AF_CHECK(table && of_row ? ANNFEED_OK : af_fail_memory(error));
    AF_CHECK(af_provenance_open(first, table, ANNFEED_BOOL, 2, shape[1], &sets->measured, error));
    if (sets->measured)
        AF_CHECK(open_note(own, of_row, ANNFEED_INT32, shape[0], &sets->of_row, error));
    if (sets->of_row && has_var(dataset, "var"))
        status = af_check_gene_order(own, false, error);
done:
    free(table);
    free(of_row);
    return status;
}

annfeed_status af_gene_sets_open(const annfeed_dataset *dataset, af_gene_sets *sets,
                                 annfeed_error *error)
{
    *sets = (af_gene_sets){0};
    if (!dataset->first_tree || !dataset->element.var)
        return ANNFEED_OK;
    return open_sets(dataset, (af_location){dataset->first_tree, dataset->first_root}, sets, error);
}

annfeed_status af_gene_sets_find(const annfeed_dataset *dataset, af_gene_sets *sets,
                                 annfeed_error *error)
{
    AF_TRY(af_gene_sets_open(dataset, sets, error));
    bool found = false;
    af_location own = {dataset->tree, dataset->element.owner};
    if (!dataset->first_tree && own.tree && own.root && dataset->element.var)
        AF_TRY(af_has_gene_sets(own, dataset->element.own, &found, error));
    return found ? open_sets(dataset, own, sets, error) : ANNFEED_OK;
}

annfeed_status af_gene_sets_read(af_reader *reader, const af_gene_sets *sets, const int64_t *rows,
                                 int64_t count, af_values *numbers, annfeed_error *error)
{
    AF_TRY(af_gather(reader, sets->of_row, rows, count, numbers, error));
    for (int64_t i = 0; i < count; i++) {
        int32_t number = ((const int32_t *)numbers->data.data)[i];
        if (number < -1 || number >= sets->measured->shape[0])
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "%s: row %" PRId64 " names a set of genes that " AF_MEASURED " lacks",
                           sets->of_row->label, rows[i]);
    }
    return ANNFEED_OK;
}

annfeed_status af_gene_set_read(af_reader *reader, const af_gene_sets *sets, int64_t number,
                                af_buffer *genes, annfeed_error *error)
{
    AF_TRY(af_buffer_resize(genes, (size_t)sets->measured->row_items, error));
    return af_scatter_rows(reader, sets->measured, &number, (void *[]){genes->data}, 1,
                           (af_output){.dtype = ANNFEED_BOOL}, error);
}

static void zero_row(const uint8_t *measured, size_t genes, annfeed_dtype dtype, uint8_t *row)
{
    size_t size = annfeed_dtype_size(dtype);
    for (size_t gene = 0; gene < genes; gene++) {
        double value = 0;
        if (!measured[gene])
            af_cast(row + gene * size, dtype, &value, ANNFEED_FLOAT64, 1);
        if (isnan(value))
            memset(row + gene * size, 0, size);
    }
}

annfeed_status af_zero_unmeasured(af_reader *reader, const af_gene_sets *sets, const int64_t *rows,
                                  void *const *targets, int64_t count, af_strip strip,
                                  annfeed_dtype dtype, annfeed_error *error)
{
    af_values numbers = {0};
    af_buffer measured = {0};
    annfeed_status status;
    AF_CHECK(af_gene_sets_read(reader, sets, rows, count, &numbers, error));
    for (int64_t i = 0, at_hand = -1; i < count; i++) {
        int32_t number = ((const int32_t *)numbers.data.data)[i];
        if (number < 0)
            continue;
        if (number != at_hand)
            AF_CHECK(af_gene_set_read(reader, sets, number, &measured, error));
        at_hand = number;
        zero_row(measured.data + strip.first, (size_t)strip.count, dtype, targets[i]);
    }
done:
    af_values_free(&numbers);
    af_buffer_free(&measured);
    return status;
}

void af_gene_sets_free(af_gene_sets *sets)
{
    af_array_free(sets->measured);
    af_array_free(sets->of_row);
    *sets = (af_gene_sets){0};
}

annfeed_status af_generation_open(af_location location, int64_t rows, af_array **generation,
                                  annfeed_error *error)
{
    *generation = NULL;
    return open_note(location, AF_GENERATION, ANNFEED_INT64, rows, generation, error);
}

annfeed_status af_source_rows_open(af_location location, int64_t rows, af_array **numbers,
                                   annfeed_error *error)
{
    *numbers = NULL;
    return open_note(location, AF_SOURCE_ROW, ANNFEED_INT64, rows, numbers, error);
}

annfeed_status af_suffix_lengths_open(af_location location, int64_t rows, af_array **lengths,
                                      annfeed_error *error)
{
    *lengths = NULL;
    return open_note(location, AF_SUFFIX_LENGTH, ANNFEED_INT32, rows, lengths, error);
}

annfeed_status af_shared_genes_read(const annfeed_dataset *dataset, af_values *ranks,
                                    annfeed_error *error)
{
    if (!dataset->first_tree || !dataset->element.var || dataset->element.modality_var ||
        dataset->first_tree != dataset->tree ||
        strcmp(dataset->first_root, dataset->element.owner) != 0)
        return ANNFEED_OK;
    af_array *array = NULL;
    af_reader reader = {0};
    af_location own = {dataset->tree, dataset->element.owner};
    bool of_raw = !has_var(dataset, "var");
    annfeed_status status =
        af_provenance_open(own, of_raw ? AF_SHARED_RAW_GENES : AF_SHARED_GENES, ANNFEED_INT32, 1,
                           dataset->genes.width, &array, error);
    if (status == ANNFEED_OK && array)
        status = af_check_gene_order(own, of_raw, error);
    if (status == ANNFEED_OK && array)
        status = af_read_all(&reader, array, ranks, error);
    af_reader_free(&reader);
    af_array_free(array);
    return status;
}
