/* The portable kernels of the packed codec. */
#include "kernel/reduce.h"

bool af_reduce_portable(const uint8_t *items, annfeed_dtype dtype, size_t count, af_reduced *result)
{
    return af_reduce(items, dtype, count, result);
}

AF_SPECIALISED void set_lane(size_t lane_size, void *numbers, size_t at, uint32_t number)
{
    if (lane_size == 2)
        ((uint16_t *)numbers)[at] = (uint16_t)number;
    else
        ((uint32_t *)numbers)[at] = number;
}

/* Eight numbers take `width` whole bytes, so the shifts repeat. */
AF_SPECIALISED void unpack_block(size_t lane_size, size_t length, const uint8_t *restrict stream,
                                 unsigned width, uint32_t base, void *restrict numbers)
{
    uint64_t mask = ((uint64_t)1 << width) - 1;
    for (size_t first = 0; first < length; first += 8, stream += width) {
#pragma GCC unroll 8
        for (unsigned i = 0; i < 8; i++) {
            uint64_t bits = af_load64(stream + i * width / 8) >> i * width % 8;
            set_lane(lane_size, numbers, first + i, (uint32_t)(bits & mask) + base);
        }
    }
}

AF_SPECIALISED void unpack(size_t length, const uint8_t *stream, const uint8_t *widths,
                           uint32_t base, af_blocks blocks)
{
    for (size_t first = 0; first < blocks.block_count * AF_BLOCK_NUMBERS;
         first += length, widths++) {
        void *numbers = (uint8_t *)blocks.numbers + first * blocks.lane_size;
        if (blocks.lane_size == 2)
            unpack_block(2, length, stream, *widths, base, numbers);
        else
            unpack_block(4, length, stream, *widths, base, numbers);
        stream += *widths * length / 8;
    }
}

void af_unpack_portable(const uint8_t *stream, const uint8_t *widths, uint32_t base,
                        const af_blocks *blocks)
{
    unpack(AF_BLOCK_NUMBERS, stream, widths, base, *blocks);
}

void af_unpack_long_portable(const uint8_t *stream, const uint8_t *widths, uint32_t base,
                             const af_blocks *blocks)
{
    unpack(AF_LONG_BLOCK_NUMBERS, stream, widths, base, *blocks);
}

/* Four vectors at a time, whose additions overlap. */
uint16_t af_sum_gaps_portable(const uint16_t *gaps, size_t count)
{
    typedef uint16_t lanes __attribute__((vector_size(16), aligned(2), may_alias));
    lanes sums = {0};
    for (; count >= 32; count -= 32, gaps += 32) {
        const lanes *four = (const lanes *)gaps;
        sums += (four[0] + four[1]) + (four[2] + four[3]);
    }
    uint16_t sum = 0;
    for (size_t i = 0; i < 8; i++)
        sum += sums[i];
    for (size_t i = 0; i < count; i++)
        sum += gaps[i];
    return sum;
}

void af_add_up_portable(uint32_t before, af_blocks blocks)
{
    size_t count = blocks.block_count * AF_BLOCK_NUMBERS;
    if (blocks.lane_size == 2) {
        for (uint16_t *number = blocks.numbers, *end = number + count; number < end; number++)
            *number = (uint16_t)(before += *number);
    } else {
        for (uint32_t *number = blocks.numbers, *end = number + count; number < end; number++)
            *number = before += *number;
    }
}

void af_restore_missing_portable(uint16_t stand_in, af_blocks blocks)
{
    af_restore_missing(stand_in, blocks);
}

void af_keep_low_bytes_portable(af_blocks blocks)
{
    for (size_t first = 0; first < blocks.block_count * AF_BLOCK_NUMBERS;
         first += AF_BLOCK_NUMBERS) {
        uint8_t bytes[AF_BLOCK_NUMBERS];
        for (size_t i = 0; i < AF_BLOCK_NUMBERS; i++)
            bytes[i] = (uint8_t)((const uint16_t *)blocks.numbers)[first + i];
        memcpy((uint8_t *)blocks.numbers + first, bytes, sizeof bytes);
    }
}
