/* The packed codec, which docs/packed.md specifies: whole numbers, or the gaps between them, in
 * blocks of one bit width each. A chunk of anything else holds a Blosc frame. */
#ifndef AF_CODEC_PACKED_PACKED_H
#define AF_CODEC_PACKED_PACKED_H

#include "codec/step/step.h"
#include "kernel/unpack.h"

enum {
    AF_PACKED_SEGMENT = 8192, /* numbers; unpacked, they stay in a core's first cache */
    AF_PACKED_SEGMENT_BLOCKS = AF_PACKED_SEGMENT / AF_BLOCK_NUMBERS,
    AF_PACKED_PAIR_BYTES = 3,
    AF_PACKED_HIGH_BITS = 4, /* of a short patch */
    AF_PACKED_HIGH_MASK = (1 << AF_PACKED_HIGH_BITS) - 1,
    AF_PACKED_END_BYTES = sizeof(uint32_t),
};

typedef enum {
    AF_PACKED_GENERAL,
    AF_PACKED_WHOLE_NUMBERS,
} af_packed_method;

/* What the numbers of a segment are computed in. */
typedef enum {
    AF_LANES_UINT16,
    AF_LANES_INT16,
    AF_LANES_INT32,
} af_packed_lanes;

typedef struct {
    uint8_t method;
    uint8_t item_kind; /* NumPy's letter */
    uint8_t item_size;
    uint8_t reserved;
    uint32_t count;
} af_packed_header;

/* Followed by a width for each block, the pairs of short patches, the long patches' positions,
 * their addends, and the blocks. A pair is two distances, then two sets of high bits in a byte. */
typedef struct {
    uint8_t lanes;
    uint8_t has_gaps;
    uint16_t short_pairs;
    uint16_t long_patches;
    uint16_t reserved;
    uint32_t base;   /* added to each number */
    uint32_t before; /* with gaps, what the first is added to */
} af_packed_segment;

_Static_assert(sizeof(af_packed_header) == 8 && sizeof(af_packed_segment) == 16, "no padding");

static inline size_t af_lane_size(af_packed_lanes lanes)
{
    return lanes == AF_LANES_INT32 ? 4 : 2;
}

/* float16 is left out: widening whole numbers to it would be slower than Blosc. */
static inline bool af_can_pack(annfeed_dtype dtype)
{
    return dtype == ANNFEED_BOOL || af_dtype_is_integer(dtype) || dtype == ANNFEED_FLOAT32 ||
           dtype == ANNFEED_FLOAT64;
}

typedef struct {
    af_packed_method method;
    annfeed_dtype dtype;
    int64_t count;
    /* The Blosc frame; or where each segment ends, the segments, and AF_UNPACK_SLACK zeros. */
    af_bytes body;
} af_packed_chunk;

af_undo af_undo_packed;

/* Checks the header against the stored bytes and the step's size rule. */
AF_MUST_USE annfeed_status af_packed_open(const af_step *step, af_bytes stored,
                                          af_packed_chunk *chunk, annfeed_error *error);

/* The step that undoes the body of a chunk that is not whole numbers. */
af_step af_packed_general_step(const af_step *step, const af_packed_chunk *chunk);

/* For whole numbers: decodes the segment that holds `item` into the step's output. The span may
 * have a narrower type than the chunk's, and may use `gaps` unless that is NULL. */
AF_MUST_USE annfeed_status af_packed_span(const af_step *step, const af_packed_chunk *chunk,
                                          int64_t item, af_gaps *gaps, af_span *span,
                                          annfeed_error *error);

/* packed_writer.c: appends the header and, if `packed` comes back true, the body. Otherwise a
 * Blosc frame of the items must follow. */
AF_MUST_USE annfeed_status af_packed_write(af_bytes items, annfeed_dtype dtype, af_buffer *scratch,
                                           af_buffer *output, bool *packed, annfeed_error *error);

#endif
