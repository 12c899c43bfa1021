/* Binomial thinning. The commonest counts find their part of the table in a register. */
#include "kernel/thinning/binomial.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

enum {
    LANES = AF_THINNING_LANES,
    GROUP = 64,  /* values, with a bit each in a word */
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
    bits = _mm256_add_epi32(bits, all((uint32_t)(key >> 32)));
    bits = _mm256_mullo_epi32(bits ^ _mm256_srli_epi32(bits, 15), all(AF_COLUMN_FACTOR_2));
    return _mm256_srli_epi32(bits, 1);
}

AF_AVX2 static inline __m256i load(const void *lanes)
{
    return _mm256_loadu_si256(lanes);
}

AF_AVX2 static inline unsigned count_above(const uint32_t *lanes, __m256i draw)
{
    __m256 above = _mm256_castsi256_ps(_mm256_cmpgt_epi32(load(lanes), draw));
    return (unsigned)__builtin_popcount((unsigned)_mm256_movemask_ps(above));
}

/* Writes the draws of the first `count` values, thins the counts below LANES and sets a bit for
 * each of those. */
AF_AVX2 static void thin_smallest(const af_thinning_block *block, size_t count, uint32_t *all_draws,
                                  uint8_t *done)
{
    __m256i more_than[LANES - 1];
    for (size_t k = 0; k < LANES - 1; k++)
        more_than[k] = load(block->binomial->corner[k]);
    const int32_t *columns = block->columns;
    float *values = block->values;
    uint64_t key = block->key;
    for (size_t at = 0; at < count; at += LANES) {
        __builtin_prefetch(values + at + AHEAD);
        __builtin_prefetch(columns + at + AHEAD);
        __m256 given = _mm256_loadu_ps(values + at);
        __m256i counts = _mm256_cvttps_epi32(given) & all(LANES - 1);
        __m256 is_small = _mm256_cmp_ps(_mm256_cvtepi32_ps(counts), given, _CMP_EQ_OQ);
        __m256i draws = column_draws(key, load(columns + at)), staying = _mm256_setzero_si256();
#pragma GCC unroll 8
        for (size_t k = 0; k < LANES - 1; k++) {
            __m256i limits = _mm256_permutevar8x32_epi32(more_than[k], counts);
            staying = _mm256_sub_epi32(staying, _mm256_cmpgt_epi32(limits, draws));
        }
        _mm256_storeu_ps(values + at,
                         _mm256_blendv_ps(given, _mm256_cvtepi32_ps(staying), is_small));
        _mm256_storeu_si256((void *)(all_draws + at), draws);
        done[at / LANES] = (uint8_t)_mm256_movemask_ps(is_small);
    }
}

/* af_look_up_binomial, in two steps. */
AF_AVX2 static inline int look_up(const af_binomial *binomial, uint32_t count, __m256i draw)
{
    size_t passed = (size_t)LANES * count_above(binomial->eighths[count], draw);
    return (int)(passed + count_above(binomial->more_than[count] + passed, draw));
}

AF_AVX2 size_t af_thin_avx2(af_thinning_block *block)
{
    size_t end = block->count, whole = end - end % LANES, left = 0;
    uint32_t draws[AF_THINNING_BLOCK];
    uint8_t done[(AF_THINNING_BLOCK + GROUP) / LANES + 1];
    thin_smallest(block, whole, draws, done);
    for (size_t at = whole; at < end; at++)
        draws[at] = af_column_draw(block->key, (uint32_t)block->columns[at]);
    memset(done + whole / LANES, UINT8_MAX, GROUP / LANES + 1);
    done[whole / LANES] = (uint8_t)(UINT8_MAX << end % LANES);
    const af_binomial *binomial = block->binomial;
    float *values = block->values;
    for (size_t first = 0; first < end; first += GROUP) {
        for (uint64_t rest = ~af_load64(done + first / LANES); rest; rest &= rest - 1) {
            size_t at = first + (size_t)__builtin_ctzll(rest);
            uint32_t count;
            if (af_is_tabled(values[at], &count))
                values[at] = (float)look_up(binomial, count, all(draws[at]));
            else
                block->others[left++] = (uint16_t)at;
        }
    }
    return left;
}

#endif
