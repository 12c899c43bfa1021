#include "codec/packed/segment.h"

enum {
    METHOD_1_HEADER_BYTES = 16,
    METHOD_1_BLOCK = 128, /* its bits lie as those of four of today's blocks with one width */
    PAIR_BYTES = 3,
    PAIR_HIGH_BITS = 4,
};

static size_t blocks_for(size_t count)
{
    return (count + AF_BLOCK_NUMBERS - 1) / AF_BLOCK_NUMBERS;
}

/* SIZE_MAX if a block is wider than the lanes. */
static size_t stream_bytes(const af_segment *segment, size_t blocks)
{
    uint16_t bits = 0;
    uint8_t widest = 0;
    for (size_t i = 0; i < blocks; i++) {
        bits += segment->widths[i];
        widest = segment->widths[i] > widest ? segment->widths[i] : widest;
    }
    return widest > 8 * af_lane_size(segment->lanes) ? SIZE_MAX
                                                     : (size_t)bits * AF_BLOCK_BYTES_PER_BIT;
}

static size_t long_patch_bytes(const af_segment *segment)
{
    return segment->long_patches * (sizeof(uint16_t) + af_lane_size(segment->lanes));
}

static uint32_t load_lane(const uint8_t *bytes, size_t lane_size)
{
    return lane_size == 2 ? af_load16(bytes) : af_load32(bytes);
}

static void read_widths(const uint8_t *restrict codes, size_t count, uint8_t *restrict widths)
{
    for (size_t i = 0; i < count; i++) {
        widths[2 * i] = af_coded_width(codes[i] % AF_WIDTH_CODES);
        widths[2 * i + 1] = af_coded_width(codes[i] / AF_WIDTH_CODES);
    }
}

bool af_segment_parse(af_bytes bytes, size_t count, af_segment *segment)
{
    if (bytes.size < sizeof(uint16_t))
        return false;
    unsigned form = af_load16(af_take(&bytes, sizeof(uint16_t)).data);
    segment->count = count;
    segment->lanes = form % AF_SEGMENT_HAS_GAPS;
    segment->has_gaps = form & AF_SEGMENT_HAS_GAPS;
    segment->has_pairs = false;
    segment->long_patches = form >> AF_SEGMENT_FLAG_BITS;
    size_t lane_size = af_lane_size(segment->lanes);
    size_t code_bytes = (blocks_for(count) + 1) / 2;
    if (segment->lanes > AF_LANES_INT32 || bytes.size < 2 * lane_size + code_bytes)
        return false;
    segment->base = load_lane(af_take(&bytes, lane_size).data, lane_size);
    segment->before = load_lane(af_take(&bytes, lane_size).data, lane_size);
    read_widths(af_take(&bytes, code_bytes).data, code_bytes, segment->widths);
    size_t stream_size = stream_bytes(segment, blocks_for(count));
    if (stream_size > bytes.size || bytes.size - stream_size < long_patch_bytes(segment))
        return false;
    segment->stream = af_take(&bytes, stream_size).data;
    segment->positions = af_take(&bytes, long_patch_bytes(segment)).data;
    segment->short_patches = bytes;
    return true;
}

bool af_segment_parse_method_1(af_bytes bytes, size_t count, af_segment *segment)
{
    if (bytes.size < METHOD_1_HEADER_BYTES)
        return false;
    const uint8_t *header = af_take(&bytes, METHOD_1_HEADER_BYTES).data;
    *segment = (af_segment){count,
                            .lanes = header[0],
                            .has_gaps = header[1],
                            .has_pairs = true,
                            .long_patches = af_load16(header + 4),
                            .base = af_load32(header + 8),
                            .before = af_load32(header + 12)};
    size_t stored_widths = af_round_up(count, METHOD_1_BLOCK) / METHOD_1_BLOCK;
    size_t pair_bytes = (size_t)af_load16(header + 2) * PAIR_BYTES;
    if (header[0] > AF_LANES_INT32 || header[1] > 1 || af_load16(header + 6) != 0 ||
        bytes.size < stored_widths + pair_bytes + long_patch_bytes(segment))
        return false;
    const uint8_t *widths = af_take(&bytes, stored_widths).data;
    size_t share = METHOD_1_BLOCK / AF_BLOCK_NUMBERS;
    for (size_t i = 0; i < stored_widths; i++)
        memset(segment->widths + i * share, widths[i], share);
    segment->short_patches = af_take(&bytes, pair_bytes);
    segment->positions = af_take(&bytes, long_patch_bytes(segment)).data;
    segment->stream = bytes.data;
    return bytes.size == stream_bytes(segment, stored_widths * share);
}

static inline void add_to_lane(size_t lane_size, void *numbers, size_t at, uint64_t addend)
{
    if (lane_size == 2)
        ((uint16_t *)numbers)[at] += (uint16_t)addend;
    else
        ((uint32_t *)numbers)[at] += (uint32_t)addend;
}

/* Short patches belong to the segment, not to their blocks, so that this is one long loop. */
static inline bool apply_short(size_t lane_size, const af_segment *segment, size_t wanted,
                               void *numbers)
{
    const uint8_t *patch = segment->short_patches.data;
    const uint8_t *end = patch + segment->short_patches.size;
    for (size_t at = 0; patch < end; patch++) {
        uint64_t byte = *patch;
        at += byte & AF_MAX_PATCH_DISTANCE;
        if (at >= wanted)
            return wanted < segment->count;
        add_to_lane(lane_size, numbers, at,
                    byte >> AF_PATCH_DISTANCE_BITS << segment->widths[at / AF_BLOCK_NUMBERS]);
    }
    return true;
}

static inline bool apply_pairs(size_t lane_size, const af_segment *segment, void *numbers)
{
    const uint8_t *pair = segment->short_patches.data;
    const uint8_t *end = pair + segment->short_patches.size;
    for (size_t at = 0; pair < end; pair += PAIR_BYTES) {
        size_t first = at + pair[0];
        uint64_t high_bits = pair[2];
        at = first + pair[1];
        if (at >= segment->count)
            return false;
        add_to_lane(lane_size, numbers, first,
                    high_bits % (1 << PAIR_HIGH_BITS) << segment->widths[first / AF_BLOCK_NUMBERS]);
        add_to_lane(lane_size, numbers, at,
                    high_bits >> PAIR_HIGH_BITS << segment->widths[at / AF_BLOCK_NUMBERS]);
    }
    return true;
}

static inline bool apply_patches(size_t lane_size, const af_segment *segment, size_t wanted,
                                 void *numbers)
{
    const uint8_t *addends = segment->positions + segment->long_patches * sizeof(uint16_t);
    for (size_t i = 0; i < segment->long_patches; i++) {
        size_t at = af_load16(segment->positions + i * sizeof(uint16_t));
        if (at >= segment->count)
            return false;
        add_to_lane(lane_size, numbers, at, load_lane(addends + i * lane_size, lane_size));
    }
    return segment->has_pairs ? apply_pairs(lane_size, segment, numbers)
                              : apply_short(lane_size, segment, wanted, numbers);
}

bool af_segment_unpack(const af_segment *segment, size_t wanted, void *numbers)
{
    af_blocks blocks = {af_lane_size(segment->lanes), blocks_for(wanted), numbers};
    af_kernels->unpack(segment->stream, segment->widths, segment->base, blocks);
    return blocks.lane_size == 2 ? apply_patches(2, segment, wanted, numbers)
                                 : apply_patches(4, segment, wanted, numbers);
}
