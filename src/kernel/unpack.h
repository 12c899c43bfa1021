/* Kernels of the packed codec. Numbers are unsigned, in lanes of 2 or 4 bytes, and wrap. */
#ifndef AF_KERNEL_UNPACK_H
#define AF_KERNEL_UNPACK_H

#include "kernel/kernel.h"

enum {
    AF_BLOCK_NUMBERS = 128,
    AF_BLOCK_BYTES_PER_BIT = AF_BLOCK_NUMBERS / 8,
    AF_UNPACK_SLACK = 16, /* bytes after the last block that may be loaded, and are not used */
};

typedef struct {
    size_t lane_size;
    size_t block_count;
    void *numbers; /* aligned for the lanes */
} af_blocks;

/* Whether each number of that width lies within one lane's bytes, as the AVX2 kernel needs. */
static inline bool af_is_quick_width(size_t lane_size, unsigned width)
{
    unsigned latest_start = width % 8 == 0 ? 0 : 8 - (width & -width);
    return latest_start + width <= 8 * lane_size;
}

/* Block b is a stream of numbers of widths[b] bits, at most a lane's, the lowest bit first. Each
 * is written with `base` added. */
void af_unpack(const uint8_t *stream, const uint8_t *widths, uint32_t base, af_blocks blocks);

/* Replaces each number by the sum of `before`, itself and those before it. */
void af_add_up(uint32_t before, af_blocks blocks);

/* Keeps the low byte of each 2-byte lane, and closes them up. */
void af_keep_low_bytes(af_blocks blocks);

/* unpack_avx2.c, on x86-64. The first stops at a width that is not quick, and returns how many
 * blocks it did. */
size_t af_unpack_avx2(const uint8_t **stream, const uint8_t *widths, uint32_t base,
                      af_blocks blocks);
void af_add_up_avx2(uint32_t before, af_blocks blocks);
void af_keep_low_bytes_avx2(af_blocks blocks);

#endif
