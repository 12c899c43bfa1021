#include "shuffle/repeats/value_sum.h"

#include <math.h>

#include "array/scatter.h"
#include "base/random.h"

enum {
    BLOCK_LINES = 1024,
    BLOCK_ITEMS = 1 << 17
};

/* Rows, or the columns of a CSC matrix. */
typedef struct {
    int64_t count;
    int64_t lines[BLOCK_LINES];
    int64_t sums[BLOCK_LINES];
    void *targets[BLOCK_LINES];
    af_row_slot slots[BLOCK_LINES];
    af_nullable_values labels;
} block;

static uint64_t term(const af_value_sum *summing, int64_t column, double value)
{
    const af_matrix *matrix = summing->part.matrix;
    if (summing->part.genes)
        column = (uint64_t)column < (uint64_t)matrix->about.shape[1]
                     ? summing->part.genes->targets[column]
                     : -1;
    if (summing->part.may_round && af_dtype_has_nan(summing->joined->dtype)) {
        uint8_t rounded[AF_MAX_ITEM_SIZE];
        af_cast(&value, ANNFEED_FLOAT64, rounded, summing->joined->dtype, 1);
        af_cast(rounded, summing->joined->dtype, &value, ANNFEED_FLOAT64, 1);
    }
    if (column < 0 || value == 0 || isnan(value))
        return 0;
    uint64_t gene = af_random(summing->key, (uint64_t)column);
    if (!summing->is_summed || column >= summing->joined->shape[1] || !summing->is_summed[column])
        return af_random(gene, af_load64(&value));
    /* Counts then give the same, whether they have been added up yet or not. */
    return value == trunc(value) && fabs(value) < 0x1p53 ? gene * (uint64_t)(int64_t)value : 0;
}

annfeed_status af_find_summed_genes(const af_stack *stack, bool **is_summed, annfeed_error *error)
{
    *is_summed = NULL;
    for (size_t part = 0; part < stack->part_count; part++) {
        const af_gene_map *map = stack->parts[part].genes;
        for (size_t i = 0; map && i < map->summed.size / sizeof(int32_t); i++) {
            if (!*is_summed)
                AF_TRY(AF_NEW(*is_summed, stack->about.shape[1], error));
            (*is_summed)[map->targets[((const int32_t *)map->summed.data)[i]]] = true;
        }
    }
    return ANNFEED_OK;
}

static bool is_kept(const af_value_sum *summing, int64_t row)
{
    return (uint64_t)row < (uint64_t)summing->part.matrix->about.shape[0] &&
           af_is_kept(summing->kept, summing->first_stored + row);
}

static annfeed_status add_dense(const af_value_sum *summing, af_thread_tools *tools, block *rows,
                                annfeed_error *error)
{
    const af_array *array = summing->part.matrix->values;
    int64_t width = array->row_items;
    AF_TRY(af_buffer_resize_items(&tools->buffers[0], rows->count * width, sizeof(double), error));
    double *values = (double *)tools->buffers[0].data;
    for (int64_t i = 0; i < rows->count; i++)
        rows->targets[i] = values + i * width;
    AF_TRY(af_scatter_rows(&tools->reader, array, rows->lines, rows->targets, rows->count,
                           (af_output){.dtype = ANNFEED_FLOAT64}, error));
    for (int64_t i = 0; i < rows->count; i++) {
        uint64_t sum = 0;
        for (int64_t column = 0; column < width; column++)
            sum += term(summing, column, values[i * width + column]);
        if (rows->sums[i] >= 0)
            summing->sums[rows->sums[i]] += sum;
    }
    return ANNFEED_OK;
}

