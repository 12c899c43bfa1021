/* Reads packed chunks. */
#include "codec/packed/packed.h"

#include "codec/blosc/blosc_frame.h"

enum {
    LANE_ALIGNMENT = 64,
    /* Of several segments, so that few rows are written in two parts. Unpacked, they stay in a
     * core's first cache. */
    SPAN_ITEMS = 9216,
    MIN_SEGMENT_BYTES = 10,
};

#define SPAN_BYTES (SPAN_ITEMS * sizeof(uint32_t) + 2 * (size_t)LANE_ALIGNMENT)

static size_t checksum_bytes(const af_packed_chunk *chunk)
{
    return chunk->method == AF_PACKED_CHECKED_SEGMENTS ? AF_CHECKSUM_BYTES : 0;
}

annfeed_status af_packed_open(const af_step *step, af_bytes stored, af_packed_chunk *chunk,
                              annfeed_error *error)
{
    af_packed_header header;
    if (stored.size < sizeof header)
        return af_step_fail(step, error, "the chunk is too short to hold a header");
    memcpy(&header, af_take(&stored, sizeof header).data, sizeof header);
    if (header.method > AF_PACKED_CHECKED_SEGMENTS || header.reserved != 0)
        return af_step_fail(step, error, "the chunk is damaged, or from a newer annfeed");
    bool is_unchecked = header.method == AF_PACKED_UNCHECKED_SEGMENTS;
    *chunk = (af_packed_chunk){
        .method = header.method,
        .count = header.count,
        .segment_items = is_unchecked ? AF_MAX_SEGMENT_ITEMS : af_segment_items(header.count),
        .table = stored.data,
        .body = stored,
    };
    if (!af_dtype_find((char)header.item_kind, header.item_size, &chunk->dtype))
        return af_step_fail(step, error, "the header names no type that it can hold");
    AF_TRY(af_step_check_size(step, (uint64_t)header.count * header.item_size, error));
    if (chunk->method == AF_PACKED_ONE_FRAME)
        return ANNFEED_OK;
    int64_t segments = af_divide_up(chunk->count, chunk->segment_items);
    size_t rest_of_head = (size_t)segments * AF_PACKED_END_BYTES + checksum_bytes(chunk);
    if (stored.size < rest_of_head + (size_t)segments * MIN_SEGMENT_BYTES + AF_UNPACK_SLACK)
        return af_step_fail(step, error, AF_DAMAGED_STREAM);
    af_take(&chunk->body, rest_of_head);
    chunk->body.size -= AF_UNPACK_SLACK;
    return af_segment_start(chunk, segments) == chunk->body.size
               ? ANNFEED_OK
               : af_step_fail(step, error, AF_DAMAGED_STREAM);
}

static bool is_followed_by_checksum(af_bytes bytes)
{
    return af_crc32c(0, bytes) == af_load32(bytes.data + bytes.size);
}

bool af_packed_head_is_sound(af_bytes head, annfeed_dtype dtype, int64_t count)
{
    af_packed_header expected = {AF_PACKED_CHECKED_SEGMENTS, (uint8_t)af_dtype_kind(dtype),
                                 (uint8_t)annfeed_dtype_size(dtype), .count = (uint32_t)count};
    return memcmp(head.data, &expected, sizeof expected) == 0 &&
           is_followed_by_checksum((af_bytes){head.data, head.size - AF_CHECKSUM_BYTES});
}

/* Gives it without any checksum. False unless it is at hand. */
static bool find_segment(const af_packed_chunk *chunk, int64_t number, af_bytes *bytes)
{
    size_t start = af_segment_start(chunk, number);
    size_t end = af_segment_start(chunk, number + 1);
    if (start < chunk->body_start || end < start + MIN_SEGMENT_BYTES ||
        end - chunk->body_start > chunk->body.size)
        return false;
    *bytes = (af_bytes){chunk->body.data + (start - chunk->body_start),
                        end - start - checksum_bytes(chunk)};
    return true;
}

