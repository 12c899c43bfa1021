/* Binomial thinning. The commonest counts find their part of the table in a register. */
#include "kernel/thinning/binomial.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

enum {
    LANES = AF_THINNING_LANES,
    STEP = 2 * LANES,
    ROW_VECTORS = AF_TABLED_COUNTS / LANES,
    GROUP = 64, /* values, with a bit each in a word */
    LISTED_AT_ONCE = 4,
    AHEAD = 1536, /* values that are prefetched */
};

AF_AVX2 static inline __m256i all(uint32_t bits)
{
    return _mm256_set1_epi32((int32_t)bits);
}

AF_AVX2 static inline __m256i load(const void *lanes)
{
    return _mm256_loadu_si256(lanes);
}

/* Writes the rows that need so many vectors. `row` is the one before them, and stays in registers.
 */
AF_AVX2 AF_SPECIALISED void tabulate_rows(size_t vectors, af_binomial *binomial, __m256i factor,
                                          __m256i *row)
{
    for (size_t n = (vectors - 1) * LANES + 1; n <= af_min_size(vectors * LANES, AF_PIECE); n++) {
        __m256i carried = all(INT32_MAX);
#pragma GCC unroll 4
        for (size_t i = 0; i < vectors; i++) {
            __m256i turned =
                _mm256_permutevar8x32_epi32(row[i], _mm256_setr_epi32(7, 0, 1, 2, 3, 4, 5, 6));
            __m256i just_k = _mm256_sub_epi32(_mm256_blend_epi32(turned, carried, 1), row[i]);
            __m256i even = _mm256_srli_epi64(_mm256_mul_epu32(just_k, factor), 32);
            __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64(just_k, 32), factor);
            row[i] = _mm256_add_epi32(row[i], _mm256_blend_epi32(even, odd, 0xaa));
            _mm256_storeu_si256((void *)(binomial->more_than[n] + i * LANES), row[i]);
            carried = turned;
        }
    }
}

AF_AVX2 void af_tabulate_binomial_avx2(af_binomial *binomial, double chance)
{
    __m256i factor = all(af_chance_factor(chance)), row[ROW_VECTORS] = {0};
    binomial->chance = chance;
#pragma GCC unroll 4
    for (size_t vectors = 1; vectors <= ROW_VECTORS; vectors++)
        tabulate_rows(vectors, binomial, factor, row);
    af_fill_corner(binomial);
}

/* A column's own bits of af_column_draw. */
AF_AVX2 static inline __m256i own_draws(uint64_t key, __m256i columns)
{
    __m256i bits = _mm256_mullo_epi32(columns ^ all((uint32_t)key), all(AF_COLUMN_FACTOR_1));
    bits = _mm256_add_epi32(bits, all((uint32_t)(key >> 32)));
    bits = _mm256_mullo_epi32(bits ^ _mm256_srli_epi32(bits, 15), all(AF_COLUMN_FACTOR_2));
    return _mm256_srli_epi32(bits, AF_SHARED_DRAW_BITS + 1);
}

/* For each count below LANES, the highest own draw with which more than k stay; in both halves. */
AF_AVX2 static inline __m256i highest_draws(const af_thinning_block *block, size_t k)
{
    __m256i limits = load(block->binomial->corner[af_corner_row(k)]);
    limits = _mm256_srai_epi32(_mm256_sub_epi32(limits, all(af_shared_draw(block->key) + 1)),
                               AF_SHARED_DRAW_BITS);
    return _mm256_permute4x64_epi64(_mm256_packs_epi32(limits, limits), 0x88);
}

