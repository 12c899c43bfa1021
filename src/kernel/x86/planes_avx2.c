/* The byte shuffle: items into planes. */
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

#define VECTOR ((size_t)32)

/* Puts the even bytes of all vectors before the odd ones. Each lane is treated by itself. */
AF_AVX2 AF_SPECIALISED void deal(__m256i *vectors, size_t count)
{
    const __m256i low = _mm256_set1_epi16(0xff);
    __m256i dealt[8];
#pragma GCC unroll 4
    for (size_t i = 0; i < count / 2; i++) {
        __m256i first = vectors[2 * i];
        __m256i second = vectors[2 * i + 1];
        dealt[i] = _mm256_packus_epi16(_mm256_and_si256(first, low), _mm256_and_si256(second, low));
        dealt[count / 2 + i] =
            _mm256_packus_epi16(_mm256_srli_epi16(first, 8), _mm256_srli_epi16(second, 8));
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        vectors[i] = dealt[i];
}

/* The low lanes take 16 items and the high lanes the next 16, so no byte has to change lanes. */
AF_AVX2 AF_SPECIALISED size_t split_vectors(size_t size, const uint8_t *items, size_t count,
                                            uint8_t *planes)
{
    size_t done = 0;
    for (; done + VECTOR <= count; done += VECTOR) {
        const __m128i *halves = (const void *)(items + done * size);
        __m256i vectors[8];
#pragma GCC unroll 8
        for (size_t i = 0; i < size; i++)
            vectors[i] =
                _mm256_set_m128i(_mm_loadu_si128(halves + size + i), _mm_loadu_si128(halves + i));
#pragma GCC unroll 3
        for (size_t parts = 1; parts < size; parts *= 2)
            deal(vectors, size);
#pragma GCC unroll 8
        for (size_t b = 0; b < size; b++)
            _mm256_storeu_si256((void *)(planes + b * count + done), vectors[b]);
    }
    return done;
}

AF_AVX2 void af_split_planes_avx2(const uint8_t *items, size_t count, size_t size, uint8_t *planes)
{
    size_t done = size == 2   ? split_vectors(2, items, count, planes)
                  : size == 4 ? split_vectors(4, items, count, planes)
                  : size == 8 ? split_vectors(8, items, count, planes)
                              : 0;
    af_split_items(items, done, count, size, planes);
}

#endif
