/* Dropping and sorting the entries of a sparse row. */
#include "kernel/row_loops.h"
#include "kernel/x86/avx2.h"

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

/* A store covers only what has been read. */
AF_AVX2 int64_t af_close_up_avx2(af_sparse_row row, const af_mapped_block *found, int64_t kept)
{
    int32_t *indices = row.indices;
    uint32_t *values = row.values;
    int64_t done = 0;
    for (; done + AF_MAPPED_GROUP <= found->count; done += AF_MAPPED_GROUP) {
        const int32_t *columns = found->columns + done;
        const uint32_t *sources = values + found->first + done;
        unsigned dropped[AF_MAPPED_GROUP / 8];
#pragma GCC unroll 8
        for (size_t i = 0; i < AF_MAPPED_GROUP / 8; i++)
            dropped[i] =
                (unsigned)_mm256_movemask_ps(_mm256_loadu_ps((const void *)(columns + 8 * i)));
#pragma GCC unroll 8
        for (size_t i = 0; i < AF_MAPPED_GROUP / 8; i++) {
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
    return af_close_up(sizeof *values, false, row, found, done, kept);
}

__attribute__((target("avx2,bmi2,popcnt"))) bool
af_try_sort_avx2(const af_sparse_row *from, uint64_t *room, af_sparse_row *to, bool *overflowed)
{
    return af_sort_by_bitmap(from, room, to, overflowed);
}

#endif
