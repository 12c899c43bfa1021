/* Unpacking is driven by tables, so that a change of width from block to block costs no branch: a
 * shuffle brings each number's bytes into its lane, and a shift and a mask drop the bits around it.
 */
#include "kernel/arm/neon.h"

#ifdef __aarch64__

#include "kernel/vector/unpack.h"

/* For eight numbers. Each shift is negative, which is to the right. */
static struct {
    _Alignas(AF_LINE_BYTES) uint8_t bytes[16];
    int16_t shifts[8];
    uint16_t masks[8];
} narrow_layouts[17];

static struct {
    _Alignas(AF_LINE_BYTES) uint8_t bytes[32];
    int32_t shifts[8];
} wide_layouts[33];

__attribute__((constructor)) static void make_layouts(void)
{
    for (unsigned i = 0; i < 8; i++) {
        for (unsigned width = 0; width < AF_COUNT(narrow_layouts); width++) {
            int start = (int)pick_bytes(2, width, i, narrow_layouts[width].bytes);
            narrow_layouts[width].shifts[i] = (int16_t)-start;
            narrow_layouts[width].masks[i] = (uint16_t)((1U << width) - 1);
        }
        for (unsigned width = 0; width < AF_COUNT(wide_layouts); width++)
            wide_layouts[width].shifts[i] =
                -(int32_t)pick_bytes(4, width, i, wide_layouts[width].bytes);
    }
}

AF_SPECIALISED void unpack_narrow(size_t length, const uint8_t *stream, size_t width,
                                  uint16x8_t base, uint16_t *numbers)
{
    uint8x16_t bytes = vld1q_u8(narrow_layouts[width].bytes);
    int16x8_t shifts = vld1q_s16(narrow_layouts[width].shifts);
    uint16x8_t masks = vld1q_u16(narrow_layouts[width].masks);
#pragma GCC unroll 4
    for (size_t first = 0; first < length; first += AF_BLOCK_NUMBERS) {
        uint16x8x4_t block;
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++, stream += width) {
            uint16x8_t lanes = (uint16x8_t)vqtbl1q_u8(vld1q_u8(stream), bytes);
            block.val[i] = (vshlq_u16(lanes, shifts) & masks) + base;
        }
        vst1q_u16_x4(numbers + first, block);
    }
}

AF_SPECIALISED void unpack_wide(size_t length, const uint8_t *stream, size_t width, uint32x4_t base,
                                uint32_t *numbers)
{
    uint8x16x2_t bytes = vld1q_u8_x2(wide_layouts[width].bytes);
    int32x4x2_t shifts = vld1q_s32_x2(wide_layouts[width].shifts);
    uint32x4_t masks = vdupq_n_u32((uint32_t)(((uint64_t)1 << width) - 1));
#pragma GCC unroll 4
    for (size_t first = 0; first < length; first += 8, stream += width) {
#pragma GCC unroll 2
        for (size_t half = 0; half < 2; half++) {
            uint32x4_t lanes =
                (uint32x4_t)vqtbl1q_u8(vld1q_u8(stream + half * (width / 2)), bytes.val[half]);
            vst1q_u32(numbers + first + 4 * half,
                      (vshlq_u32(lanes, shifts.val[half]) & masks) + base);
        }
    }
}

AF_SPECIALISED void unpack_block(size_t lane_size, size_t length, const uint8_t *stream,
                                 size_t width, uint32_t base, uint8_t *numbers)
{
    if (lane_size == 2)
        unpack_narrow(length, stream, width, vdupq_n_u16((uint16_t)base), (void *)numbers);
    else
        unpack_wide(length, stream, width, vdupq_n_u32(base), (void *)numbers);
}

void af_unpack_neon(const uint8_t *stream, const uint8_t *widths, uint32_t base,
                    const af_blocks *blocks)
{
    unpack_blocks(AF_BLOCK_NUMBERS, stream, widths, base, blocks);
}

void af_unpack_long_neon(const uint8_t *stream, const uint8_t *widths, uint32_t base,
                         const af_blocks *blocks)
{
    unpack_blocks(AF_LONG_BLOCK_NUMBERS, stream, widths, base, blocks);
}

#endif
