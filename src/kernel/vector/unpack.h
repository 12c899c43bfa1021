/* The loop over packed blocks. For one file of each architecture, which defines AF_VECTORS and
 * unpack_block. */
#ifndef AF_KERNEL_VECTOR_UNPACK_H
#define AF_KERNEL_VECTOR_UNPACK_H

#include "kernel/internal.h"

/* Writes lane i of a shuffle that brings each number's bytes into its lane, and returns the bit at
 * which the number starts there. Eight numbers take `width` bytes. In lanes of four bytes they need
 * two loads of 16 bytes, of which the second starts at byte width / 2. */
static inline unsigned pick_bytes(size_t lane_size, unsigned width, unsigned i, uint8_t *shuffle)
{
    unsigned bit = i % 8 * width - (lane_size == 4 && i >= 4 ? width / 2 * 8 : 0);
    for (unsigned b = 0; b < lane_size; b++)
        shuffle[lane_size * i + b] = (uint8_t)(bit / 8 + b);
    return bit % 8;
}

/* `length` numbers of a quick width. The first two arguments are constants. */
AF_VECTORS AF_SPECIALISED void unpack_block(size_t lane_size, size_t length, const uint8_t *stream,
                                            size_t width, uint32_t base, uint8_t *numbers);

AF_VECTORS AF_SPECIALISED void unpack_lanes(size_t lane_size, size_t length, const uint8_t *stream,
                                            const uint8_t *widths, uint32_t base, af_blocks blocks)
{
    size_t step = length / AF_BLOCK_NUMBERS;
    for (size_t block = 0; block * step < blocks.block_count; block++) {
        uint8_t *numbers = (uint8_t *)blocks.numbers + block * length * lane_size;
        size_t width = widths[block];
        if (__builtin_expect(width <= 8 || af_is_quick_width(lane_size, (unsigned)width), 1))
            unpack_block(lane_size, length, stream, width, base, numbers);
        else
            (step == 1 ? af_unpack_portable : af_unpack_long_portable)(
                stream, widths + block, base, &(af_blocks){lane_size, 1, numbers});
        stream += width * (length / 8);
    }
}

/* The kernels unpack and unpack_long. */
AF_VECTORS AF_SPECIALISED void unpack_blocks(size_t length, const uint8_t *stream,
                                             const uint8_t *widths, uint32_t base,
                                             const af_blocks *blocks)
{
    if (blocks->lane_size == 2)
        unpack_lanes(2, length, stream, widths, base, *blocks);
    else
        unpack_lanes(4, length, stream, widths, base, *blocks);
}

#endif
