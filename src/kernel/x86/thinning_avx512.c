/* Binomial thinning, where a register holds all the table that small counts need. */
#include "kernel/thinning/binomial.h"
#include "kernel/x86/avx512.h"

#ifdef __x86_64__

enum {
    LANES = sizeof(__m512i) / sizeof(uint32_t),
    STEP = 2 * LANES, /* values, whose draws and counts take two bytes each */
    SMALL = AF_THINNING_LANES,
    AHEAD = 512, /* values that are prefetched */
};

/* The counts that are not small. */
typedef struct {
    size_t length;
    uint16_t places[AF_THINNING_BLOCK + STEP];
    uint16_t counts[AF_THINNING_BLOCK + STEP];
    uint16_t own_draws[AF_THINNING_BLOCK + STEP];
} rest_list;

/* For each small count, the highest own draw with which more than k stay, for each k that a step of
 * the search may try. */
typedef struct {
    __m512i fours;
    __m512i twos;
    __m512i ones;
} search_tables;

AF_AVX512 static inline __m512i load(const void *lanes)
{
    return _mm512_loadu_si512(lanes);
}

AF_AVX512 static inline __m512i half_lane_numbers(void)
{
    return _mm512_add_epi32(_mm512_mullo_epi32(af_lane_numbers(), af_all_lanes(0x20002)),
                            af_all_lanes(0x10000));
}

/* The low (0) or the high (1) half of each lane of two vectors. */
AF_AVX512 static inline __m512i halves(int16_t which, __m512i first, __m512i second)
{
    return _mm512_permutex2var_epi16(
        first, _mm512_slli_epi16(half_lane_numbers(), 1) | _mm512_set1_epi16(which), second);
}

/* What af_column_draw takes a column's own bits from. */
AF_AVX512 static inline __m512i mix_columns(uint64_t key, __m512i columns)
{
    __m512i bits =
        _mm512_mullo_epi32(columns ^ af_all_lanes((uint32_t)key), af_all_lanes(AF_COLUMN_FACTOR_1));
    bits = _mm512_add_epi32(bits, af_all_lanes((uint32_t)(key >> 32)));
    return _mm512_mullo_epi32(bits ^ _mm512_srli_epi32(bits, 15), af_all_lanes(AF_COLUMN_FACTOR_2));
}

AF_AVX512 static inline search_tables make_tables(const af_thinning_block *block)
{
    __m512i pairs[SMALL / 2]; /* of the corner's rows */
    for (size_t i = 0; i < AF_COUNT(pairs); i++)
        pairs[i] = _mm512_sub_epi32(load(block->binomial->corner[2 * i]),
                                    af_all_lanes(af_shared_draw(block->key) + 1));
    return (search_tables){halves(1, pairs[3], pairs[3]), halves(1, pairs[2], pairs[2]),
                           halves(1, pairs[0], pairs[1])};
}

/* A search in three steps, each of which settles one bit of the result. */
AF_AVX512 static inline __m512i search(search_tables tables, __m512i counts, __m512i draws)
{
    __mmask32 four = _mm512_cmple_epi16_mask(draws, _mm512_permutexvar_epi16(counts, tables.fours));
    __m512i entry = _mm512_mask_add_epi16(counts, four, counts, _mm512_set1_epi16(SMALL));
    __mmask32 two = _mm512_cmple_epi16_mask(draws, _mm512_permutexvar_epi16(entry, tables.twos));
    entry = _mm512_mask_add_epi16(entry, two, entry, _mm512_set1_epi16(2 * SMALL));
    __mmask32 one = _mm512_cmple_epi16_mask(draws, _mm512_permutexvar_epi16(entry, tables.ones));
    __m512i staying = _mm512_maskz_set1_epi16(four, 4);
    staying = _mm512_mask_add_epi16(staying, two, staying, _mm512_set1_epi16(2));
    return _mm512_mask_add_epi16(staying, one, staying, _mm512_set1_epi16(1));
}

