/* Renumbers a sparse row's columns, a block at a time. All of a block is looked up before anything
 * moves: where the place of a store depends on a load, the loads after it may have to wait. */
#include "kernel/internal.h"
#include "kernel/row.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    GROUP = 64, /* entries, with a bit each in a word */
    BLOCK = 8 * GROUP,
    LINE_ITEMS = AF_LINE_BYTES / sizeof(int32_t),
};

typedef struct {
    int32_t columns[BLOCK]; /* -1 for an entry that is dropped */
    int64_t first;
    int64_t count;
} block;

/* Returns whether any entry is dropped. Meanwhile the same part of `next` comes from memory. */
AF_SPECIALISED bool look_up(size_t size, bool wide, const void *indices, const int32_t *map,
                            af_sparse_row next, block *found)
{
    const volatile int32_t *scalars = map; /* vectors put together from them take twice as long */
    int32_t *column = found->columns;
    int64_t at = found->first;
    int64_t end = at + found->count;
    for (; at + LINE_ITEMS <= end; at += LINE_ITEMS) {
        if (at < next.length) {
            __builtin_prefetch((const uint8_t *)next.indices + at * (wide ? 8 : 4));
            __builtin_prefetch((const uint8_t *)next.values + (size_t)at * size);
        }
#pragma GCC unroll 16
        for (int64_t i = 0; i < LINE_ITEMS; i++)
            *column++ = scalars[af_index_at(indices, wide, at + i)];
    }
    for (; at < end; at++)
        *column++ = scalars[af_index_at(indices, wide, at)];
    int32_t signs = 0;
    for (int64_t i = 0; i < found->count; i++)
        signs |= found->columns[i];
    return signs < 0;
}

/* Moves the entries that stay, from number `done` of the block on, to the row's place `kept`, and
 * returns the next. Their bits come first, since a branch for each would mispredict. */
AF_SPECIALISED int64_t close_up(size_t size, bool wide, af_sparse_row row, const block *found,
                                int64_t done, int64_t kept)
{
    for (; done < found->count; done += GROUP) {
        const int32_t *columns = found->columns + done;
        int64_t first = found->first + done;
        uint64_t staying = 0;
#pragma GCC unroll 8
        for (int64_t i = af_min(GROUP, found->count - done); i-- > 0;)
            staying = staying << 1 | (columns[i] >= 0);
        for (; staying; staying &= staying - 1, kept++) {
            af_set_index(row.indices, wide, kept, columns[__builtin_ctzll(staying)]);
            af_move_item(size, row.values, kept, row.values, first + __builtin_ctzll(staying));
        }
    }
    return kept;
}

#ifdef __x86_64__

/* For each choice of lanes to drop, the numbers of the others. */
static uint8_t lanes_that_stay[256][8];

__attribute__((constructor)) static void list_lanes(void)
{
    for (unsigned dropped = 0; dropped < 256; dropped++) {
        for (uint8_t lane = 0, count = 0; lane < 8; lane++) {
            if (!(dropped >> lane & 1))
                lanes_that_stay[dropped][count++] = lane;
        }
    }
}

/* The same for int32 indices and values of four bytes. A store covers only what has been read. */
AF_AVX2 static int64_t close_up_avx2(af_sparse_row row, const block *found, int64_t kept)
{
    int32_t *indices = row.indices;
    uint32_t *values = row.values;
    int64_t done = 0;
    for (; done + GROUP <= found->count; done += GROUP) {
        const int32_t *columns = found->columns + done;
        const uint32_t *sources = values + found->first + done;
        unsigned dropped[GROUP / 8];
#pragma GCC unroll 8
        for (size_t i = 0; i < GROUP / 8; i++)
            dropped[i] =
                (unsigned)_mm256_movemask_ps(_mm256_loadu_ps((const void *)(columns + 8 * i)));
#pragma GCC unroll 8
        for (size_t i = 0; i < GROUP / 8; i++) {
            __m256i lanes =
                _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)lanes_that_stay[dropped[i]]));
            __m256i eight_columns = _mm256_loadu_si256((const void *)(columns + 8 * i));
            __m256i eight_values = _mm256_loadu_si256((const void *)(sources + 8 * i));
            _mm256_storeu_si256((void *)(indices + kept),
                                _mm256_permutevar8x32_epi32(eight_columns, lanes));
            _mm256_storeu_si256((void *)(values + kept),
                                _mm256_permutevar8x32_epi32(eight_values, lanes));
            kept += 8 - __builtin_popcount(dropped[i]);
        }
    }
    return close_up(sizeof *values, false, row, found, done, kept);
}

#endif

/* Returns the new length. */
AF_SPECIALISED int64_t remap(size_t size, bool wide, af_sparse_row row, const int32_t *map,
                             af_sparse_row next)
{
    int64_t kept = 0;
    block found;
    for (found.first = 0; found.first < row.length; found.first += BLOCK) {
        found.count = af_min(BLOCK, row.length - found.first);
        if (!look_up(size, wide, row.indices, map, next, &found) && kept == found.first) {
            for (int64_t i = 0; i < found.count; i++)
                af_set_index(row.indices, wide, kept++, found.columns[i]);
            continue;
        }
#ifdef __x86_64__
        if (size == 4 && !wide && af_using_avx2()) {
            kept = close_up_avx2(row, &found, kept);
            continue;
        }
#endif
        kept = close_up(size, wide, row, &found, 0, kept);
    }
    return kept;
}

bool af_row_remap(af_sparse_row *row, const int32_t *map, af_sparse_row next)
{
    size_t size = annfeed_dtype_size(row->dtype);
    if (row->index_dtype == ANNFEED_INT64) {
        row->length = AF_WITH_ITEM_SIZE(size, remap, true, *row, map, next);
        return af_indices_ascend(row->indices, true, row->length);
    }
    row->length = AF_WITH_ITEM_SIZE(size, remap, false, *row, map, next);
    return af_indices_ascend(row->indices, false, row->length);
}
