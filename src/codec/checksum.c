/* CRC-32C and Fletcher-32. */
#include "codec/step.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define CASTAGNOLI 0x82f63b78U /* reflected */

/* Four 16-byte lanes at a time are folded by carry-less multiplication, which on Zen 1 is 1.5
 * times as fast as the CRC instruction. */
#define FOLDED_STEP ((size_t)64)

/* Where the processor has such a multiplication for 64-byte lanes. */
#define WIDE_STEP (4 * FOLDED_STEP)

/* What moves the two halves of 16 bytes a step on. */
static uint64_t fold_factors[2];
static uint64_t wide_factors[2];

/* after_zeros[n][v]: the CRC state after byte v and n zero bytes. */
static uint32_t after_zeros[8][256];

static uint32_t add_byte(uint32_t state, uint8_t byte)
{
    return state >> 8 ^ after_zeros[0][(uint8_t)state ^ byte];
}

static uint32_t crc_portable(uint32_t state, af_bytes bytes)
{
    while (bytes.size >= 8) {
        uint64_t word = af_load64(af_take(&bytes, 8).data) ^ state;
        state = 0;
#pragma GCC unroll 8
        for (int b = 0; b < 8; b++)
            state ^= after_zeros[7 - b][(uint8_t)(word >> 8 * b)];
    }
    for (size_t i = 0; i < bytes.size; i++)
        state = add_byte(state, bytes.data[i]);
    return state;
}

static uint32_t times_x(uint32_t state, int times)
{
    for (int i = 0; i < times; i++)
        state = state >> 1 ^ (state & 1 ? CASTAGNOLI : 0);
    return state;
}

__attribute__((constructor)) static void make_tables(void)
{
    uint32_t one = 1U << 31;
    fold_factors[0] = times_x(one, 8 * FOLDED_STEP + 31);
    fold_factors[1] = times_x(one, 8 * FOLDED_STEP - 33);
    wide_factors[0] = times_x(one, 8 * WIDE_STEP + 31);
    wide_factors[1] = times_x(one, 8 * WIDE_STEP - 33);
    for (uint32_t value = 0; value < 256; value++)
        after_zeros[0][value] = times_x(value, 8);
    for (size_t n = 1; n < AF_COUNT(after_zeros); n++) {
        for (size_t value = 0; value < 256; value++)
            after_zeros[n][value] = add_byte(after_zeros[n - 1][value], 0);
    }
}

#ifdef __x86_64__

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

__attribute__((target("avx512f,vpclmulqdq"))) static uint64_t fold_wide_steps(uint64_t state,
                                                                              af_bytes *bytes)
{
    enum {
        EXCLUSIVE_OR_OF_THREE = 0x96
    };
    __m512i factors = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)wide_factors));
    __m512i lanes[WIDE_STEP / 64];
    memcpy(lanes, af_take(bytes, WIDE_STEP).data, sizeof lanes);
    lanes[0] = _mm512_xor_si512(lanes[0], _mm512_maskz_set1_epi32(1, (int)state));
    af_bytes steps = af_take(bytes, bytes->size - bytes->size % WIDE_STEP);
    for (size_t at = 0; at < steps.size; at += WIDE_STEP) {
#pragma GCC unroll 4
        for (size_t i = 0; i < AF_COUNT(lanes); i++)
            lanes[i] = _mm512_ternarylogic_epi64(_mm512_clmulepi64_epi128(lanes[i], factors, 0x00),
                                                 _mm512_clmulepi64_epi128(lanes[i], factors, 0x11),
                                                 _mm512_loadu_si512(steps.data + at + 64 * i),
                                                 EXCLUSIVE_OR_OF_THREE);
    }
    uint8_t folded[WIDE_STEP];
    memcpy(folded, lanes, sizeof folded);
    return fold_steps(0, &(af_bytes){folded, sizeof folded});
}

CRC_UNITS static uint32_t crc_accelerated(uint64_t state, af_bytes bytes)
{
    if (bytes.size >= 4 * WIDE_STEP && __builtin_cpu_supports("avx512f") &&
        __builtin_cpu_supports("vpclmulqdq"))
        state = fold_wide_steps(state, &bytes);
    if (bytes.size >= FOLDED_STEP)
        state = fold_steps(state, &bytes);
    while (bytes.size >= 8)
        state = _mm_crc32_u64(state, af_load64(af_take(&bytes, 8).data));
    return crc_portable((uint32_t)state, bytes);
}

#endif

uint32_t af_crc32c(uint32_t crc, af_bytes bytes)
{
#ifdef __x86_64__
    if (af_using_avx2())
        return ~crc_accelerated(~crc, bytes);
#endif
    return ~crc_portable(~crc, bytes);
}

/* Modulo 65535, but a multiple of it is 65535 unless it is 0. */
static uint64_t fold(uint64_t sum)
{
    return sum == 0 ? 0 : (sum - 1) % UINT16_MAX + 1;
}

/* Over big-endian words, the last one padded with a zero. */
static uint32_t fletcher32(af_bytes bytes)
{
    uint64_t low = 0;
    uint64_t high = 0;
    while (bytes.size > 0) {
        af_bytes part = af_take(&bytes, af_min_size(bytes.size, AF_MIB)); /* cannot overflow */
        for (size_t i = 0; i + 2 <= part.size; i += 2) {
            low += __builtin_bswap16(af_load16(part.data + i));
            high += low;
        }
        if (part.size % 2) {
            low += (uint64_t)part.data[part.size - 1] << 8;
            high += low;
        }
        low = fold(low);
        high = fold(high);
    }
    return (uint32_t)(high << 16 | low);
}

static bool crc32c_matches(af_bytes bytes, uint32_t stored)
{
    return af_crc32c(0, bytes) == stored;
}

/* HDF5 before 1.6.3 swapped the bytes of each half. */
static bool fletcher32_matches(af_bytes bytes, uint32_t stored)
{
    uint32_t sum = fletcher32(bytes);
    return stored == sum || stored == ((sum & 0x00ff00ffU) << 8 | (sum >> 8 & 0x00ff00ffU));
}

static annfeed_status strip_checksum(const af_step *step, bool (*matches)(af_bytes, uint32_t),
                                     af_bytes *bytes, annfeed_error *error)
{
    if (bytes->size < AF_CHECKSUM_BYTES)
        return af_step_fail(step, error, "the chunk is too short to hold a checksum");
    bytes->size -= AF_CHECKSUM_BYTES;
    if (!matches(*bytes, af_load32(bytes->data + bytes->size)))
        return af_step_fail(step, error, "the checksum does not match");
    return af_step_check_size(step, bytes->size, error);
}

annfeed_status af_undo_crc32c(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    return strip_checksum(step, crc32c_matches, bytes, error);
}

annfeed_status af_undo_fletcher32(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    return strip_checksum(step, fletcher32_matches, bytes, error);
}