bool af_packed_segments_are_sound(const af_packed_chunk *chunk, int64_t first, int64_t end)
{
    af_bytes bytes;
    while (first < end && find_segment(chunk, first, &bytes) && is_followed_by_checksum(bytes))
        first++;
    return first == end;
}

af_step af_packed_blosc_step(const af_step *step, const af_packed_chunk *chunk, int64_t count)
{
    af_size_rule size = {(size_t)count * annfeed_dtype_size(chunk->dtype), true};
    return (af_step){{.kind = AF_CODEC_BLOSC}, "blosc", step->contexts, size, step->output};
}

static int64_t items_in(const af_packed_chunk *chunk, int64_t number)
{
    return af_min(chunk->count - number * chunk->segment_items, chunk->segment_items);
}

static bool parse_numbers(const af_packed_chunk *chunk, int64_t number, af_segment *segment)
{
    af_bytes bytes;
    return af_can_pack(chunk->dtype) && find_segment(chunk, number, &bytes) &&
           (chunk->method == AF_PACKED_CHECKED_SEGMENTS
                ? af_segment_parse
                : af_segment_parse_method_1)(bytes, (size_t)items_in(chunk, number), segment) &&
           (segment->lanes != AF_LANES_INT32 || annfeed_dtype_size(chunk->dtype) >= 4);
}

/* Lanes as large as an integer item are that item already. */
static annfeed_dtype span_dtype(annfeed_dtype dtype, af_lanes lanes)
{
    static const annfeed_dtype LANE_TYPES[] = {ANNFEED_UINT16, ANNFEED_INT16, ANNFEED_INT32};
    bool is_wider = af_dtype_has_nan(dtype) || annfeed_dtype_size(dtype) > af_lane_size(lanes);
    return is_wider ? LANE_TYPES[lanes] : dtype;
}

/* The numbers of one or more segments that are alike, side by side. */
typedef struct {
    af_lanes lanes;
    bool has_gaps;
    uint32_t before;
    size_t skipped; /* the first of them, which are not there */
    size_t count;
    uint8_t *numbers;
} unpacked;

/* Of the numbers from that segment's start, those from `first` to `wanted` are needed. */
static bool unpack_segments(const af_packed_chunk *chunk, int64_t number, size_t first,
                            size_t wanted, unpacked *all)
{
    af_segment segment;
    if (!parse_numbers(chunk, number, &segment))
        return false;
    *all = (unpacked){
        segment.lanes, segment.has_gaps, segment.before, af_segment_skippable(&segment, first), 0,
        all->numbers};
    size_t lane_size = af_lane_size(all->lanes);
    size_t each = (size_t)chunk->segment_items;
    for (uint16_t reached = (uint16_t)all->before;; number++) {
        if (all->count > 0 && (!parse_numbers(chunk, number, &segment) ||
                               segment.lanes != all->lanes || segment.has_gaps != all->has_gaps))
            return true;
        size_t count = af_min_size(segment.count, wanted - all->count);
        if (!af_segment_unpack(&segment, all->count ? 0 : all->skipped, count,
                               all->numbers + all->count * lane_size))
            return false;
        if (all->count > 0 && all->has_gaps) { /* they go on from this segment's own start */
            uint16_t *gaps = (uint16_t *)all->numbers + all->count;
            reached += af_kernels->sum_gaps(gaps - each, each);
            gaps[0] += (uint16_t)(segment.before - reached);
        }
        all->count += count;
        if (all->count == wanted || all->count + each > SPAN_ITEMS || lane_size > 2)
            return true;
    }
}

