#include "collection/provenance/provenance.h"

#include <inttypes.h>
#include <math.h>

#include "annfeed/record.h"
#include "array/gather.h"
#include "array/json.h"
#include "array/scatter.h"
#include "array/zarr/document.h"
#include "array/zarr/stamp.h"
#include "base/random.h"
#include "collection/record/member_manifest.h"
#include "dataset/file.h"
#include "kernel/transform.h"

/* A sum may be taken again in another type or order. */
#define SUM_TOLERANCE 1e-6

#define START_AGAIN                                                                                \
    "undo the change, or build the collection again from its inputs (to go on without what it "    \
    "kept of them, delete " AF_PROVENANCE                                                          \
    " and the attribute \"annfeed\" of uns and of the dataset)"

static bool lists(json_object *members, const char *name)
{
    for (size_t i = 0; i < af_json_length(members); i++) {
        if (strcmp(af_json_text_at(members, i), name) == 0)
            return true;
    }
    return false;
}

/* Goes down by the groups' lists of members, where they have any. That tells a lost array from one
 * that never was, and asks a server for nothing that is not there. */
static annfeed_status find_array(af_location location, const char *path, bool *found,
                                 annfeed_error *error)
{
    const char *const steps[] = {"", "uns", AF_PROVENANCE, path};
    const char *const members[] = {"uns", "annfeed", strrchr(path, '/') + 1, ""};
    bool is_listed = false;
    *found = true;
    for (size_t i = 0; i < AF_COUNT(steps) && *found; i++) {
        af_node node;
        AF_TRY(af_tree_node(location.tree, location.root, steps[i], &node, error));
        json_object *listed = af_manifest_members(&node);
        bool is_lost = is_listed && node.kind == AF_NODE_ABSENT;
        is_listed = lists(listed, members[i]);
        *found = node.kind == (steps[i] == path ? AF_NODE_ARRAY : AF_NODE_GROUP) &&
                 (listed ? is_listed : i > 0 || !location.tree->cannot_list);
        af_node_free(&node);
        if (is_lost)
            return af_fail_lost(location, steps[i], error);
    }
    return ANNFEED_OK;
}

/* Leaves `array` NULL if there is none. */
static annfeed_status open_array(af_location location, const char *path, annfeed_dtype dtype,
                                 int ndim, int64_t length, af_array **array, annfeed_error *error)
{
    bool found;
    AF_TRY(find_array(location, path, &found, error));
    if (!found)
        return af_check_provenance(location, path, error);
    AF_TRY(af_tree_array(location.tree, location.root, path, array, error));
    if ((*array)->dtype == dtype && (*array)->ndim == ndim && (*array)->shape[ndim - 1] == length)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "%s: it no longer fits the dataset, as after rows or genes were added or "
                   "removed; " START_AGAIN,
                   (*array)->label);
}

static annfeed_status hash_names(const af_dataframe *obs, uint64_t *hash, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    af_column_scan scan = {.column = &obs->index};
    *hash = 0;
    while (af_column_scan_next(&scan, &status, error)) {
        annfeed_values names = af_nullable_view(&scan.entries);
        for (int64_t i = 0; i < names.length; i++)
            *hash = af_hash(*hash, af_item(&names, i));
    }
    af_column_scan_free(&scan);
    return status;
}

annfeed_status af_row_order_of(const char *folder, uint64_t *hash, annfeed_error *error)
{
    annfeed_status status;
    af_tree *tree;
    af_dataframe *obs = NULL;
    AF_TRY(af_tree_open(folder, &tree, error));
    AF_CHECK(af_dataframe_open(tree, "", "obs", AF_NO_COLUMNS, &obs, error));
    status = hash_names(obs, hash, error);
done:
    af_dataframe_release(obs);
    af_tree_release(tree);
    return status;
}

annfeed_status af_check_row_order(af_location location, annfeed_error *error)
{
    annfeed_status status;
    af_array *stored = NULL;
    af_dataframe *obs = NULL;
    af_reader reader = {0};
    bool is_as_written = false;
    uint64_t hash;
    AF_CHECK(af_dataframe_open(location.tree, location.root, "obs", AF_NO_COLUMNS, &obs, error));
    AF_CHECK(af_stamp_is_on_all_shards(obs->index.values, &is_as_written, error));
    if (!is_as_written)
        AF_CHECK(open_array(location, AF_ROW_ORDER, ANNFEED_UINT64, 1, 1, &stored, error));
    if (!stored)
        goto done;
    AF_CHECK(hash_names(obs, &hash, error));
    AF_CHECK(af_read_all(&reader, stored, &reader.gathered, error));
    if (memcmp(reader.gathered.data.data, &hash, sizeof hash) != 0)
        status = af_fail(error, ANNFEED_ERROR_CORRUPT,
                         "%s: its rows were reordered, removed or renamed, so totals, measured "
                         "genes, codes and splits would go to the wrong ones. If they were only "
                         "renamed, delete " AF_ROW_ORDER " and its group's attribute \"annfeed\"; "
                         "otherwise " START_AGAIN,
                         obs->label);
done:
    af_reader_free(&reader);
    af_dataframe_release(obs);
    af_array_free(stored);
    return status;
}

annfeed_status annfeed_file_check_row_order(const annfeed_file *file, annfeed_error *error)
{
    for (size_t i = 0; i < file->names.count; i++)
        AF_TRY(af_check_row_order(file->datasets[i], error));
    return ANNFEED_OK;
}

