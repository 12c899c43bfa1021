/* The steps that make tokens. */
#include "kernel/tokens/loops.h"
#include "kernel/tokens/ranking.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

AF_AVX2 void af_take_expressed_avx2(const af_sparse_row *row, const int32_t *id_of,
                                    af_expressed *genes)
{
    af_take_expressed(row, id_of, genes);
}

AF_AVX2 bool af_round_amounts_avx2(const double *amounts, size_t count, float *values)
{
    return af_round_amounts(amounts, count, values);
}

AF_AVX2 void af_falling_keys_avx2(const af_expressed *genes, const double *divisors, uint32_t *high,
                                  uint32_t *low)
{
    af_falling_keys(genes, divisors, high, low);
}

AF_AVX2 uint32_t af_to_whole_avx2(const double *amounts, size_t count, uint32_t limit,
                                  uint32_t *whole)
{
    return af_to_whole(amounts, count, limit, whole);
}

AF_AVX2 void af_draw_bins_avx2(const uint32_t *ranges, uint32_t *codes, const uint32_t *numbers,
                               size_t count, float *bins)
{
    af_look_up(ranges, codes, count);
    af_draw_from_ranges(codes, numbers, count, bins);
}

AF_AVX2 void af_mixed_numbers_avx2(uint64_t key, size_t count, uint32_t *numbers)
{
    af_mixed_numbers(key, count, numbers);
}

AF_AVX2 static inline uint64_t equal_bits(const uint32_t *numbers, uint32_t value)
{
    uint64_t bits = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < 64; i += 8) {
        __m256i same = _mm256_cmpeq_epi32(_mm256_loadu_si256((const void *)(numbers + i)),
                                          _mm256_set1_epi32((int32_t)value));
        bits |= (uint64_t)_mm256_movemask_ps(_mm256_castsi256_ps(same)) << i;
    }
    return bits;
}

AF_AVX2 static inline size_t list_equal(const uint32_t *numbers, size_t count, uint32_t value,
                                        uint32_t *list)
{
    size_t listed = 0;
    for (size_t first = 0; first < count; first += 64) {
        uint64_t exists = count - first < 64 ? (UINT64_C(1) << (count - first)) - 1 : UINT64_MAX;
        for (uint64_t rest = equal_bits(numbers + first, value) & exists; rest; rest &= rest - 1)
            list[listed++] = (uint32_t)first + (uint32_t)__builtin_ctzll(rest);
    }
    return listed;
}

__attribute__((target("avx2,f16c,bmi2"))) size_t af_rank_counts_avx2(const af_rank_table *table,
                                                                     af_ranking *row)
{
    return af_rank_counts(*table, row, list_equal, af_sort_by_marks);
}

AF_AVX2 void af_stream_pattern_avx2(uint8_t *target, size_t lines, uint64_t pattern)
{
    __m256i half = _mm256_set1_epi64x((int64_t)pattern);
    for (size_t i = 0; i < lines; i++, target += AF_LINE_BYTES) {
        _mm256_stream_si256((void *)target, half);
        _mm256_stream_si256((void *)(target + sizeof half), half);
    }
}

#endif