static void point_at_numbers(const unpacked *all, annfeed_dtype dtype, af_gaps *gaps, af_span *span)
{
    size_t lane_size = af_lane_size(all->lanes), count = all->count - all->skipped;
    af_blocks blocks = {lane_size, af_round_up(count, AF_BLOCK_NUMBERS) / AF_BLOCK_NUMBERS,
                        all->numbers + all->skipped * lane_size};
    *span = (af_span){span_dtype(dtype, all->lanes), (int64_t)all->skipped, (int64_t)count,
                      .items = blocks.numbers};
    if (gaps && all->has_gaps && span->dtype == ANNFEED_UINT16) {
        uint16_t before = (uint16_t)all->before;
        *gaps = (af_gaps){blocks.numbers, blocks.block_count, before, 0, before};
        span->gaps = gaps;
    } else if (all->has_gaps) {
        af_kernels->add_up(all->before, blocks);
    }
    if (annfeed_dtype_size(dtype) == 1)
        af_kernels->keep_low_bytes(blocks);
}

static annfeed_status blosc_span(const af_step *step, af_bytes stored, annfeed_dtype dtype,
                                 int64_t item, af_span *span, annfeed_error *error)
{
    size_t item_size = annfeed_dtype_size(dtype);
    int64_t count = (int64_t)(step->size.limit / item_size);
    af_blosc_frame frame;
    AF_TRY(af_blosc_open(step, stored, &frame, error));
    if (af_blosc_has_spans(&frame, item_size))
        return af_blosc_span(step, &frame, dtype, item, count, span, error);
    AF_TRY(af_undo_blosc(step, &stored, error));
    *span = (af_span){dtype, 0, count, .items = stored.data};
    return ANNFEED_OK;
}

annfeed_status af_packed_span(const af_step *step, const af_packed_chunk *chunk, int64_t item,
                              int64_t until, af_gaps *gaps, af_span *span, annfeed_error *error)
{
    int64_t number = item / chunk->segment_items;
    int64_t first = number * chunk->segment_items;
    af_bytes bytes;
    if (chunk->method == AF_PACKED_CHECKED_SEGMENTS && find_segment(chunk, number, &bytes) &&
        af_load16(af_take(&bytes, sizeof(uint16_t)).data) == AF_SEGMENT_OF_BLOSC) {
        af_step blosc = af_packed_blosc_step(step, chunk, items_in(chunk, number));
        AF_TRY(blosc_span(&blosc, bytes, chunk->dtype, item - first, span, error));
    } else {
        AF_TRY(af_scratch_resize(step->output, SPAN_BYTES, error));
        uint8_t *scratch = step->output->data;
        unpacked all = {.numbers = scratch + -(uintptr_t)scratch % LANE_ALIGNMENT};
        if (!unpack_segments(chunk, number, (size_t)(item - first), (size_t)(until - first), &all))
            return af_step_fail(step, error, AF_DAMAGED_STREAM);
        point_at_numbers(&all, chunk->dtype, gaps, span);
    }
    span->first += first;
    return ANNFEED_OK;
}

annfeed_status af_undo_packed(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    af_packed_chunk chunk;
    AF_TRY(af_packed_open(step, *bytes, &chunk, error));
    if (chunk.method == AF_PACKED_ONE_FRAME) {
        af_step blosc = af_packed_blosc_step(step, &chunk, chunk.count);
        *bytes = chunk.body;
        return af_undo_blosc(&blosc, bytes, error);
    }
    size_t item_size = annfeed_dtype_size(chunk.dtype);
    AF_TRY(af_scratch_resize(step->output, (size_t)chunk.count * item_size, error));
    af_step spans = *step;
    spans.output = &step->contexts->block;
    af_span span;
    for (int64_t item = 0; item < chunk.count; item += span.count) {
        AF_TRY(af_packed_span(&spans, &chunk, item, chunk.count, NULL, &span, error));
        af_copy_items(&span, item, span.count, step->output->data + (size_t)item * item_size,
                      (af_output){.dtype = chunk.dtype});
    }
    *bytes = af_buffer_bytes(step->output);
    return ANNFEED_OK;
}