AF_AVX512 static inline uint32_t look_up(const af_binomial *binomial, uint32_t count, uint32_t draw)
{
    const uint32_t *row = binomial->more_than[count];
    __mmask16 low = _mm512_cmpgt_epi32_mask(load(row), af_all_lanes(draw));
    __mmask16 high = _mm512_cmpgt_epi32_mask(load(row + LANES), af_all_lanes(draw));
    return (uint32_t)__builtin_popcount(_mm512_kunpackw(high, low));
}

/* Of one step's values, in half lanes. */
typedef struct {
    __m512i counts;
    __m512i own_draws;
} step_numbers;

/* Thins those of the values that exist as if all were small. False, with nothing done, if any is
 * not a count that the table can thin. */
AF_AVX512 AF_SPECIALISED bool thin_step(search_tables tables, uint64_t key, const int32_t *columns,
                                        float *values, __mmask32 exists, step_numbers *found)
{
    __m512i mixed[2], counts[2], strays = _mm512_setzero_si512();
    __mmask16 own[] = {(__mmask16)exists, (__mmask16)(exists >> LANES)};
    for (size_t i = 0; i < 2; i++) {
        mixed[i] = mix_columns(key, _mm512_maskz_loadu_epi32(own[i], columns + i * LANES));
        __m512 given = _mm512_maskz_loadu_ps(own[i], values + i * LANES);
        counts[i] = _mm512_cvttps_epi32(given) & af_all_lanes(AF_COUNTS_IN_PIECES - 1);
        strays |= _mm512_castps_si512(_mm512_cvtepi32_ps(counts[i])) ^ _mm512_castps_si512(given);
    }
    if (_mm512_test_epi32_mask(strays, strays))
        return false;
    *found = (step_numbers){halves(0, counts[0], counts[1]),
                            _mm512_srli_epi16(halves(1, mixed[0], mixed[1]), 1)};
    __m512i staying = search(tables, found->counts, found->own_draws);
    __m256i parts[] = {_mm512_castsi512_si256(staying), _mm512_extracti64x4_epi64(staying, 1)};
    for (size_t i = 0; i < 2; i++)
        _mm512_mask_storeu_ps(values + i * LANES, own[i],
                              _mm512_cvtepi32_ps(_mm512_cvtepu16_epi32(parts[i])));
    return true;
}

/* Returns the new number of `others`. */
__attribute__((noinline)) AF_AVX512 static size_t thin_each(af_thinning_block *block, size_t first,
                                                            size_t left)
{
    for (size_t at = first; at < af_min_size(first + STEP, block->count); at++)
        left += !af_thin_value(block, at, af_column_draw(block->key, (uint32_t)block->columns[at]),
                               left, look_up);
    return left;
}

AF_AVX512 static inline void append(uint16_t *list, __mmask32 wanted, __m512i lanes)
{
    _mm512_storeu_si512(list, _mm512_mask_compress_epi16(lanes, wanted, lanes));
}

/* Returns the number of `others`. */
AF_AVX512 static size_t thin_smallest(af_thinning_block *block, rest_list *rest)
{
    search_tables tables = make_tables(block);
    __m512i places = half_lane_numbers();
    const int32_t *columns = block->columns;
    float *values = block->values;
    uint64_t key = block->key;
    size_t listed = 0, left = 0;
    for (size_t at = 0, end = block->count; at < end; at += STEP) {
        for (size_t line = AHEAD; line < AHEAD + STEP; line += LANES) {
            __builtin_prefetch(values + at + line, 0, 2);
            __builtin_prefetch(columns + at + line, 0, 2);
        }
        step_numbers found;
        bool is_done =
            __builtin_expect(end - at >= STEP, 1)
                ? thin_step(tables, key, columns + at, values + at, UINT32_MAX, &found)
                : thin_step(tables, key, columns + at, values + at, (1U << (end - at)) - 1, &found);
        if (__builtin_expect(is_done, 1)) {
            __mmask32 is_rest = _mm512_cmpge_epu16_mask(found.counts, _mm512_set1_epi16(SMALL));
            append(rest->places + listed, is_rest, places);
            append(rest->counts + listed, is_rest, found.counts);
            append(rest->own_draws + listed, is_rest, found.own_draws);
            listed += (size_t)__builtin_popcount(is_rest);
        } else {
            left = thin_each(block, at, left);
        }
        places = _mm512_add_epi16(places, _mm512_set1_epi16(STEP));
    }
    rest->length = listed;
    return left;
}

