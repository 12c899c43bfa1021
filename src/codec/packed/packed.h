/* The packed codec, which docs/internals/packed.md specifies. A chunk is a head and segments that
 * can each be read, checked and decoded alone: whole numbers in blocks of one bit width, or a Blosc
 * frame. */
#ifndef AF_CODEC_PACKED_PACKED_H
#define AF_CODEC_PACKED_PACKED_H

#include "codec/packed/segment.h"
#include "codec/step/step.h"

enum {
    AF_USUAL_SEGMENTS = 32, /* in a chunk that is neither very short nor very long */
    AF_MIN_SEGMENT_ITEMS = 512,
    AF_PACKED_END_BYTES = sizeof(uint32_t),
};

/* The first two are no longer written. */
typedef enum {
    AF_PACKED_ONE_FRAME,
    AF_PACKED_UNCHECKED_SEGMENTS,
    AF_PACKED_CHECKED_SEGMENTS,
} af_packed_method;

typedef struct {
    uint8_t method;
    uint8_t item_kind; /* NumPy's letter */
    uint8_t item_size;
    uint8_t reserved;
    uint32_t count;
} af_packed_header;

_Static_assert(sizeof(af_packed_header) == 8, "no padding");

/* float16 is left out: widening whole numbers to it would be slower than Blosc. */
static inline bool af_can_pack(annfeed_dtype dtype)
{
    return dtype == ANNFEED_BOOL || af_dtype_is_integer(dtype) || dtype == ANNFEED_FLOAT32 ||
           dtype == ANNFEED_FLOAT64;
}

/* In a chunk of `count` items, with checked segments. */
static inline int64_t af_segment_items(int64_t count)
{
    int64_t blocks = af_divide_up(count, (int64_t)AF_USUAL_SEGMENTS * AF_BLOCK_NUMBERS);
    return af_min(af_max(blocks * AF_BLOCK_NUMBERS, AF_MIN_SEGMENT_ITEMS), AF_MAX_SEGMENT_ITEMS);
}

/* The header, the table of the segments' ends, and the checksum of both. */
static inline size_t af_packed_head_size(int64_t count)
{
    size_t segments = (size_t)af_divide_up(count, af_segment_items(count));
    return sizeof(af_packed_header) + segments * AF_PACKED_END_BYTES + AF_CHECKSUM_BYTES;
}

typedef struct {
    af_packed_method method;
    annfeed_dtype dtype;
    int64_t count;
    int64_t segment_items;
    const uint8_t *table;
    /* The one frame; or the segments that are at hand, with AF_UNPACK_SLACK bytes after them. */
    af_bytes body;
    size_t body_start; /* counted, as the table does, from the first segment */
} af_packed_chunk;

static inline size_t af_segment_start(const af_packed_chunk *chunk, int64_t number)
{
    return number ? af_load32(chunk->table + (number - 1) * AF_PACKED_END_BYTES) : 0;
}

af_undo af_undo_packed;

/* Checks the header against the stored bytes and the step's size rule. */
AF_MUST_USE annfeed_status af_packed_open(const af_step *step, af_bytes stored,
                                          af_packed_chunk *chunk, annfeed_error *error);

/* Whether these af_packed_head_size bytes are the sound head of such a chunk. */
bool af_packed_head_is_sound(af_bytes head, annfeed_dtype dtype, int64_t count);

/* Whether segments first .. end - 1 are at hand and pass their checksums. Whoever has the whole
 * chunk has its checksum, and does not need theirs. */
bool af_packed_segments_are_sound(const af_packed_chunk *chunk, int64_t first, int64_t end);

/* The step that undoes `count` of the chunk's items from a Blosc frame. */
af_step af_packed_blosc_step(const af_step *step, const af_packed_chunk *chunk, int64_t count);

/* Decodes a span that holds `item` into the step's output, perhaps no further than `until`. The
 * span may have a narrower type than the chunk's, and may use `gaps` unless that is NULL. */
AF_MUST_USE annfeed_status af_packed_span(const af_step *step, const af_packed_chunk *chunk,
                                          int64_t item, int64_t until, af_gaps *gaps, af_span *span,
                                          annfeed_error *error);

/* packed_writer.c: appends a chunk. */
AF_MUST_USE annfeed_status af_packed_write(af_bytes items, annfeed_dtype dtype, af_buffer *scratch,
                                           af_buffer *output, annfeed_error *error);

#endif
