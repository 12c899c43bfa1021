/* CRC-32C of long inputs, which carry-less multiplication folds into four vectors. */
#include "kernel/x86/avx512.h"

#ifdef __x86_64__

enum {
    VECTORS = 4,
    STEP = VECTORS * sizeof(__m512i),
    LEAST_BYTES = 4 * STEP,
    EXCLUSIVE_OR_OF_THREE = 0x96,
};

static uint64_t fold_factors[2];

__attribute__((constructor)) static void find_factors(void)
{
    af_find_fold_factors(STEP, fold_factors);
}

AF_AVX512 uint32_t af_crc32c_avx512(uint32_t state, af_bytes bytes)
{
    if (bytes.size < LEAST_BYTES)
        return af_crc32c_avx2(state, bytes);
    __m512i factors = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)fold_factors));
    __m512i lanes[VECTORS];
    memcpy(lanes, af_take(&bytes, STEP).data, STEP);
    lanes[0] ^= _mm512_maskz_set1_epi32(1, (int)state);
    af_bytes steps = af_take(&bytes, bytes.size - bytes.size % STEP);
    for (size_t at = 0; at < steps.size; at += STEP) {
#pragma GCC unroll 4
        for (size_t i = 0; i < VECTORS; i++)
            lanes[i] = _mm512_ternarylogic_epi64(
                _mm512_clmulepi64_epi128(lanes[i], factors, 0x00),
                _mm512_clmulepi64_epi128(lanes[i], factors, 0x11),
                _mm512_loadu_si512(steps.data + at + i * sizeof *lanes), EXCLUSIVE_OR_OF_THREE);
    }
    uint8_t folded[STEP];
    memcpy(folded, lanes, STEP);
    return af_crc32c_avx2(af_crc32c_avx2(0, (af_bytes){folded, STEP}), bytes);
}

#endif
