#include "kernel/tokens/loops.h"
#include "kernel/tokens/sort.h"

void af_take_expressed_portable(const af_sparse_row *row, const int32_t *id_of, af_expressed *genes)
{
    af_take_expressed(row, id_of, genes);
}

bool af_round_amounts_portable(const double *amounts, size_t count, float *values)
{
    return af_round_amounts(amounts, count, values);
}

void af_falling_keys_portable(const af_expressed *genes, const double *divisors, uint32_t *high,
                              uint32_t *low)
{
    af_falling_keys(genes, divisors, high, low);
}

uint32_t af_to_whole_portable(const double *amounts, size_t count, uint32_t limit, uint32_t *whole)
{
    return af_to_whole(amounts, count, limit, whole);
}

static void sort_level(const af_sorting *sorting, uint32_t *items, size_t count, size_t level)
{
    af_sort_level(sorting, items, count, level, sort_level);
}

void af_sort_items_portable(const af_sort_by *by, size_t count, uint32_t *order, uint32_t *spare)
{
    af_sort_items(by, count, order, spare, sort_level);
}

void af_stream_pattern_portable(uint8_t *target, size_t lines, uint64_t pattern)
{
    af_fill_items(target, (int64_t)(lines * AF_LINE_BYTES / sizeof pattern), &pattern,
                  sizeof pattern);
}
