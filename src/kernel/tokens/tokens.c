#include "kernel/tokens/loops.h"
#include "kernel/tokens/ranking.h"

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

/* Most neighbours have the same value, and would wait for each other in one table. */
void af_count_values_portable(const uint32_t *numbers, size_t count, uint32_t highest,
                              uint32_t *const tables[AF_COUNTING_TABLES])
{
    for (size_t table = 0; table < AF_COUNTING_TABLES; table++)
        memset(tables[table], 0, (highest + 1) * sizeof **tables);
    size_t at = 0;
    for (uint32_t some[8]; at + AF_COUNT(some) <= count; at += AF_COUNT(some)) {
        memcpy(some, numbers + at, sizeof some);
        for (size_t i = 0; i < AF_COUNT(some); i++)
            tables[i % AF_COUNTING_TABLES][some[i]]++;
    }
    for (; at < count; at++)
        tables[0][numbers[at]]++;
    for (size_t table = 1; table < AF_COUNTING_TABLES; table++) {
        for (size_t value = 1; value <= highest; value++)
            tables[0][value] += tables[table][value];
    }
}

void af_draw_bins_portable(const uint32_t *ranges, uint32_t *codes, const uint32_t *numbers,
                           size_t count, float *bins)
{
    af_look_up(ranges, codes, count);
    af_draw_from_ranges(codes, numbers, count, bins);
}

void af_mixed_numbers_portable(uint64_t key, size_t count, uint32_t *numbers)
{
    af_mixed_numbers(key, count, numbers);
}

AF_SPECIALISED size_t list_equal(const uint32_t *numbers, size_t count, uint32_t value,
                                 uint32_t *list)
{
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        list[listed] = (uint32_t)i;
        listed += numbers[i] == value;
    }
    return listed;
}

size_t af_rank_counts_portable(const af_rank_table *table, af_ranking *row)
{
    return af_rank_counts(*table, row, list_equal, af_sort_by_marks);
}

void af_stream_pattern_portable(uint8_t *target, size_t lines, uint64_t pattern)
{
    af_fill_items(target, (int64_t)(lines * AF_LINE_BYTES / sizeof pattern), &pattern,
                  sizeof pattern);
}
