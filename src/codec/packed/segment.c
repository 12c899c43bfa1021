#include "codec/packed/segment.h"

enum {
    METHOD_1_HEADER_BYTES = 16,
    PAIR_BYTES = 3,
    PAIR_HIGH_BITS = 4,
};

static size_t blocks_for(size_t count)
{
    return (count + AF_BLOCK_NUMBERS - 1) / AF_BLOCK_NUMBERS;
}

/* What is known of a segment's blocks from their widths. */
typedef struct {
    uint16_t bits;
    uint8_t widest;
} width_totals;

static size_t long_patch_bytes(const af_segment *segment)
{
    return segment->long_patches * (sizeof(uint16_t) + af_lane_size(segment->lanes));
}

static uint32_t load_lane(const uint8_t *bytes, size_t lane_size)
{
    return lane_size == 2 ? af_load16(bytes) : af_load32(bytes);
}

/* Goes on to the end of a group, for which the slack after a segment allows. Loading the widths
 * again to add them up would wait for all the stores that are still on their way to a batch. */
static width_totals read_widths(const uint8_t *restrict codes, size_t blocks,
                                uint8_t *restrict widths)
{
    width_totals totals = {0};
    uint8_t lows = (uint8_t)((blocks + 1) / 2), highs = (uint8_t)(blocks / 2), number = 0;
    for (size_t i = 0, end = af_round_up(lows, AF_WIDTH_GROUP); i < end; i++, number++) {
        uint8_t low = (uint8_t)(af_coded_width(codes[i] % AF_WIDTH_CODES) & -(number < lows));
        uint8_t high = (uint8_t)(af_coded_width(codes[i] / AF_WIDTH_CODES) & -(number < highs));
        widths[2 * i] = low;
        widths[2 * i + 1] = high;
        totals.bits += (uint8_t)(low + high);
        uint8_t wider = low > high ? low : high;
        totals.widest = wider > totals.widest ? wider : totals.widest;
    }
    return totals;
}

bool af_segment_parse(af_bytes bytes, size_t count, af_segment *segment)
{
    if (bytes.size < sizeof(uint16_t))
        return false;
    unsigned form = af_load16(af_take(&bytes, sizeof(uint16_t)).data);
    segment->count = count;
    segment->lanes = form % AF_SEGMENT_HAS_GAPS;
    segment->has_gaps = form & AF_SEGMENT_HAS_GAPS;
    segment->is_method_1 = false;
    segment->long_patches = form >> AF_SEGMENT_FLAG_BITS;
    size_t lane_size = af_lane_size(segment->lanes);
    size_t code_bytes = (blocks_for(count) + 1) / 2;
    if (segment->lanes > AF_LANES_INT32 || bytes.size < 2 * lane_size + code_bytes)
        return false;
    segment->base = load_lane(af_take(&bytes, lane_size).data, lane_size);
    segment->before = load_lane(af_take(&bytes, lane_size).data, lane_size);
    width_totals totals =
        read_widths(af_take(&bytes, code_bytes).data, blocks_for(count), segment->widths);
    size_t stream_size = (size_t)totals.bits * AF_BLOCK_BYTES_PER_BIT;
    if (totals.widest > 8 * lane_size || stream_size + long_patch_bytes(segment) > bytes.size)
        return false;
    segment->stream = af_take(&bytes, stream_size).data;
    segment->positions = af_take(&bytes, long_patch_bytes(segment)).data;
    segment->short_patches = bytes;
    return true;
}

/* As read_widths, where each has a byte. */
static width_totals copy_widths(const uint8_t *restrict stored, size_t blocks,
                                uint8_t *restrict widths)
{
    width_totals totals = {0};
    uint8_t number = 0;
    for (size_t i = 0, end = af_round_up(blocks, AF_WIDTH_GROUP); i < end; i++, number++) {
        uint8_t width = widths[i] = (uint8_t)(stored[i] & -(number < (uint8_t)blocks));
        totals.bits += width;
        totals.widest = width > totals.widest ? width : totals.widest;
    }
    return totals;
}

bool af_segment_parse_method_1(af_bytes bytes, size_t count, af_segment *segment)
{
    if (bytes.size < METHOD_1_HEADER_BYTES)
        return false;
    const uint8_t *header = af_take(&bytes, METHOD_1_HEADER_BYTES).data;
    segment->count = count;
    segment->lanes = header[0];
    segment->has_gaps = header[1];
    segment->is_method_1 = true;
    segment->long_patches = af_load16(header + 4);
    segment->base = af_load32(header + 8);
    segment->before = af_load32(header + 12);
    size_t blocks = af_round_up(count, AF_LONG_BLOCK_NUMBERS) / AF_LONG_BLOCK_NUMBERS;
    size_t pair_bytes = (size_t)af_load16(header + 2) * PAIR_BYTES;
    if (header[0] > AF_LANES_INT32 || header[1] > 1 || af_load16(header + 6) != 0 ||
        bytes.size < blocks + pair_bytes + long_patch_bytes(segment))
        return false;
    width_totals totals = copy_widths(af_take(&bytes, blocks).data, blocks, segment->widths);
    segment->short_patches = af_take(&bytes, pair_bytes);
    segment->positions = af_take(&bytes, long_patch_bytes(segment)).data;
    segment->stream = bytes.data;
    return totals.widest <= 8 * af_lane_size(segment->lanes) &&
           bytes.size == totals.bits * (size_t)AF_LONG_BLOCK_NUMBERS / 8;
}

