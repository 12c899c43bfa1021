#include "kernel/tokens/loops.h"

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

void af_mixed_numbers_portable(uint64_t key, size_t count, uint32_t *numbers)
{
    af_mixed_numbers(key, count, numbers);
}

AF_SPECIALISED uint64_t equal_bits(const uint32_t *numbers, uint32_t value)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < 64; i++)
        bits |= (uint64_t)(af_load32(numbers + i) == value) << i;
    return bits;
}

size_t af_rank_counts_portable(const af_rank_table *table, af_ranking *row)
{
    return af_rank_counts(*table, row, equal_bits, af_count_bits_before);
}

void af_stream_pattern_portable(uint8_t *target, size_t lines, uint64_t pattern)
{
    af_fill_items(target, (int64_t)(lines * AF_LINE_BYTES / sizeof pattern), &pattern,
                  sizeof pattern);
}
