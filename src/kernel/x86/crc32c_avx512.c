/* CRC-32C by carry-less multiplication of whole vectors, which folds the input into one. */
#include "kernel/x86/avx512.h"

#ifdef __x86_64__

enum {
    VECTOR = sizeof(__m512i),
    VECTORS = 4,
    STEP = VECTORS * VECTOR,
};

static uint64_t step_factors[2];
static uint64_t vector_factors[2];

__attribute__((constructor)) static void find_factors(void)
{
    af_find_fold_factors(STEP, step_factors);
    af_find_fold_factors(VECTOR, vector_factors);
}

/* Moves the lanes on by as much as the factors are for, and adds those that lie there. */
AF_AVX512 static inline __m512i fold(__m512i lanes, __m512i factors, __m512i later)
{
    return _mm512_clmulepi64_epi128(lanes, factors, 0x00) ^
           _mm512_clmulepi64_epi128(lanes, factors, 0x11) ^ later;
}

AF_AVX512 static inline __m512i take_vector(af_bytes *bytes)
{
    return _mm512_loadu_si512(af_take(bytes, VECTOR).data);
}

AF_AVX512 uint32_t af_crc32c_avx512(uint32_t start, af_bytes bytes)
{
    if (bytes.size < STEP)
        return af_crc32c_avx2(start, bytes);
    __m512i factors = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)step_factors));
    __m512i lanes[VECTORS];
    for (size_t i = 0; i < VECTORS; i++)
        lanes[i] = take_vector(&bytes);
    lanes[0] ^= _mm512_maskz_set1_epi32(1, (int)start);
    while (bytes.size >= STEP) {
#pragma GCC unroll 4
        for (size_t i = 0; i < VECTORS; i++)
            lanes[i] = fold(lanes[i], factors, take_vector(&bytes));
    }
    factors = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)vector_factors));
    __m512i folded = lanes[0];
    for (size_t i = 1; i < VECTORS; i++)
        folded = fold(folded, factors, lanes[i]);
    while (bytes.size >= VECTOR)
        folded = fold(folded, factors, take_vector(&bytes));
    uint64_t words[VECTOR / sizeof(uint64_t)], state = 0;
    _mm512_storeu_si512(words, folded);
    for (size_t i = 0; i < AF_COUNT(words); i++)
        state = _mm_crc32_u64(state, words[i]);
    return af_crc32c_avx2((uint32_t)state, bytes);
}

#endif