/* An array with a number for each row. */
static annfeed_status open_note(af_location location, const char *path, annfeed_dtype dtype,
                                int64_t rows, af_array **array, annfeed_error *error)
{
    AF_TRY(open_array(location, path, dtype, 1, rows, array, error));
    return *array ? af_check_row_order(location, error) : ANNFEED_OK;
}

static bool has_var(const annfeed_dataset *dataset, const char *var)
{
    return dataset->element.var && strcmp(dataset->element.var, var) == 0;
}

char *af_totals_path(const char *matrix, bool kept)
{
    int group = (int)strcspn(matrix, "/");
    return af_format(AF_PROVENANCE "/%s.%.*s%s%s", kept ? "kept" : "total", group, matrix,
                     matrix[group] ? "." : "", matrix + group + (matrix[group] != '\0'));
}

bool af_is_provenance(const char *path)
{
    static const char *const fixed[] = {AF_MEASURED,     AF_GENE_SET,         AF_GENERATION,
                                        AF_SHARED_GENES, AF_SHARED_RAW_GENES, AF_ROW_ORDER};
    bool found = af_starts_with(path, AF_PROVENANCE "/total.") ||
                 af_starts_with(path, AF_PROVENANCE "/kept.");
    for (size_t i = 0; i < AF_COUNT(fixed); i++)
        found |= strcmp(path, fixed[i]) == 0;
    return found;
}

static annfeed_status open_sums(const annfeed_dataset *dataset, af_tree *tree, bool kept,
                                af_array **sums, annfeed_error *error)
{
    const af_element *element = &dataset->element;
    char *path;
    AF_TRY(AF_KEEP(path, af_totals_path(element->own, kept), error));
    annfeed_status status = open_array((af_location){tree, element->owner}, path, ANNFEED_FLOAT64,
                                       1, dataset->matrix.about.shape[0], sums, error);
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
    AF_TRY(af_gather(reader, totals->total, rows, 0, count, &reader->gathered, error));
    for (int64_t i = 0; i < count; i++)
        slots[i].total = ((const double *)reader->gathered.data.data)[i];
    AF_TRY(af_gather(reader, totals->kept, rows, 0, count, &reader->gathered, error));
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

double af_checked_total(const af_row_slot *slot, const void *values, annfeed_dtype dtype,
                        int64_t count)
{
    double own = af_kept_sum(values, dtype, count);
    return fabs(own - slot->kept) <= SUM_TOLERANCE * fabs(own) ? slot->total : own;
}

void af_totals_free(af_totals *totals)
{
    af_array_free(totals->total);
    af_array_free(totals->kept);
    *totals = (af_totals){0};
}

annfeed_status af_gene_sets_open(const annfeed_dataset *dataset, af_gene_sets *sets,
                                 annfeed_error *error)
{
    *sets = (af_gene_sets){0};
    const int64_t *shape = dataset->matrix.about.shape;
    if (dataset->first_tree && has_var(dataset, "var"))
        AF_TRY(open_array((af_location){dataset->first_tree, dataset->first_root}, AF_MEASURED,
                          ANNFEED_BOOL, 2, shape[1], &sets->measured, error));
    return sets->measured ? open_note((af_location){dataset->tree, dataset->element.owner},
                                      AF_GENE_SET, ANNFEED_INT32, shape[0], &sets->of_row, error)
                          : ANNFEED_OK;
}

annfeed_status af_gene_sets_read(af_reader *reader, const af_gene_sets *sets, const int64_t *rows,
                                 int64_t count, af_values *numbers, annfeed_error *error)
{
    AF_TRY(af_gather(reader, sets->of_row, rows, 0, count, numbers, error));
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

static void zero_row(const af_buffer *measured, annfeed_dtype dtype, uint8_t *row)
{
    size_t size = annfeed_dtype_size(dtype);
    for (size_t gene = 0; gene < measured->size; gene++) {
        double value = 0;
        if (!measured->data[gene])
            af_cast(row + gene * size, dtype, &value, ANNFEED_FLOAT64, 1);
        if (isnan(value))
            memset(row + gene * size, 0, size);
    }
}

annfeed_status af_zero_unmeasured(af_reader *reader, const af_gene_sets *sets, const int64_t *rows,
                                  void *const *targets, int64_t count, annfeed_dtype dtype,
                                  annfeed_error *error)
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
        zero_row(&measured, dtype, targets[i]);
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

annfeed_status af_shared_genes_read(const annfeed_dataset *dataset, af_values *ranks,
                                    annfeed_error *error)
{
    if (!dataset->first_tree || !dataset->element.var || dataset->first_tree != dataset->tree ||
        strcmp(dataset->first_root, dataset->element.owner) != 0)
        return ANNFEED_OK;
    af_array *array = NULL;
    af_reader reader = {0};
    annfeed_status status =
        open_array((af_location){dataset->tree, dataset->element.owner},
                   has_var(dataset, "var") ? AF_SHARED_GENES : AF_SHARED_RAW_GENES, ANNFEED_INT32,
                   1, dataset->genes.length, &array, error);
    if (status == ANNFEED_OK && array)
        status = af_read_all(&reader, array, ranks, error);
    af_reader_free(&reader);
    af_array_free(array);
    return status;
}
