/* One segment of a packed chunk, as docs/internals/packed.md specifies it. */
#ifndef AF_CODEC_PACKED_SEGMENT_H
#define AF_CODEC_PACKED_SEGMENT_H

#include "base/arithmetic.h"
#include "kernel/set.h"

enum {
    AF_MAX_SEGMENT_BLOCKS = AF_MAX_SEGMENT_ITEMS / AF_BLOCK_NUMBERS,
    AF_SEGMENT_ROOM = 6 * AF_MAX_SEGMENT_ITEMS, /* more than the writer makes of any numbers */

    /* The two bytes that a segment starts with: its lanes, this flag, and its long patches. */
    AF_SEGMENT_HAS_GAPS = 4,
    AF_SEGMENT_FLAG_BITS = 3,
    AF_SEGMENT_OF_BLOSC = 3, /* all of them, when a frame follows */

    AF_WIDTH_CODES = 16,
    AF_WIDTH_GROUP =
        16, /* so many bytes of them are read at a time, which compilers make one vector of */
    AF_PATCH_DISTANCE_BITS = 6, /* the rest of a short patch's byte is its high bits */
    AF_PATCH_HIGH_BITS = 8 - AF_PATCH_DISTANCE_BITS,
    AF_MAX_PATCH_DISTANCE = (1 << AF_PATCH_DISTANCE_BITS) - 1,
};

/* 0 to 12, 16, 24 and 32. */
static inline uint8_t af_coded_width(uint8_t code)
{
    uint8_t beyond = (uint8_t)((uint8_t)(code > 11 ? code - 11 : 0) * 8);
    return beyond > code ? beyond : code;
}

/* A segment of whole numbers, whose parts are known to lie within its bytes. */
typedef struct {
    size_t count;
    af_lanes lanes;
    bool has_gaps;
    bool is_method_1; /* with long blocks, and short patches in pairs */
    uint32_t base;    /* added to each number */
    uint32_t before;  /* with gaps, what the first is added to; else what stands for -1, or 0 */
    const uint8_t *stream;
    af_bytes short_patches;
    size_t long_patches;
    const uint8_t *positions; /* of those, followed by their addends */
    uint8_t widths[AF_MAX_SEGMENT_BLOCKS];
} af_segment;

/* These are false for a malformed segment. The first takes it without its checksum.
 * AF_UNPACK_SLACK bytes after it can be read. */
bool af_segment_parse(af_bytes bytes, size_t count, af_segment *segment);
bool af_segment_parse_method_1(af_bytes bytes, size_t count, af_segment *segment);

/* How many of the numbers before that one need not be unpacked for it. */
static inline size_t af_segment_skippable(const af_segment *segment, size_t number)
{
    return segment->has_gaps || segment->is_method_1 ? 0 : number - number % AF_BLOCK_NUMBERS;
}

/* Writes at least the first `wanted` numbers, or their gaps, but anything for the `skipped` ones.
 * There is room for all its blocks. */
bool af_segment_unpack(const af_segment *segment, size_t skipped, size_t wanted, void *numbers);

/* segment_writer.c: the scratch memory of af_segment_write. */
size_t af_segment_scratch_size(void);

/* Returns how much of AF_SEGMENT_ROOM it took, or 0 unless each item is exactly an int32. */
size_t af_segment_write(af_bytes items, annfeed_dtype dtype, void *scratch, uint8_t *target);

#endif
