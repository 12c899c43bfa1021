/* Reads packed chunks. */
#include "codec/packed/packed.h"

#include "codec/blosc/blosc_frame.h"

#define SEGMENT_BYTES (AF_PACKED_SEGMENT * sizeof(uint32_t))

enum {
    LANE_ALIGNMENT = 64
};

/* A segment whose parts are known to lie within the chunk. */
typedef struct {
    af_packed_segment header;
    af_blocks blocks;
    const uint8_t *widths;
    const uint8_t *pairs;
    const uint8_t *positions;
    const uint8_t *addends;
    const uint8_t *stream;
} segment;

static size_t table_bytes(const af_packed_chunk *chunk)
{
    return (size_t)af_divide_up(chunk->count, AF_PACKED_SEGMENT) * AF_PACKED_END_BYTES;
}

/* Counted from the end of the table. */
static size_t segment_start(const af_packed_chunk *chunk, size_t number)
{
    return number ? af_load32(chunk->body.data + (number - 1) * AF_PACKED_END_BYTES) : 0;
}

annfeed_status af_packed_open(const af_step *step, af_bytes stored, af_packed_chunk *chunk,
                              annfeed_error *error)
{
    af_packed_header header;
    if (stored.size < sizeof header)
        return af_step_fail(step, error, "the chunk is too short to hold a header");
    memcpy(&header, af_take(&stored, sizeof header).data, sizeof header);
    if (header.method > AF_PACKED_WHOLE_NUMBERS || header.reserved != 0)
        return af_step_fail(step, error, "the chunk is damaged, or from a newer annfeed");
    *chunk = (af_packed_chunk){.method = header.method, .count = header.count, .body = stored};
    if (!af_dtype_find((char)header.item_kind, header.item_size, &chunk->dtype) ||
        (chunk->method == AF_PACKED_WHOLE_NUMBERS && !af_can_pack(chunk->dtype)))
        return af_step_fail(step, error, "the header names no type that it can hold");
    AF_TRY(af_step_check_size(step, (uint64_t)header.count * header.item_size, error));
    if (chunk->method == AF_PACKED_GENERAL)
        return ANNFEED_OK;
    size_t around = table_bytes(chunk) + AF_UNPACK_SLACK;
    size_t segments = table_bytes(chunk) / AF_PACKED_END_BYTES;
    if (stored.size < around + segments * sizeof(af_packed_segment) ||
        segment_start(chunk, segments) != stored.size - around)
        return af_step_fail(step, error, AF_DAMAGED_STREAM);
    return ANNFEED_OK;
}

af_step af_packed_general_step(const af_step *step, const af_packed_chunk *chunk)
{
    af_size_rule size = {(size_t)chunk->count * annfeed_dtype_size(chunk->dtype), true};
    return (af_step){{.kind = AF_CODEC_BLOSC}, "blosc", step->contexts, size, step->output};
}

static bool parse_segment(af_bytes bytes, size_t count, segment *part)
{
    af_packed_segment *header = &part->header;
    if (bytes.size < sizeof *header)
        return false;
    memcpy(header, af_take(&bytes, sizeof *header).data, sizeof *header);
    size_t lane_size = part->blocks.lane_size = af_lane_size(header->lanes);
    size_t blocks = part->blocks.block_count = (count + AF_BLOCK_NUMBERS - 1) / AF_BLOCK_NUMBERS;
    size_t pair_bytes = (size_t)header->short_pairs * AF_PACKED_PAIR_BYTES;
    size_t longs = header->long_patches;
    if (header->lanes > AF_LANES_INT32 || header->has_gaps > 1 || header->reserved != 0 ||
        bytes.size < blocks + pair_bytes + (sizeof(uint16_t) + lane_size) * longs)
        return false;
    part->widths = af_take(&bytes, blocks).data;
    part->pairs = af_take(&bytes, pair_bytes).data;
    part->positions = af_take(&bytes, sizeof(uint16_t) * longs).data;
    part->addends = af_take(&bytes, lane_size * longs).data;
    part->stream = bytes.data;
    uint32_t bits = 0;
    uint8_t widest = 0;
    for (size_t i = 0; i < blocks; i++) {
        bits += part->widths[i];
        widest = part->widths[i] > widest ? part->widths[i] : widest;
    }
    return widest <= 8 * lane_size && bytes.size == (size_t)bits * AF_BLOCK_BYTES_PER_BIT;
}

static inline void add_to_lane(size_t lane_size, void *numbers, size_t at, uint64_t addend)
{
    if (lane_size == 2)
        ((uint16_t *)numbers)[at] += (uint16_t)addend;
    else
        ((uint32_t *)numbers)[at] += (uint32_t)addend;
}