/* Takes the whole pieces off each count, and lists which have any. Returns their number. */
AF_AVX512 static size_t split_off_pieces(rest_list *rest, uint16_t *pieces, uint16_t *places)
{
    size_t listed = 0;
    for (size_t at = 0; at < rest->length; at += STEP) {
        typedef uint16_t half_lanes __attribute__((vector_size(sizeof(__m512i))));
        __mmask32 exists = _bzhi_u32(UINT32_MAX, (unsigned)af_min_size(rest->length - at, STEP));
        half_lanes counts = (half_lanes)load(rest->counts + at), whole = (counts - 1) / AF_PIECE;
        _mm512_storeu_si512(rest->counts + at, (__m512i)(counts - whole * AF_PIECE));
        __mmask32 has_any = _mm512_mask_test_epi16_mask(exists, (__m512i)whole, (__m512i)whole);
        append(pieces + listed, has_any, (__m512i)whole);
        append(places + listed, has_any, load(rest->places + at));
        listed += (size_t)__builtin_popcount(has_any);
    }
    return listed;
}

/* How many stay of so many pieces, sixteen of which search the table's last row at a time. */
AF_AVX512 static inline uint32_t thin_pieces(const af_binomial *binomial, uint32_t pieces,
                                             uint64_t key)
{
    __m512i low = load(binomial->more_than[AF_PIECE]),
            high = load(binomial->more_than[AF_PIECE] + LANES), total = af_all_lanes(0);
    for (uint32_t first = 0; first < pieces; first += LANES) {
        __m512i numbers = _mm512_add_epi32(af_lane_numbers(), af_all_lanes(first));
        __m512i own = _mm512_srli_epi32(mix_columns(key, numbers), AF_SHARED_DRAW_BITS + 1);
        __m512i draws =
            _mm512_slli_epi32(own, AF_SHARED_DRAW_BITS) | af_all_lanes(af_shared_draw(key));
        __m512i staying = af_all_lanes(0);
#pragma GCC unroll 5
        for (uint32_t step = AF_TABLED_COUNTS / 2; step > 0; step /= 2) {
            __m512i limits = _mm512_permutex2var_epi32(low, staying | af_all_lanes(step - 1), high);
            staying = _mm512_mask_or_epi32(staying, _mm512_cmpgt_epi32_mask(limits, draws), staying,
                                           af_all_lanes(step));
        }
        total = _mm512_mask_add_epi32(total, _mm512_cmplt_epi32_mask(numbers, af_all_lanes(pieces)),
                                      total, staying);
    }
    return (uint32_t)_mm512_reduce_add_epi32(total);
}

/* af_draw_in_pieces in several loops, so that no branch depends on a count. */
AF_AVX512 size_t af_thin_avx512(af_thinning_block *block)
{
    rest_list rest;
    uint16_t pieces[AF_THINNING_BLOCK + STEP], places[AF_THINNING_BLOCK + STEP];
    size_t left = thin_smallest(block, &rest), large = split_off_pieces(&rest, pieces, places);
    const af_binomial *binomial = block->binomial;
    const int32_t *columns = block->columns;
    float *values = block->values;
    uint32_t shared = af_shared_draw(block->key);
    for (size_t i = 0, ahead = block->count + AHEAD; i < rest.length; i++, ahead += LANES) {
        __builtin_prefetch(values + ahead, 0, 2);
        __builtin_prefetch(columns + ahead, 0, 2);
        uint32_t draw = (uint32_t)rest.own_draws[i] << AF_SHARED_DRAW_BITS | shared;
        values[rest.places[i]] = (float)(int32_t)look_up(binomial, rest.counts[i], draw);
    }
    for (size_t i = 0; i < large; i++)
        values[places[i]] += (float)(int32_t)thin_pieces(
            binomial, pieces[i], af_random(block->key, (uint32_t)columns[places[i]]));
    return left;
}

#endif
