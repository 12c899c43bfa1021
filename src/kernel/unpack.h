/* What the packed codec's kernels take. Numbers are unsigned, in lanes of 2 or 4 bytes, and wrap.
 */
#ifndef AF_KERNEL_UNPACK_H
#define AF_KERNEL_UNPACK_H

#include "kernel/kernel.h"

enum {
    AF_MAX_SEGMENT_ITEMS = 8192,
    AF_BLOCK_NUMBERS = 32,
    AF_LONG_BLOCK_NUMBERS = 128, /* of method 1; they lie as four blocks of one width do */
    AF_BLOCK_BYTES_PER_BIT = AF_BLOCK_NUMBERS / 8,
    AF_UNPACK_SLACK = 16, /* bytes after the last block that may be loaded, and are not used */
};

/* What the numbers of a segment are computed in. */
typedef enum {
    AF_LANES_UINT16,
    AF_LANES_INT16,
    AF_LANES_INT32,
} af_lanes;

static inline size_t af_lane_size(af_lanes lanes)
{
    return lanes == AF_LANES_INT32 ? 4 : 2;
}

/* How a segment's numbers were made small. */
typedef struct {
    af_lanes lanes;
    bool has_gaps;
    uint32_t base;   /* is to be added to each */
    uint32_t before; /* with gaps, what the first is to be added to; else what stands for -1 */
} af_reduction;

/* What is left of them to be packed, with zeros to the end of the last block. */
typedef struct {
    af_reduction form;
    uint32_t numbers[AF_MAX_SEGMENT_ITEMS];
    uint8_t lengths[AF_MAX_SEGMENT_ITEMS]; /* in bits */
    uint8_t low_bytes[AF_MAX_SEGMENT_ITEMS];
    uint32_t spare[AF_MAX_SEGMENT_ITEMS];
} af_reduced;

typedef struct {
    size_t lane_size;
    size_t block_count;
    void *numbers; /* aligned for the lanes */
} af_blocks;

/* After `count` indices that ascend. */
static inline void af_note_gaps_copied(af_gaps *gaps, size_t count, int32_t first, int32_t last,
                                       af_index_check *check)
{
    check->unsorted |= first <= check->previous;
    check->out_of_range |= last >= check->width;
    check->previous = last;
    gaps->position += count;
    gaps->reached = (uint16_t)last;
}

/* Whether each number of that width lies within one lane's bytes, as vectors need. */
static inline bool af_is_quick_width(size_t lane_size, unsigned width)
{
    unsigned latest_start = width % 8 == 0 ? 0 : 8 - (width & -width);
    return latest_start + width <= 8 * lane_size;
}

#endif
