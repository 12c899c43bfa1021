/* The steps that make tokens, where vectors can close up the lanes that a mask picks. */
#include "kernel/counts.h"
#include "kernel/tokens/loops.h"
#include "kernel/tokens/ranking.h"
#include "kernel/x86/avx512.h"

#ifdef __x86_64__

enum {
    BYTES = sizeof(__m512i),
    LANES = BYTES / sizeof(uint32_t),
    LOWEST_VALUES = 4,
};

AF_AVX512 bool af_to_counts_avx512(const void *values, annfeed_dtype dtype, size_t count,
                                   uint16_t *target)
{
    return af_to_counts_loop(values, dtype, count, target);
}

AF_AVX512 void af_take_expressed_avx512(const af_sparse_row *row, const int32_t *id_of,
                                        af_expressed *genes)
{
    af_take_expressed(row, id_of, genes);
}

AF_AVX512 uint32_t af_to_whole_avx512(const double *amounts, size_t count, uint32_t limit,
                                      uint32_t *whole)
{
    return af_to_whole(amounts, count, limit, whole);
}

/* The lowest values, which are the most, are counted in the lanes. The others are listed. */
AF_AVX512 void af_count_values_avx512(const uint32_t *numbers, size_t count, uint32_t highest,
                                      uint32_t *const tables[AF_COUNTING_TABLES])
{
    uint32_t *sizes = tables[0], *others = tables[1];
    __m512i found[LOWEST_VALUES] = {0};
    size_t listed = 0;
    for (size_t at = 0; at < count; at += LANES) {
        __m512i some = _mm512_maskz_loadu_epi32(af_lanes_before(count - at), numbers + at);
#pragma GCC unroll 4
        for (uint32_t i = 0; i < LOWEST_VALUES; i++)
            found[i] =
                _mm512_mask_add_epi32(found[i], _mm512_cmpeq_epi32_mask(some, af_all_lanes(i + 1)),
                                      found[i], af_all_lanes(1));
        __mmask16 is_other = _mm512_cmpgt_epu32_mask(some, af_all_lanes(LOWEST_VALUES));
        _mm512_storeu_si512(others + listed, _mm512_mask_compress_epi32(some, is_other, some));
        listed += (size_t)__builtin_popcount(is_other);
    }
    memset(sizes, 0, (highest + 1) * sizeof *sizes);
    for (size_t i = 0; i < LOWEST_VALUES; i++)
        sizes[i + 1] = (uint32_t)_mm512_reduce_add_epi32(found[i]);
    for (size_t i = 0; i < listed; i++)
        sizes[others[i]]++;
}

/* Two registers hold the ranges of nearly all codes. */
AF_AVX512 void af_draw_bins_avx512(const uint32_t *ranges, uint32_t *codes, const uint32_t *numbers,
                                   size_t count, float *bins)
{
    __m512i low = _mm512_loadu_si512(ranges), high = _mm512_loadu_si512(ranges + LANES);
    for (size_t at = 0; at < count; at += LANES) {
        __m512i some = _mm512_maskz_loadu_epi32(af_lanes_before(count - at), codes + at);
        __m512i found = _mm512_permutex2var_epi32(low, some, high);
        for (unsigned rest = _mm512_cmpge_epu32_mask(some, af_all_lanes(2 * LANES)); rest;
             rest &= rest - 1)
            found =
                _mm512_mask_set1_epi32(found, (__mmask16)(rest & -rest),
                                       (int32_t)ranges[codes[at + (size_t)__builtin_ctz(rest)]]);
        _mm512_storeu_si512(codes + at, found);
    }
    af_draw_from_ranges(codes, numbers, count, bins);
}

AF_AVX512 void af_mixed_numbers_avx512(uint64_t key, size_t count, uint32_t *numbers)
{
    af_mixed_numbers(key, count, numbers);
}

AF_AVX512 static inline size_t list_equal(const uint32_t *numbers, size_t count, uint32_t value,
                                          uint32_t *list)
{
    __m512i items = af_lane_numbers();
    size_t listed = 0;
    for (size_t at = 0; at < count; at += LANES) {
        __mmask16 same =
            _mm512_cmpeq_epi32_mask(_mm512_loadu_si512(numbers + at), af_all_lanes(value));
        _mm512_storeu_si512(list + listed, _mm512_mask_compress_epi32(items, same, items));
        listed += (size_t)__builtin_popcount(same);
        items = _mm512_add_epi32(items, af_all_lanes(LANES));
    }
    while (listed > 0 && list[listed - 1] >= count)
        listed--;
    return listed;
}

AF_AVX512 static inline __m512i list_bits(uint64_t bits)
{
    __m512i bytes = _mm512_add_epi32(
        _mm512_mullo_epi32(af_lane_numbers(), af_all_lanes(0x04040404)), af_all_lanes(0x03020100));
    return _mm512_mask_compress_epi8(bytes, bits, bytes);
}

/* Most bytes of the marks are zeros. Closes up the others in place, and lists where they were. */
AF_AVX512 static inline size_t close_up_bytes(uint8_t *marks, size_t size, uint16_t *origins)
{
    __m512i start = _mm512_setzero_si512();
    size_t kept = 0;
    for (size_t at = 0; at < size; at += BYTES) {
        __m512i bytes = _mm512_loadu_si512(marks + at);
        __mmask64 stays = _mm512_test_epi8_mask(bytes, bytes);
        __m512i origin = list_bits(stays);
        size_t count = (size_t)__builtin_popcountll(stays);
        _mm512_storeu_si512(marks + kept, _mm512_mask_compress_epi8(bytes, stays, bytes));
        _mm512_storeu_si512(origins + kept,
                            start | _mm512_cvtepu8_epi16(_mm512_castsi512_si256(origin)));
        if (count > BYTES / 2)
            _mm512_storeu_si512(origins + kept + BYTES / 2,
                                start | _mm512_cvtepu8_epi16(_mm512_extracti64x4_epi64(origin, 1)));
        kept += count;
        start = _mm512_add_epi16(start, _mm512_set1_epi16(BYTES));
    }
    return kept;
}

/* Reads the places off the marks, which is quicker than moving each to where it belongs. */
AF_AVX512 static inline void sort_places(af_ranking row, size_t words)
{
    uint8_t *marks = (uint8_t *)row.marks;
    uint16_t *origins = (uint16_t *)row.spare;
    size_t size = close_up_bytes(marks, words * sizeof *row.marks, origins), listed = 0;
    memset(marks + size, 0, sizeof *row.marks);
    for (size_t at = 0; at < size; at += sizeof *row.marks) {
        uint64_t word = af_load64(marks + at);
        __m512i bits = list_bits(word);
        __m512i starts = _mm512_slli_epi32(
            _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)(origins + at))), 3);
        size_t end = listed + (size_t)__builtin_popcountll(word);
        for (; listed < end; listed += LANES) {
            __m512i some = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(bits));
            _mm512_storeu_si512(row.sorted + listed,
                                _mm512_permutexvar_epi32(_mm512_srli_epi32(some, 3), starts) |
                                    (some & af_all_lanes(7)));
            bits = _mm512_alignr_epi32(bits, bits, LANES / sizeof(uint32_t));
        }
        listed = end;
    }
}

AF_AVX512 size_t af_rank_counts_avx512(const af_rank_table *table, af_ranking *row)
{
    return af_rank_counts(*table, row, list_equal, sort_places);
}

#endif
