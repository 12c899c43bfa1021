/* Binomial thinning. The commonest counts find their part of the table in a register. */
#include "kernel/thinning/binomial.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

enum {
    LANES = 8,
    AHEAD = 512, /* values that are prefetched */
};

AF_AVX2 void af_tabulate_binomial_avx2(af_binomial *binomial, double chance)
{
    af_tabulate_binomial(binomial, chance);
}

AF_AVX2 static inline __m256i all(uint32_t bits)
{
    return _mm256_set1_epi32((int32_t)bits);
}

/* af_column_draw. */
AF_AVX2 static inline __m256i column_draws(uint64_t key, __m256i columns)
{
    __m256i bits = _mm256_mullo_epi32(columns ^ all((uint32_t)key), all(AF_COLUMN_FACTOR_1));
    bits = _mm256_add_epi32(bits ^ _mm256_srli_epi32(bits, 16), all((uint32_t)(key >> 32)));
    bits = _mm256_mullo_epi32(bits, all(AF_COLUMN_FACTOR_2));
    return _mm256_mullo_epi32(bits ^ _mm256_srli_epi32(bits, 15), all(AF_COLUMN_FACTOR_3));
}

/* Thins the counts below LANES among the first `count` values, and lists the other places. */
AF_AVX2 static size_t thin_smallest(af_thinning_block *block, size_t count)
{
    const __m256i top = all(1U << 31); /* makes a signed comparison an unsigned one */
    const uint32_t(*table)[AF_TABLED_COUNTS] = block->binomial->more_than;
    __m256i more_than[LANES - 1];
    for (size_t k = 0; k < LANES - 1; k++) {
        uint32_t lanes[LANES];
        for (size_t n = 0; n < LANES; n++)
            lanes[n] = table[n][k];
        more_than[k] = _mm256_loadu_si256((const void *)lanes) ^ top;
    }
    const int32_t *columns = block->columns;
    float *values = block->values;
    uint64_t key = block->key;
    uint16_t *listed = block->others;
    for (size_t at = 0; at < count; at += LANES) {
        __builtin_prefetch((const void *)((uintptr_t)(values + at) + AHEAD * sizeof *values));
        __builtin_prefetch((const void *)((uintptr_t)(columns + at) + AHEAD * sizeof *columns));
        __m256 given = _mm256_loadu_ps(values + at);
        __m256i counts = _mm256_cvttps_epi32(given) & all(LANES - 1);
        __m256 is_small = _mm256_cmp_ps(_mm256_cvtepi32_ps(counts), given, _CMP_EQ_OQ);
        __m256i draws = column_draws(key, _mm256_loadu_si256((const void *)(columns + at))) ^ top;
        __m256i staying = _mm256_setzero_si256();
#pragma GCC unroll 8
        for (size_t k = 0; k < LANES - 1; k++)
            staying = _mm256_sub_epi32(
                staying,
                _mm256_cmpgt_epi32(_mm256_permutevar8x32_epi32(more_than[k], counts), draws));
        _mm256_storeu_ps(values + at,
                         _mm256_blendv_ps(given, _mm256_cvtepi32_ps(staying), is_small));
        unsigned done = (unsigned)_mm256_movemask_ps(is_small);
        __m128i lanes = _mm_cvtepu8_epi16(_mm_loadl_epi64((const void *)af_lanes_that_stay[done]));
        _mm_storeu_si128((void *)listed, _mm_add_epi16(lanes, _mm_set1_epi16((int16_t)at)));
        listed += LANES - __builtin_popcount(done);
    }
    return (size_t)(listed - block->others);
}

AF_AVX2 size_t af_thin_avx2(af_thinning_block *block)
{
    size_t whole = block->count - block->count % LANES;
    size_t listed = thin_smallest(block, whole), left = 0;
    for (size_t at = whole; at < block->count; at++)
        block->others[listed++] = (uint16_t)at;
    for (size_t i = 0; i < listed; i++) {
        if (!af_thin_tabled(block, block->others[i]))
            block->others[left++] = block->others[i];
    }
    return left;
}

#endif
