#include "shuffle/inputs/gene_frequency.h"

#include <math.h>

#include "array/scatter.h"
#include "base/sort.h"

enum {
    RUN_ITEMS = 1 << 16, /* read together */
    RUNS = 256,          /* over all inputs, though each has at least one */
};

typedef struct {
    af_reader *reader;
    const af_stack_part *part;
    double *rows_with; /* for each joined gene */
    af_buffer items;
    af_buffer rows;
    af_buffer targets;
} counting;

/* An index that is out of range is left for the shuffle to report. */
static void count(const counting *work, int64_t column, double rows)
{
    if (column < 0 || column >= work->part->matrix->about.shape[1])
        return;
    int64_t gene = work->part->genes ? work->part->genes->targets[column] : column;
    if (gene >= 0)
        work->rows_with[gene] += rows;
}

static annfeed_status read_integers(counting *work, const af_array *array, int64_t first,
                                    int64_t length, annfeed_error *error)
{
    AF_TRY(af_buffer_resize_items(&work->items, length, sizeof(int64_t), error));
    return af_read_items(work->reader, array, first, length, ANNFEED_INT64, work->items.data,
                         error);
}

/* The lengths of its columns say it exactly. */
static annfeed_status count_csc(counting *work, annfeed_error *error)
{
    const af_matrix *matrix = work->part->matrix;
    AF_TRY(read_integers(work, matrix->indptr, 0, matrix->about.shape[1] + 1, error));
    const int64_t *pointers = (const int64_t *)work->items.data;
    for (int64_t column = 0; column < matrix->about.shape[1]; column++)
        count(work, column, (double)pointers[column + 1] - (double)pointers[column]);
    return ANNFEED_OK;
}

static annfeed_status count_indices(counting *work, int64_t first, int64_t length, double weight,
                                    annfeed_error *error)
{
    AF_TRY(read_integers(work, work->part->matrix->indices, first, length, error));
    for (int64_t i = 0; i < length; i++)
        count(work, af_place_of_index(work->part->matrix, ((const int64_t *)work->items.data)[i]),
              weight);
    return ANNFEED_OK;
}

static annfeed_status count_dense(counting *work, int64_t first, int64_t length, double weight,
                                  annfeed_error *error)
{
    const af_array *array = work->part->matrix->values;
    AF_TRY(af_buffer_resize_items(&work->items, length * array->row_items, sizeof(double), error));
    AF_TRY(af_buffer_resize_items(&work->rows, length, sizeof(int64_t), error));
    AF_TRY(af_buffer_resize_items(&work->targets, length, sizeof(void *), error));
    double *values = (double *)work->items.data;
    void **targets = (void **)work->targets.data;
    af_count_from(first, length, (int64_t *)work->rows.data);
    for (int64_t row = 0; row < length; row++)
        targets[row] = values + row * array->row_items;
    AF_TRY(af_scatter_rows(work->reader, array, (const int64_t *)work->rows.data, targets, length,
                           (af_output){.dtype = ANNFEED_FLOAT64}, error));
    int64_t gene_items = array->row_items / array->shape[1];
    for (int64_t i = 0; i < length * array->row_items; i++) {
        if (fabs(values[i]) > 0) /* which leaves out NaN */
            count(work, i % array->row_items / gene_items, weight);
    }
    return ANNFEED_OK;
}

/* Takes runs at even distances along the first axis of the values, or all if there are few. */
static annfeed_status count_sample(counting *work, int64_t runs, annfeed_error *error)
{
    const af_matrix *matrix = work->part->matrix;
    int64_t total = matrix->values->shape[0];
    if (matrix->values->row_items == 0)
        return ANNFEED_OK;
    int64_t length = af_divide_up(RUN_ITEMS, matrix->values->row_items);
    int64_t distance = af_max(af_divide_up(total, runs), length);
    for (int64_t first = 0; first < total; first += distance) {
        int64_t read = af_min(length, total - first);
        double weight = (double)af_min(distance, total - first) / (double)read;
        AF_TRY(matrix->about.layout == ANNFEED_DENSE
                   ? count_dense(work, first, read, weight, error)
                   : count_indices(work, first, read, weight, error));
    }
    return ANNFEED_OK;
}

static annfeed_status append_in_order(const annfeed_values *genes, const double *rows_with,
                                      af_values *names, annfeed_error *error)
{
    int64_t *keys;
    AF_TRY(AF_NEW(keys, 2 * genes->length, error));
    int64_t *order = keys + genes->length;
    for (int64_t gene = 0; gene < genes->length; gene++)
        keys[gene] = INT64_MAX - (int64_t)fmin(fmax(rows_with[gene], 0), 0x1p62);
    annfeed_status status = af_sort_keys(keys, order, genes->length, error);
    for (int64_t i = 0; i < genes->length && status == ANNFEED_OK; i++)
        status = af_values_append(names, af_item(genes, order[i]), error);
    free(keys);
    return status;
}

annfeed_status af_genes_by_frequency(af_reader *reader, const annfeed_source *x, af_values *names,
                                     annfeed_error *error)
{
    counting work = {.reader = reader};
    AF_TRY(AF_NEW(work.rows_with, x->gene_names.length, error));
    double all_rows = fmax((double)x->x.about.shape[0], 1);
    annfeed_status status;
    for (work.part = x->x.parts; work.part < x->x.parts + x->x.part_count; work.part++) {
        const annfeed_matrix *own = &work.part->matrix->about;
        int64_t runs = 1 + (int64_t)(RUNS * (double)own->shape[0] / all_rows);
        AF_CHECK(own->layout == ANNFEED_CSC ? count_csc(&work, error)
                                            : count_sample(&work, runs, error));
    }
    status = append_in_order(&x->gene_names, work.rows_with, names, error);
done:
    free(work.rows_with);
    af_buffer_free(&work.items);
    af_buffer_free(&work.rows);
    af_buffer_free(&work.targets);
    return status;
}