static annfeed_status add_sparse(const af_value_sum *summing, af_thread_tools *tools, block *lines,
                                 annfeed_error *error)
{
    const af_matrix *matrix = summing->part.matrix;
    af_reader *reader = &tools->reader;
    AF_TRY(af_sparse_measure(reader, matrix, lines->lines, lines->count, lines->slots, error));
    AF_TRY(af_buffer_resize_items(&tools->buffers[0], BLOCK_ITEMS, sizeof(double), error));
    AF_TRY(af_buffer_resize_items(&tools->buffers[1], BLOCK_ITEMS, sizeof(int64_t), error));
    double *values = (double *)tools->buffers[0].data;
    int64_t *indices = (int64_t *)tools->buffers[1].data;
    const af_row_slot *last = &lines->slots[lines->count - 1];
    bool by_column = matrix->about.layout == ANNFEED_CSC;
    int64_t first = 0; /* the items at hand */
    int64_t end = 0;
    for (int64_t i = 0; i < lines->count; i++) {
        const af_row_slot *slot = &lines->slots[i];
        uint64_t sum = 0;
        for (int64_t item = slot->start; item < slot->start + slot->length; item++) {
            if (item < first || item >= end) {
                first = item;
                end = af_min(first + BLOCK_ITEMS, af_max(last->start + last->length, item + 1));
                AF_TRY(af_read_items(reader, matrix->values, first, end - first, ANNFEED_FLOAT64,
                                     values, error));
                AF_TRY(af_read_items(reader, matrix->indices, first, end - first, ANNFEED_INT64,
                                     indices, error));
            }
            int64_t index = af_place_of_index(matrix, indices[item - first]);
            uint64_t added =
                term(summing, by_column ? lines->lines[i] : index, values[item - first]);
            if (by_column && !is_kept(summing, index))
                continue;
            if (by_column && summing->by_row)
                summing->sums[index] += added;
            else
                sum += added;
        }
        if (lines->sums[i] >= 0)
            summing->sums[lines->sums[i]] += sum;
    }
    return ANNFEED_OK;
}

/* The number of the sum that it goes to, or -1. */
static int64_t sum_of_line(const af_value_sum *summing, int64_t line, const annfeed_values *labels,
                           int64_t index)
{
    if (summing->part.matrix->about.layout == ANNFEED_CSC)
        return summing->by_row ? -1 : 0;
    if (!is_kept(summing, line))
        return -1;
    int32_t label =
        summing->column ? af_dictionary_find(summing->labels, af_item(labels, index)) : 0;
    if (!summing->by_row)
        return label;
    return !summing->column || label == summing->only ? line : -1;
}

annfeed_status af_sum_matrix(const af_value_sum *summing, const af_parallel *parallel,
                             af_thread_tools *tools, annfeed_error *error)
{
    const annfeed_matrix *about = &summing->part.matrix->about;
    bool is_dense = about->layout == ANNFEED_DENSE;
    int64_t step = is_dense ? BLOCK_ITEMS / af_max(af_row_items(about), 1) : BLOCK_LINES;
    step = af_max(af_min(step, BLOCK_LINES), 1);
    block *lines;
    AF_TRY(AF_NEW(lines, 1, error));
    annfeed_status status = ANNFEED_OK;
    for (int64_t first = 0; first < af_line_count(about); first += step) {
        lines->count = af_min(step, af_line_count(about) - first);
        af_count_from(first, lines->count, lines->lines);
        AF_CHECK(af_parallel_check(parallel, error));
        if (summing->column)
            AF_CHECK(af_column_read_as(&tools->reader, summing->column, lines->lines, lines->count,
                                       ANNFEED_STRING, &lines->labels, error));
        annfeed_values labels = af_nullable_view(&lines->labels);
        for (int64_t i = 0; i < lines->count; i++)
            lines->sums[i] = sum_of_line(summing, lines->lines[i], &labels, i);
        AF_CHECK(is_dense ? add_dense(summing, tools, lines, error)
                          : add_sparse(summing, tools, lines, error));
    }
done:
    af_nullable_free(&lines->labels);
    free(lines);
    return status;
}
