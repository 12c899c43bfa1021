/* Ranks long rows, where vectors can compare into masks and count bits. */
#include "kernel/tokens/loops.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

#define AVX512 __attribute__((target("avx512f,avx512bw,avx512vpopcntdq,bmi2,popcnt")))

enum {
    LANES = sizeof(__m512i) / sizeof(uint32_t)
};

AVX512 static inline uint64_t equal_bits(const uint32_t *numbers, uint32_t value)
{
    __mmask16 same[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        same[i] = _mm512_cmpeq_epi32_mask(_mm512_loadu_si512(numbers + i * LANES),
                                          _mm512_set1_epi32((int32_t)value));
    return _mm512_kunpackd(_mm512_kunpackw(same[3], same[2]), _mm512_kunpackw(same[1], same[0]));
}

AVX512 static inline void count_bits_before(const uint64_t *words, size_t count, size_t reached,
                                            uint32_t *before)
{
    __m512i zeros = _mm512_setzero_si512(), start = _mm512_set1_epi32((int32_t)reached);
    __m512i lows = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    for (size_t at = 0; at < count; at += LANES) {
        __m512i own = _mm512_permutex2var_epi32(
            _mm512_popcnt_epi64(_mm512_loadu_si512(words + at)), lows,
            _mm512_popcnt_epi64(_mm512_loadu_si512(words + at + LANES / 2)));
        __m512i sums = _mm512_add_epi32(own, _mm512_alignr_epi32(own, zeros, LANES - 1));
        sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zeros, LANES - 2));
        sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zeros, LANES - 4));
        sums = _mm512_add_epi32(sums, _mm512_alignr_epi32(sums, zeros, LANES - 8));
        _mm512_storeu_si512(before + at, _mm512_add_epi32(start, _mm512_sub_epi32(sums, own)));
        start =
            _mm512_add_epi32(start, _mm512_permutexvar_epi32(_mm512_set1_epi32(LANES - 1), sums));
    }
}

AVX512 size_t af_rank_counts_avx512(const af_rank_table *table, af_ranking *row)
{
    return af_rank_counts(*table, row, equal_bits, count_bits_before);
}

#endif
