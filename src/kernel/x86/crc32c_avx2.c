/* CRC-32C by carry-less multiplication and the CRC instruction. */
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

/* Four 16-byte lanes at a time are folded by carry-less multiplication, which on Zen 1 is 1.5
 * times as fast as the CRC instruction. */
#define FOLDED_STEP ((size_t)64)

static uint64_t fold_factors[2];

void af_find_fold_factors(int step, uint64_t factors[2])
{
    uint32_t one = 1U << 31;
    factors[0] = af_crc32c_times_x(one, 8 * step + 31);
    factors[1] = af_crc32c_times_x(one, 8 * step - 33);
}

__attribute__((constructor)) static void find_factors(void)
{
    af_find_fold_factors((int)FOLDED_STEP, fold_factors);
}

#define CRC_UNITS __attribute__((target("avx,pclmul")))

/* Takes the whole steps from `bytes`, which has at least one. */
CRC_UNITS static uint64_t fold_steps(uint64_t state, af_bytes *bytes)
{
    __m128i factors = _mm_loadu_si128((const void *)fold_factors);
    __m128i lanes[FOLDED_STEP / 16];
    memcpy(lanes, af_take(bytes, FOLDED_STEP).data, sizeof lanes);
    lanes[0] = _mm_xor_si128(lanes[0], _mm_cvtsi32_si128((int)state));
    af_bytes steps = af_take(bytes, bytes->size - bytes->size % FOLDED_STEP);
    for (size_t at = 0; at < steps.size; at += FOLDED_STEP) {
#pragma GCC unroll 4
        for (size_t i = 0; i < AF_COUNT(lanes); i++) {
            __m128i moved = _mm_xor_si128(_mm_clmulepi64_si128(lanes[i], factors, 0x00),
                                          _mm_clmulepi64_si128(lanes[i], factors, 0x11));
            lanes[i] =
                _mm_xor_si128(moved, _mm_loadu_si128((const void *)(steps.data + at + 16 * i)));
        }
    }
    state = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < AF_COUNT(lanes); i++) {
        state = _mm_crc32_u64(state, (uint64_t)_mm_cvtsi128_si64(lanes[i]));
        state = _mm_crc32_u64(state, (uint64_t)_mm_extract_epi64(lanes[i], 1));
    }
    return state;
}

CRC_UNITS uint32_t af_crc32c_avx2(uint32_t start, af_bytes bytes)
{
    uint64_t state = start;
    if (bytes.size >= FOLDED_STEP)
        state = fold_steps(state, &bytes);
    while (bytes.size >= 8)
        state = _mm_crc32_u64(state, af_load64(af_take(&bytes, 8).data));
    for (size_t i = 0; i < bytes.size; i++)
        state = _mm_crc32_u8((uint32_t)state, bytes.data[i]);
    return (uint32_t)state;
}

#endif