/* Thins the counts below LANES among STEP values, and returns a bit for each of those. */
AF_AVX2 AF_SPECIALISED unsigned thin_step(const __m256i *highest, uint64_t key,
                                          const int32_t *columns, const float *values,
                                          float *thinned)
{
    __m256 given[2] = {_mm256_loadu_ps(values), _mm256_loadu_ps(values + LANES)};
    __m256i counts[2] = {_mm256_cvttps_epi32(given[0]) & all(LANES - 1),
                         _mm256_cvttps_epi32(given[1]) & all(LANES - 1)};
    __m256i picks =
        _mm256_mullo_epi16(_mm256_packs_epi32(counts[0], counts[1]), _mm256_set1_epi16(0x0202)) |
        _mm256_set1_epi16(0x0100);
    __m256i draws =
        _mm256_packs_epi32(own_draws(key, load(columns)), own_draws(key, load(columns + LANES)));
    __m256i staying = _mm256_set1_epi16(LANES - 1);
#pragma GCC unroll 8
    for (size_t k = 0; k < LANES - 1; k++)
        staying = _mm256_add_epi16(
            staying, _mm256_cmpgt_epi16(draws, _mm256_shuffle_epi8(highest[k], picks)));
    __m256i wide[2] = {_mm256_unpacklo_epi16(staying, all(0)),
                       _mm256_unpackhi_epi16(staying, all(0))};
    unsigned done = 0;
#pragma GCC unroll 2
    for (size_t i = 0; i < 2; i++) {
        __m256 is_small = _mm256_cmp_ps(_mm256_cvtepi32_ps(counts[i]), given[i], _CMP_EQ_OQ);
        _mm256_storeu_ps(thinned + i * LANES,
                         _mm256_blendv_ps(given[i], _mm256_cvtepi32_ps(wide[i]), is_small));
        done |= (unsigned)_mm256_movemask_ps(is_small) << i * LANES;
    }
    return done;
}

/* The same for the block, and it sets the bits after its end. The last step overlaps the one before
 * it, and so is worked out first. */
AF_AVX2 static void thin_smallest(const af_thinning_block *block, uint8_t *done)
{
    __m256i highest[LANES - 1];
#pragma GCC unroll 8
    for (size_t k = 0; k < LANES - 1; k++)
        highest[k] = highest_draws(block, k);
    const int32_t *columns = block->columns;
    float *values = block->values, ending[STEP];
    uint64_t key = block->key;
    size_t last = block->count - STEP, at = 0;
    uint64_t last_done = thin_step(highest, key, columns + last, values + last, ending);
    for (; at < last; at += STEP) {
        __builtin_prefetch(values + at + AHEAD, 0, 2);
        uint16_t bits = (uint16_t)thin_step(highest, key, columns + at, values + at, values + at);
        memcpy(done + at / LANES, &bits, sizeof bits);
    }
    memcpy(values + last, ending, sizeof ending);
    last_done = ~((~last_done & UINT16_MAX) >> (at - last));
    memcpy(done + at / LANES, &last_done, sizeof last_done);
}

AF_AVX2 static inline uint32_t look_up(const af_binomial *binomial, uint32_t count, uint32_t draw)
{
    __m256i above[ROW_VECTORS];
#pragma GCC unroll 4
    for (size_t i = 0; i < ROW_VECTORS; i++)
        above[i] = _mm256_cmpgt_epi32(load(binomial->more_than[count] + i * LANES), all(draw));
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(above[0], above[1]),
                                       _mm256_packs_epi32(above[2], above[3]));
    return (uint32_t)__builtin_popcount((unsigned)_mm256_movemask_epi8(bytes));
}

/* Lists the places whose bit is clear. Some more are written, which spares most branches. */
AF_AVX2 static size_t list_rest(const uint8_t *done, size_t end, uint16_t *places)
{
    size_t count = 0;
    for (size_t first = 0; first < end; first += GROUP) {
        uint64_t rest = ~af_load64(done + first / LANES);
        uint16_t *next = places + count;
        count += (size_t)__builtin_popcountll(rest);
        do {
#pragma GCC unroll 4
            for (size_t i = 0; i < LISTED_AT_ONCE; i++, rest &= rest - 1)
                *next++ = (uint16_t)(first + (size_t)__builtin_ctzll(rest | UINT64_C(1) << 63));
        } while (rest);
    }
    return count;
}

AF_AVX2 size_t af_thin_avx2(af_thinning_block *block)
{
    size_t end = block->count, left = 0;
    if (end < STEP)
        return af_thin_portable(block);
    uint8_t done[(AF_THINNING_BLOCK + GROUP) / LANES];
    uint16_t rest[AF_THINNING_BLOCK + LISTED_AT_ONCE];
    thin_smallest(block, done);
    const int32_t *columns = block->columns;
    uint64_t key = block->key;
    for (size_t i = 0, listed = list_rest(done, end, rest); i < listed; i++) {
        __builtin_prefetch(columns + end + i * STEP, 0, 2); /* usually the next row's */
        left += !af_thin_value(block, rest[i], af_column_draw(key, (uint32_t)columns[rest[i]]),
                               left, look_up);
    }
    return left;
}

#endif
