/* Loads that each yield one cache line of output from a span. */
#ifndef AF_KERNEL_ARM_LOAD_NEON_H
#define AF_KERNEL_ARM_LOAD_NEON_H

#include "kernel/arm/neon.h"
#include "kernel/vector/line_source.h"

typedef uint32x4x4_t af_line;

AF_SPECIALISED uint8x16_t af_load_plane(const af_line_source *source, size_t plane, size_t item)
{
    return vld1q_u8(af_plane_at(source, plane, item));
}

/* Sixteen 16-bit items: the whole ones, or those of `plane` and the next. */
AF_SPECIALISED uint16x8x2_t af_load_words(const af_line_source *source, size_t plane, size_t item)
{
    if (!source->planar)
        return (uint16x8x2_t){{(uint16x8_t)vld1q_u8(source->items + 2 * item),
                               (uint16x8_t)vld1q_u8(source->items + 2 * item + 16)}};
    uint8x16x2_t words =
        vzipq_u8(af_load_plane(source, plane, item), af_load_plane(source, plane + 1, item));
    return (uint16x8x2_t){{(uint16x8_t)words.val[0], (uint16x8_t)words.val[1]}};
}

AF_SPECIALISED af_line af_line_of_words(uint16x8x2_t first, uint16x8x2_t second)
{
    return (af_line){{(uint32x4_t)first.val[0], (uint32x4_t)first.val[1], (uint32x4_t)second.val[0],
                      (uint32x4_t)second.val[1]}};
}

/* Eight 64-bit items from eight planes. */
AF_SPECIALISED af_line af_join_eight(const af_line_source *source, size_t item)
{
    uint16x8_t words[4];
#pragma GCC unroll 4
    for (size_t w = 0; w < 4; w++)
        words[w] = vmovl_u8(vld1_u8(af_plane_at(source, 2 * w, item))) |
                   vshll_n_u8(vld1_u8(af_plane_at(source, 2 * w + 1, item)), 8);
    uint16x8x2_t low = vzipq_u16(words[0], words[1]), high = vzipq_u16(words[2], words[3]);
    uint32x4x2_t first = vzipq_u32((uint32x4_t)low.val[0], (uint32x4_t)high.val[0]);
    uint32x4x2_t second = vzipq_u32((uint32x4_t)low.val[1], (uint32x4_t)high.val[1]);
    return (af_line){{first.val[0], first.val[1], second.val[0], second.val[1]}};
}

/* As many items as fill a line, unchanged. */
AF_SPECIALISED af_line af_load_unchanged(const af_line_source *source, size_t item)
{
    if (!source->planar || source->size == 1) {
        uint8x16x4_t bytes = vld1q_u8_x4(source->planar ? af_plane_at(source, 0, item)
                                                        : source->items + item * source->size);
        return (af_line){{(uint32x4_t)bytes.val[0], (uint32x4_t)bytes.val[1],
                          (uint32x4_t)bytes.val[2], (uint32x4_t)bytes.val[3]}};
    }
    if (source->size == 8)
        return af_join_eight(source, item);
    uint16x8x2_t low = af_load_words(source, 0, item);
    if (source->size == 2)
        return af_line_of_words(low, af_load_words(source, 0, item + 16));
    uint16x8x2_t high = af_load_words(source, 2, item);
    return af_line_of_words(vzipq_u16(low.val[0], high.val[0]), vzipq_u16(low.val[1], high.val[1]));
}

AF_SPECIALISED af_line af_widen_words(uint16x8x2_t words, bool is_signed)
{
    af_line line;
#pragma GCC unroll 2
    for (size_t i = 0; i < 2; i++) {
        uint16x8_t eight = words.val[i];
        line.val[2 * i] = is_signed ? (uint32x4_t)vmovl_s16(vget_low_s16((int16x8_t)eight))
                                    : vmovl_u16(vget_low_u16(eight));
        line.val[2 * i + 1] =
            is_signed ? (uint32x4_t)vmovl_high_s16((int16x8_t)eight) : vmovl_high_u16(eight);
    }
    return line;
}

AF_SPECIALISED uint16x8x2_t af_widen_bytes(uint8x16_t bytes, bool is_signed)
{
    if (is_signed)
        return (uint16x8x2_t){{(uint16x8_t)vmovl_s8(vget_low_s8((int8x16_t)bytes)),
                               (uint16x8_t)vmovl_high_s8((int8x16_t)bytes)}};
    return (uint16x8x2_t){{vmovl_u8(vget_low_u8(bytes)), vmovl_high_u8(bytes)}};
}

/* Sixteen 64-bit items as 32 bits each: floats rounded, and integers all ones unless they fit. */
AF_SPECIALISED af_line af_load_halved(const af_line_source *source, size_t item, bool are_floats)
{
    af_line eights[2] = {af_load_unchanged(source, item), af_load_unchanged(source, item + 8)};
    af_line line;
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        uint32x4_t low = eights[i / 2].val[i % 2 * 2], high = eights[i / 2].val[i % 2 * 2 + 1];
        line.val[i] = are_floats ? (uint32x4_t)vcvt_high_f32_f64(vcvt_f32_f64((float64x2_t)low),
                                                                 (float64x2_t)high)
                                 : vqmovn_high_u64(vqmovn_u64((uint64x2_t)low), (uint64x2_t)high);
    }
    return line;
}

/* Sixteen integers as 32 bits each. */
AF_SPECIALISED af_line af_load_integers(const af_line_source *source, size_t item, bool is_signed)
{
    if (source->size == 4)
        return af_load_unchanged(source, item);
    if (source->size == 8)
        return af_load_halved(source, item, false);
    if (source->size == 2)
        return af_widen_words(af_load_words(source, 0, item), is_signed);
    uint8x16_t bytes =
        source->planar ? af_load_plane(source, 0, item) : vld1q_u8(source->items + item);
    return af_widen_words(af_widen_bytes(bytes, is_signed), is_signed);
}

/* Sixteen float32 from float64 or from integers of up to 32 bits. */
AF_SPECIALISED af_line af_load_floats(const af_line_source *source, size_t item, bool is_signed)
{
    if (source->size == 8)
        return af_load_halved(source, item, true);
    af_line line = af_load_integers(source, item, is_signed);
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        line.val[i] = (uint32x4_t)(is_signed ? vcvtq_f32_s32((int32x4_t)line.val[i])
                                             : vcvtq_f32_u32(line.val[i]));
    return line;
}

#endif
