/* Binomial thinning of long rows, where a register holds all the table that small counts need. */
#include "kernel/thinning/binomial.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

#define AVX512 __attribute__((target("avx512f,bmi2,popcnt")))

enum {
    LANES = sizeof(__m512i) / sizeof(uint32_t),
    SMALL = AF_THINNING_LANES,
    AHEAD = 1024, /* values that are prefetched */
};

/* The values that are not small counts. */
typedef struct {
    size_t count;
    uint32_t places[AF_THINNING_BLOCK + LANES];
    uint32_t draws[AF_THINNING_BLOCK + LANES];
} rest_list;

AVX512 static inline __m512i all(uint32_t bits)
{
    return _mm512_set1_epi32((int32_t)bits);
}

/* af_column_draw. */
AVX512 static inline __m512i column_draws(uint64_t key, __m512i columns)
{
    __m512i bits = _mm512_mullo_epi32(columns ^ all((uint32_t)key), all(AF_COLUMN_FACTOR_1));
    bits = _mm512_add_epi32(bits, all((uint32_t)(key >> 32)));
    bits = _mm512_mullo_epi32(bits ^ _mm512_srli_epi32(bits, 15), all(AF_COLUMN_FACTOR_2));
    return (_mm512_srli_epi32(bits, 1) & all(UINT32_MAX << AF_SHARED_DRAW_BITS)) |
           all(af_shared_draw(key));
}

/* Two columns of the table's corner, one after the other. */
AVX512 static inline __m512i two_columns(const af_binomial *binomial, int first, int second)
{
    __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7);
    __m512i columns = _mm512_mask_set1_epi32(all((uint32_t)first), 0xff00, second);
    return _mm512_i32gather_epi32(
        _mm512_add_epi32(_mm512_mullo_epi32(lanes, all(AF_TABLED_COUNTS)), columns),
        binomial->more_than, sizeof(uint32_t));
}

/* A search in three steps, each of which settles one bit of the result. */
AVX512 static void thin_smallest(const af_thinning_block *block, rest_list *rest)
{
    __m512i fours = two_columns(block->binomial, 3, 3), twos = two_columns(block->binomial, 1, 5);
    __m512i ones[] = {two_columns(block->binomial, 0, 4), two_columns(block->binomial, 2, 6)};
    __m512i places = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const int32_t *columns = block->columns;
    float *values = block->values;
    uint64_t key = block->key;
    size_t listed = 0;
    for (size_t at = 0, end = block->count; at < end; at += LANES) {
        __builtin_prefetch(values + at + AHEAD, 0, 2);
        __builtin_prefetch(columns + at + AHEAD, 0, 2);
        __mmask16 exists = (__mmask16)_bzhi_u32(UINT16_MAX, (unsigned)af_min_size(end - at, LANES));
        __m512 given = _mm512_maskz_loadu_ps(exists, values + at);
        __m512i draws = column_draws(key, _mm512_maskz_loadu_epi32(exists, columns + at));
        __m512i entry = _mm512_cvttps_epi32(given) & all(SMALL - 1);
        __mmask16 is_small = _mm512_cmp_ps_mask(_mm512_cvtepi32_ps(entry), given, _CMP_EQ_OQ);
        __mmask16 four = _mm512_cmpgt_epi32_mask(_mm512_permutexvar_epi32(entry, fours), draws);
        entry = _mm512_mask_add_epi32(entry, four, entry, all(SMALL));
        __mmask16 two = _mm512_cmpgt_epi32_mask(_mm512_permutexvar_epi32(entry, twos), draws);
        entry = _mm512_mask_add_epi32(entry, two, entry, all(2 * SMALL));
        __mmask16 one =
            _mm512_cmpgt_epi32_mask(_mm512_permutex2var_epi32(ones[0], entry, ones[1]), draws);
        __m512 staying = _mm512_maskz_mov_ps(four, _mm512_set1_ps(4));
        staying = _mm512_mask_add_ps(staying, two, staying, _mm512_set1_ps(2));
        staying = _mm512_mask_add_ps(staying, one, staying, _mm512_set1_ps(1));
        _mm512_mask_storeu_ps(values + at, is_small & exists, staying);
        __mmask16 is_other = (__mmask16)~is_small;
        _mm512_storeu_si512(rest->places + listed,
                            _mm512_mask_compress_epi32(places, is_other, places));
        _mm512_storeu_si512(rest->draws + listed,
                            _mm512_mask_compress_epi32(draws, is_other, draws));
        listed += (size_t)__builtin_popcount(is_other);
        places = _mm512_add_epi32(places, all(LANES));
    }
    rest->count = listed;
}

AVX512 static inline uint32_t look_up(const af_binomial *binomial, uint32_t count, uint32_t draw)
{
    const uint32_t *row = binomial->more_than[count];
    return (
        uint32_t)(__builtin_popcount(_mm512_cmpgt_epi32_mask(_mm512_loadu_si512(row), all(draw))) +
                  __builtin_popcount(
                      _mm512_cmpgt_epi32_mask(_mm512_loadu_si512(row + LANES), all(draw))));
}

AVX512 size_t af_thin_avx512(af_thinning_block *block)
{
    rest_list rest;
    thin_smallest(block, &rest);
    size_t left = 0;
    for (size_t i = 0; i < rest.count; i++)
        left += !af_thin_value(block, rest.places[i], rest.draws[i], left, look_up);
    return left;
}

#endif
