/* Mirrors and turns grids a vector at a time. The last vector of a line overlaps the one before. */
#include "kernel/layout/layout.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

enum {
    VECTOR_BYTES = 16
};

AF_AVX2 AF_SPECIALISED void mirror(size_t size, af_grid grid, uint8_t *target)
{
    int64_t step = (int64_t)size, lanes = VECTOR_BYTES / step;
    __m128i order =
        _mm_xor_si128(_mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
                      _mm_set1_epi8((char)(VECTOR_BYTES - size)));
    for (int64_t y = 0; y < grid.height; y++, target += grid.width * step) {
        const uint8_t *line = grid.first + y * grid.step_down * step;
        for (int64_t next = 0; next < grid.width; next += lanes) {
            int64_t x = af_min(next, grid.width - lanes);
            __m128i items = _mm_loadu_si128((const void *)(line - (x + lanes - 1) * step));
            _mm_storeu_si128((void *)(target + x * step), _mm_shuffle_epi8(items, order));
        }
    }
}

AF_AVX2 AF_SPECIALISED void interleave(size_t size, __m128i a, __m128i b, __m128i *pair)
{
    pair[0] = size == 1   ? _mm_unpacklo_epi8(a, b)
              : size == 2 ? _mm_unpacklo_epi16(a, b)
              : size == 4 ? _mm_unpacklo_epi32(a, b)
                          : _mm_unpacklo_epi64(a, b);
    pair[1] = size == 1   ? _mm_unpackhi_epi8(a, b)
              : size == 2 ? _mm_unpackhi_epi16(a, b)
              : size == 4 ? _mm_unpackhi_epi32(a, b)
                          : _mm_unpackhi_epi64(a, b);
}

/* Interleaving the two halves of n vectors log2(n) times transposes them. The steps are bytes. */
AF_AVX2 AF_SPECIALISED void transpose_tile(size_t size, const uint8_t *from, int64_t from_step,
                                           uint8_t *to, int64_t to_step)
{
    int64_t lanes = VECTOR_BYTES / (int64_t)size;
    __m128i lines[VECTOR_BYTES], mixed[VECTOR_BYTES];
#pragma GCC unroll 16
    for (int64_t i = 0; i < lanes; i++)
        lines[i] = _mm_loadu_si128((const void *)(from + i * from_step));
#pragma GCC unroll 4
    for (int64_t done = 1; done < lanes; done *= 2) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < lanes / 2; i++)
            interleave(size, lines[i], lines[i + lanes / 2], &mixed[2 * i]);
#pragma GCC unroll 16
        for (int64_t i = 0; i < lanes; i++)
            lines[i] = mixed[i];
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < lanes; i++)
        _mm_storeu_si128((void *)(to + i * to_step), lines[i]);
}

AF_AVX2 AF_SPECIALISED void transpose(size_t size, af_grid grid, uint8_t *target)
{
    int64_t step = (int64_t)size, lanes = VECTOR_BYTES / step;
    for (int64_t top = 0; top < grid.height; top += lanes) {
        /* The tile's line that comes first in memory. */
        int64_t y = af_min(top, grid.height - lanes) + (grid.step_down < 0 ? lanes - 1 : 0);
        for (int64_t left = 0; left < grid.width; left += lanes) {
            int64_t x = af_min(left, grid.width - lanes);
            transpose_tile(size, grid.first + (y * grid.step_down + x * grid.step_right) * step,
                           grid.step_right * step, target + (y * grid.width + x) * step,
                           grid.step_down * grid.width * step);
        }
    }
}

AF_AVX2 AF_SPECIALISED bool try_copy(size_t size, af_grid grid, uint8_t *target)
{
    if (af_min(grid.height, grid.width) < VECTOR_BYTES / (int64_t)size)
        return false;
    if (grid.step_right == -1)
        mirror(size, grid, target);
    else if (llabs(grid.step_down) == 1)
        transpose(size, grid, target);
    else
        return false;
    return true;
}

AF_AVX2 bool af_try_copy_grid_avx2(const af_grid *grid, uint8_t *target)
{
    return AF_WITH_ITEM_SIZE(grid->item_size, try_copy, *grid, target);
}

AF_AVX2 void af_spread_bits_avx2(const uint8_t *bits, size_t count, uint8_t *booleans)
{
    const int64_t each = 0x0101010101010101;
    __m256i bytes = _mm256_setr_epi64x(0, each, 2 * each, 3 * each);
    __m256i own_bits = _mm256_set1_epi64x((int64_t)0x8040201008040201);
    size_t done = 0;
    for (; done + 32 <= count; done += 32) {
        __m256i all =
            _mm256_shuffle_epi8(_mm256_set1_epi32((int)af_load32(bits + done / 8)), bytes);
        _mm256_storeu_si256((void *)(booleans + done),
                            _mm256_min_epu8(_mm256_and_si256(all, own_bits), _mm256_set1_epi8(1)));
    }
    af_spread_bits_portable(bits + done / 8, count - done, booleans + done);
}

#endif