/* Short patches belong to the segment, not to their blocks, so that this is one long loop. */
static inline bool apply_patches(size_t lane_size, segment part, size_t count)
{
    size_t at = 0;
    for (const uint8_t *pair = part.pairs; pair < part.positions; pair += AF_PACKED_PAIR_BYTES) {
        size_t first = at + pair[0];
        uint64_t high_bits = pair[2];
        at = first + pair[1];
        if (at >= count)
            return false;
        add_to_lane(lane_size, part.blocks.numbers, first,
                    (high_bits & AF_PACKED_HIGH_MASK) << part.widths[first / AF_BLOCK_NUMBERS]);
        add_to_lane(lane_size, part.blocks.numbers, at,
                    high_bits >> AF_PACKED_HIGH_BITS << part.widths[at / AF_BLOCK_NUMBERS]);
    }
    for (size_t i = 0; i < part.header.long_patches; i++) {
        at = af_load16(part.positions + i * sizeof(uint16_t));
        if (at >= count)
            return false;
        const uint8_t *addend = part.addends + i * lane_size;
        add_to_lane(lane_size, part.blocks.numbers, at,
                    lane_size == 2 ? af_load16(addend) : af_load32(addend));
    }
    return true;
}

/* Lanes as large as an integer item are that item already. */
static annfeed_dtype span_dtype(annfeed_dtype dtype, af_packed_lanes lanes)
{
    static const annfeed_dtype LANE_TYPES[] = {ANNFEED_UINT16, ANNFEED_INT16, ANNFEED_INT32};
    bool is_wider = af_dtype_has_nan(dtype) || annfeed_dtype_size(dtype) > af_lane_size(lanes);
    return is_wider ? LANE_TYPES[lanes] : dtype;
}

/* `scratch` has room for SEGMENT_BYTES and LANE_ALIGNMENT. */
static bool decode_segment(const af_packed_chunk *chunk, size_t number, uint8_t *scratch,
                           af_gaps *gaps, af_span *span)
{
    size_t start = segment_start(chunk, number);
    size_t end = segment_start(chunk, number + 1);
    if (start > end || end > chunk->body.size - table_bytes(chunk) - AF_UNPACK_SLACK)
        return false;
    size_t first = number * AF_PACKED_SEGMENT;
    size_t count = af_min_size((size_t)chunk->count - first, AF_PACKED_SEGMENT);
    size_t item_size = annfeed_dtype_size(chunk->dtype);
    segment part = {.blocks.numbers = scratch + -(uintptr_t)scratch % LANE_ALIGNMENT};
    af_bytes bytes = {chunk->body.data + table_bytes(chunk) + start, end - start};
    if (!parse_segment(bytes, count, &part) || (part.blocks.lane_size == 4 && item_size < 4))
        return false;
    af_kernels->unpack(part.stream, part.widths, part.header.base, part.blocks);
    if (!(part.blocks.lane_size == 2 ? apply_patches(2, part, count)
                                     : apply_patches(4, part, count)))
        return false;
    annfeed_dtype dtype = span_dtype(chunk->dtype, part.header.lanes);
    bool leaves_gaps = gaps && part.header.has_gaps && dtype == ANNFEED_UINT16;
    uint16_t before = (uint16_t)part.header.before;
    if (leaves_gaps)
        *gaps = (af_gaps){part.blocks.numbers, part.blocks.block_count, before, 0, before};
    else if (part.header.has_gaps)
        af_kernels->add_up(part.header.before, part.blocks);
    if (item_size == 1)
        af_kernels->keep_low_bytes(part.blocks);
    *span = (af_span){.dtype = dtype,
                      .first = (int64_t)first,
                      .count = (int64_t)count,
                      .items = part.blocks.numbers,
                      .gaps = leaves_gaps ? gaps : NULL};
    return true;
}

annfeed_status af_packed_span(const af_step *step, const af_packed_chunk *chunk, int64_t item,
                              af_gaps *gaps, af_span *span, annfeed_error *error)
{
    AF_TRY(af_scratch_resize(step->output, SEGMENT_BYTES + LANE_ALIGNMENT, error));
    if (!decode_segment(chunk, (size_t)item / AF_PACKED_SEGMENT, step->output->data, gaps, span))
        return af_step_fail(step, error, AF_DAMAGED_STREAM);
    return ANNFEED_OK;
}

annfeed_status af_undo_packed(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    af_packed_chunk chunk;
    AF_TRY(af_packed_open(step, *bytes, &chunk, error));
    if (chunk.method == AF_PACKED_GENERAL) {
        af_step general = af_packed_general_step(step, &chunk);
        *bytes = chunk.body;
        return af_undo_blosc(&general, bytes, error);
    }
    size_t item_size = annfeed_dtype_size(chunk.dtype);
    size_t size = (size_t)chunk.count * item_size;
    AF_TRY(af_scratch_resize(step->output, size + SEGMENT_BYTES + LANE_ALIGNMENT, error));
    uint8_t *items = step->output->data;
    for (size_t first = 0; first < (size_t)chunk.count; first += AF_PACKED_SEGMENT) {
        af_span span;
        if (!decode_segment(&chunk, first / AF_PACKED_SEGMENT, items + size, NULL, &span))
            return af_step_fail(step, error, AF_DAMAGED_STREAM);
        af_copy_items(&span, span.first, span.count, items + first * item_size,
                      (af_output){.dtype = chunk.dtype});
    }
    *bytes = (af_bytes){items, size};
    return ANNFEED_OK;
}
