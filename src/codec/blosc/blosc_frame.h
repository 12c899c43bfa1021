/* Blosc 1 frames, read a block at a time and with the byte shuffle left in place. */
#ifndef AF_CODEC_BLOSC_BLOSC_FRAME_H
#define AF_CODEC_BLOSC_BLOSC_FRAME_H

#include "codec/compressors/compressors.h"
#include "codec/filters/filters.h"

enum {
    AF_BLOSC_HEADER_BYTES = 16,
    AF_BLOSC_OFFSET_BYTES = 4, /* also of a stream's length */
    AF_BLOSC_FORMAT_VERSION = 2,
    AF_BLOSC_COMPRESSOR_VERSION = 1,
    AF_BLOSC_COMPRESSOR_SHIFT = 5,
    AF_BLOSC_FLAG_UNSPLIT = 0x10,
    AF_BLOSC_MIN_STREAM_BYTES = 128,
};

typedef struct {
    af_bytes stored;
    size_t size; /* decoded */
    size_t block_size;
    size_t type_size;
    uint8_t flags;
} af_blosc_frame;

/* What a header says, unchecked. Blosc 2 starts its chunks alike. */
static inline af_blosc_frame af_blosc_header(const uint8_t *header)
{
    return (af_blosc_frame){.stored = {header, af_load32(header + 12)},
                            .flags = header[2],
                            .type_size = header[3],
                            .size = af_load32(header + 4),
                            .block_size = af_load32(header + 8)};
}

af_undo af_undo_blosc;

/* Checks the header against the stored bytes and the step's size rule. */
AF_MUST_USE annfeed_status af_blosc_open(const af_step *step, af_bytes stored,
                                         af_blosc_frame *frame, annfeed_error *error);

/* Whether af_blosc_span can read the frame as items of this size. If not, af_undo_blosc can. */
bool af_blosc_has_spans(const af_blosc_frame *frame, size_t item_size);

/* Decodes the block that holds `item` into the step's output, but perhaps not from `end` on. Takes
 * item < end <= the frame's number of items. */
AF_MUST_USE annfeed_status af_blosc_span(const af_step *step, const af_blosc_frame *frame,
                                         annfeed_dtype dtype, int64_t item, int64_t end,
                                         af_span *span, annfeed_error *error);

/* blosc_writer.c: whether the input is whole items, and enough of them for each plane to be a
 * stream. */
bool af_blosc_can_write(af_bytes input, size_t item_size);

/* Appends to `output`, which has room for the input and BLOSC_MAX_OVERHEAD bytes more. Takes at
 * least one item, and stores fewer than it can write as they are. */
AF_MUST_USE annfeed_status af_blosc_write(af_bytes input, size_t item_size, bool zeros_only,
                                          af_buffer *scratch, af_buffer *output,
                                          annfeed_error *error);

#endif