static inline void add_to_lane(size_t lane_size, void *numbers, size_t at, uint64_t addend)
{
    if (lane_size == 2)
        ((uint16_t *)numbers)[at] += (uint16_t)addend;
    else
        ((uint32_t *)numbers)[at] += (uint32_t)addend;
}

/* Returns the patch's position. */
static inline size_t apply_one(size_t lane_size, const af_segment *segment, size_t at,
                               uint8_t patch, void *numbers)
{
    at += patch & AF_MAX_PATCH_DISTANCE;
    uint64_t high_bits = patch >> AF_PATCH_DISTANCE_BITS;
    add_to_lane(lane_size, numbers, at, high_bits << segment->widths[at / AF_BLOCK_NUMBERS]);
    return at;
}

static inline size_t sum_of_distances(uint64_t eight)
{
    uint64_t mask = AF_MAX_PATCH_DISTANCE * 0x0001000100010001U;
    return ((eight & mask) + (eight >> 8 & mask)) * 0x0001000100010001U >> 48;
}

/* Short patches belong to the segment, not to their blocks, so that this is one long loop. Eight
 * are loaded at once, since in most virtual machines a load waits for the addresses of all earlier
 * stores. */
static inline bool apply_short(size_t lane_size, const af_segment *segment, size_t skipped,
                               size_t wanted, void *numbers)
{
    const uint8_t *patch = segment->short_patches.data;
    const uint8_t *end = patch + segment->short_patches.size;
    size_t at = 0;
    for (size_t next;
         end - patch >= 8 && (next = at + sum_of_distances(af_load64(patch))) < skipped; patch += 8)
        at = next;
    for (uint64_t eight;
         end - patch >= 8 && at + sum_of_distances(eight = af_load64(patch)) < wanted; patch += 8) {
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++, eight >>= 8)
            at = apply_one(lane_size, segment, at, (uint8_t)eight, numbers);
    }
    for (; patch < end && at + (*patch & AF_MAX_PATCH_DISTANCE) < wanted; patch++)
        at = apply_one(lane_size, segment, at, *patch, numbers);
    return patch == end || wanted < segment->count;
}

/* For the same reason, each pair is loaded before the last one's stores. */
static inline bool apply_pairs(size_t lane_size, const af_segment *segment, void *numbers)
{
    const uint8_t *stored = segment->short_patches.data;
    const uint8_t *end = stored + segment->short_patches.size;
    size_t count = segment->count;
    uint32_t next = af_load32(stored);
    for (size_t at = 0; stored < end; stored += PAIR_BYTES) {
        uint32_t pair = next;
        next = af_load32(stored + PAIR_BYTES);
        size_t first = at + (uint8_t)pair;
        uint64_t high_bits = (uint8_t)(pair >> 16);
        at = first + (uint8_t)(pair >> 8);
        if (at >= count)
            return false;
        uint64_t one = high_bits % (1 << PAIR_HIGH_BITS)
                       << segment->widths[first / AF_LONG_BLOCK_NUMBERS];
        uint64_t other = high_bits >> PAIR_HIGH_BITS << segment->widths[at / AF_LONG_BLOCK_NUMBERS];
        add_to_lane(lane_size, numbers, first, one);
        add_to_lane(lane_size, numbers, at, other);
    }
    return true;
}

static inline bool apply_patches(size_t lane_size, const af_segment *segment, size_t skipped,
                                 size_t wanted, void *numbers)
{
    const uint8_t *addends = segment->positions + segment->long_patches * sizeof(uint16_t);
    for (size_t i = 0; i < segment->long_patches; i++) {
        size_t at = af_load16(segment->positions + i * sizeof(uint16_t));
        if (at >= segment->count)
            return false;
        add_to_lane(lane_size, numbers, at, load_lane(addends + i * lane_size, lane_size));
    }
    return segment->is_method_1 ? apply_pairs(lane_size, segment, numbers)
                                : apply_short(lane_size, segment, skipped, wanted, numbers);
}

bool af_segment_unpack(const af_segment *segment, size_t skipped, size_t wanted, void *numbers)
{
    size_t lane_size = af_lane_size(segment->lanes), first = skipped / AF_BLOCK_NUMBERS;
    uint16_t skipped_bits = 0;
    for (size_t block = 0; block < first; block++)
        skipped_bits += segment->widths[block];
    af_blocks blocks = {lane_size, blocks_for(wanted) - first,
                        (uint8_t *)numbers + skipped * lane_size};
    (segment->is_method_1 ? af_kernels->unpack_long : af_kernels->unpack)(
        segment->stream + (size_t)skipped_bits * AF_BLOCK_BYTES_PER_BIT, segment->widths + first,
        segment->base, &blocks);
    bool is_sound = lane_size == 2 ? apply_patches(2, segment, skipped, wanted, numbers)
                                   : apply_patches(4, segment, skipped, wanted, numbers);
    if (segment->lanes == AF_LANES_INT16 && segment->before != 0 && !segment->has_gaps &&
        !segment->is_method_1)
        af_kernels->restore_missing((uint16_t)segment->before, blocks);
    return is_sound;
}
