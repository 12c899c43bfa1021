/* Adds up gaps, where they lie or while it writes them as column indices. A number is the one a
 * vector before it plus the gaps between them, so only one addition waits for the last vector. */
#include "kernel/arm/neon.h"

#ifdef __aarch64__

#define LANES ((size_t)8)

/* Each of the last eight gaps, its sum with the one and the three before it, and its number. */
typedef struct {
    uint16x8_t ones;
    uint16x8_t twos;
    uint16x8_t fours;
    uint16x8_t numbers;
} sums;

AF_SPECIALISED sums start_after(uint16_t number)
{
    return (sums){.numbers = vdupq_n_u16(number)};
}

AF_SPECIALISED uint16x8_t add(bool saturates, uint16x8_t a, uint16x8_t b)
{
    return saturates ? vqaddq_u16(a, b) : a + b;
}

/* If the sums saturate, a gap that wraps round shows in all numbers that follow. */
AF_SPECIALISED uint16x8_t add_eight(bool saturates, sums *last, uint16x8_t ones)
{
    uint16x8_t twos = add(saturates, ones, vextq_u16(last->ones, ones, 7));
    uint16x8_t fours = add(saturates, twos, vextq_u16(last->twos, twos, 6));
    uint16x8_t eights = add(saturates, fours, vextq_u16(last->fours, fours, 4));
    *last = (sums){ones, twos, fours, add(saturates, last->numbers, eights)};
    return last->numbers;
}

static void add_up_narrow(uint16_t before, uint16_t *numbers, size_t count)
{
    sums last = start_after(before);
#pragma GCC unroll 4
    for (size_t at = 0; at < count; at += LANES)
        vst1q_u16(numbers + at, add_eight(false, &last, vld1q_u16(numbers + at)));
}

static void add_up_wide(uint32_t before, uint32_t *numbers, size_t count)
{
    uint32x4_t ones = vdupq_n_u32(0), twos = ones, reached = vdupq_n_u32(before);
#pragma GCC unroll 4
    for (size_t at = 0; at < count; at += 4) {
        uint32x4_t gaps = vld1q_u32(numbers + at);
        uint32x4_t pairs = gaps + vextq_u32(ones, gaps, 3);
        reached += pairs + vextq_u32(twos, pairs, 2);
        vst1q_u32(numbers + at, reached);
        ones = gaps;
        twos = pairs;
    }
}

void af_add_up_neon(uint32_t before, af_blocks blocks)
{
    if (blocks.lane_size == 2)
        add_up_narrow((uint16_t)before, blocks.numbers, blocks.block_count * AF_BLOCK_NUMBERS);
    else
        add_up_wide(before, blocks.numbers, blocks.block_count * AF_BLOCK_NUMBERS);
}

/* Indices on their way to int32 if `wide`, else to uint16. */
typedef struct {
    bool wide;
    void *target;
    sums last;
    uint16x8_t least; /* of the gaps */
} index_writer;

AF_SPECIALISED void write_eight(index_writer *writer, size_t at, uint16x8_t gaps)
{
    uint16x8_t indices = add_eight(true, &writer->last, gaps);
    writer->least = vminq_u16(writer->least, gaps);
    if (writer->wide) {
        vst1q_u32((uint32_t *)writer->target + at, vmovl_u16(vget_low_u16(indices)));
        vst1q_u32((uint32_t *)writer->target + at + 4, vmovl_high_u16(indices));
    } else {
        vst1q_u16((uint16_t *)writer->target + at, indices);
    }
}

AF_SPECIALISED uint16_t written_at(const index_writer *writer, size_t at)
{
    return writer->wide ? (uint16_t)((const uint32_t *)writer->target)[at]
                        : ((const uint16_t *)writer->target)[at];
}

AF_SPECIALISED bool try_copy_gaps(bool wide, af_gaps *gaps, size_t count, void *target,
                                  af_index_check *check)
{
    if (count <= LANES)
        return false;
    const uint16_t *from = gaps->lanes + gaps->position;
    /* A row's first gap wraps round, and may be 0, so it is added apart. */
    uint16_t first = (uint16_t)(gaps->reached + from[0]);
    index_writer writer = {wide, target, start_after(first), vdupq_n_u16(UINT16_MAX)};
    write_eight(&writer, 0, vsetq_lane_u16(0, vld1q_u16(from), 0));
    writer.least = vsetq_lane_u16(UINT16_MAX, writer.least, 0);
    size_t at = LANES;
    for (; at + 4 * LANES < count; at += 4 * LANES) {
        uint16x8x4_t block = vld1q_u16_x4(from + at);
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            write_eight(&writer, at + i * LANES, block.val[i]);
    }
    for (; at + LANES < count; at += LANES)
        write_eight(&writer, at, vld1q_u16(from + at));
    /* The last vector overlaps the one before it. */
    writer.last = start_after(written_at(&writer, count - LANES - 1));
    write_eight(&writer, count - LANES, vld1q_u16(from + count - LANES));
    uint16_t highest = vgetq_lane_u16(writer.last.numbers, 7);
    if (vminvq_u16(writer.least) == 0 || highest == UINT16_MAX)
        return false;
    af_note_gaps_copied(gaps, count, first, highest, check);
    return true;
}

bool af_try_copy_gaps_neon(af_gaps *gaps, size_t count, int32_t *target, af_index_check *check)
{
    return try_copy_gaps(true, gaps, count, target, check);
}

bool af_try_copy_narrow_gaps_neon(af_gaps *gaps, size_t count, uint16_t *target,
                                  af_index_check *check)
{
    return try_copy_gaps(false, gaps, count, target, check);
}

#endif
