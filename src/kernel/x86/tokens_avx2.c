/* The steps that make tokens. */
#include "kernel/tokens/loops.h"
#include "kernel/tokens/sort.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

#define AVX2_BMI2 __attribute__((target("avx2,bmi2")))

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

AVX2_BMI2 static void sort_level(const af_sorting *sorting, uint32_t *items, size_t count,
                                 size_t level)
{
    af_sort_level(sorting, items, count, level, sort_level);
}

AF_AVX2 void af_sort_items_avx2(const af_sort_by *by, size_t count, uint32_t *order,
                                uint32_t *spare)
{
    af_sort_items(by, count, order, spare, sort_level);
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
