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
    uint32_t places[AF_THINNING_BLOCK + LANES]; /* with the count above, or 0 if there is none */
    uint32_t draws[AF_THINNING_BLOCK + LANES];
} rest_list;

AVX512 static inline __m512i all(uint32_t bits)
{
    return _mm512_set1_epi32((int32_t)bits);
}

AVX512 static inline __m512i load(const void *lanes)
{
    return _mm512_loadu_si512(lanes);
}

AVX512 static inline __m512i lane_numbers(void)
{
    return _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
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

/* A search in three steps, each of which settles one bit of the result. */
AVX512 static void thin_smallest(const af_thinning_block *block, rest_list *rest)
{
    const uint32_t(*corner)[SMALL] = block->binomial->corner;
    __m512i fours = load(corner[af_corner_row(3)]), twos = load(corner[af_corner_row(1)]);
    __m512i ones[] = {load(corner[af_corner_row(0)]), load(corner[af_corner_row(2)])};
    __m512i places = lane_numbers();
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
        __m512i entry = _mm512_cvttps_epi32(given) & all(AF_COUNTS_IN_PIECES - 1);
        __mmask16 is_count = _mm512_cmp_ps_mask(_mm512_cvtepi32_ps(entry), given, _CMP_EQ_OQ);
        __mmask16 is_small = _mm512_mask_cmplt_epi32_mask(is_count, entry, all(SMALL));
        __m512i listing =
            _mm512_mask_or_epi32(places, is_count, places, _mm512_slli_epi32(entry, 16));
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
                            _mm512_mask_compress_epi32(listing, is_other, listing));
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

/* How many stay of so many pieces, sixteen of which search the table's last row at a time. */
AVX512 static inline uint32_t thin_pieces(const af_binomial *binomial, uint32_t pieces,
                                          uint64_t key)
{
    __m512i low = load(binomial->more_than[AF_PIECE]),
            high = load(binomial->more_than[AF_PIECE] + LANES), total = all(0);
    for (uint32_t first = 0; first < pieces; first += LANES) {
        __m512i numbers = _mm512_add_epi32(lane_numbers(), all(first));
        __m512i draws = column_draws(key, numbers), staying = all(0);
#pragma GCC unroll 5
        for (uint32_t step = AF_TABLED_COUNTS / 2; step > 0; step /= 2) {
            __m512i limits = _mm512_permutex2var_epi32(low, staying | all(step - 1), high);
            staying = _mm512_mask_or_epi32(staying, _mm512_cmpgt_epi32_mask(limits, draws), staying,
                                           all(step));
        }
        total = _mm512_mask_add_epi32(total, _mm512_cmplt_epi32_mask(numbers, all(pieces)), total,
                                      staying);
    }
    return (uint32_t)_mm512_reduce_add_epi32(total);
}

/* af_draw_in_pieces in two loops, so that no branch depends on a count. */
AVX512 size_t af_thin_avx512(af_thinning_block *block)
{
    rest_list rest;
    thin_smallest(block, &rest);
    const af_binomial *binomial = block->binomial;
    float *values = block->values;
    size_t left = 0, large = 0;
    for (size_t i = 0; i < rest.count; i++) {
        uint32_t at = (uint16_t)rest.places[i], count = rest.places[i] >> 16;
        if (count == 0) {
            block->others[left++] = (uint16_t)at;
            continue;
        }
        uint32_t pieces = (count - 1) / AF_PIECE;
        values[at] = (float)(int32_t)look_up(binomial, count - pieces * AF_PIECE, rest.draws[i]);
        rest.places[large] = pieces << 16 | at;
        large += pieces > 0;
    }
    for (size_t i = 0; i < large; i++) {
        uint32_t at = (uint16_t)rest.places[i];
        values[at] += (float)(int32_t)thin_pieces(
            binomial, rest.places[i] >> 16, af_random(block->key, (uint32_t)block->columns[at]));
    }
    return left;
}

#endif
