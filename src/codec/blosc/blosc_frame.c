/* A frame is a header, a table of block offsets, and the blocks. A block is one stream, or one for
 * each byte of the type; a stream is a length and that many bytes, compressed or not. */
#include "codec/blosc/blosc_frame.h"

#include <blosc.h>

enum {
    LAST_BLOSC2_VERSION = 6,
    FLAG_RESERVED = 0x08,
    MAX_STREAMS = 16,
};

static size_t block_count(const af_blosc_frame *frame)
{
    return frame->size == 0 ? 0 : (frame->size - 1) / frame->block_size + 1;
}

static size_t table_end(const af_blosc_frame *frame)
{
    return AF_BLOSC_HEADER_BYTES + block_count(frame) * AF_BLOSC_OFFSET_BYTES;
}

static bool is_consistent(const af_blosc_frame *frame)
{
    if (frame->flags & FLAG_RESERVED || frame->type_size == 0 || frame->size > BLOSC_MAX_BUFFERSIZE)
        return false;
    if (frame->flags & BLOSC_MEMCPYED)
        return frame->stored.size == AF_BLOSC_HEADER_BYTES + frame->size;
    if (frame->size > 0 && (frame->block_size == 0 || frame->block_size > frame->size))
        return false;
    return table_end(frame) <= frame->stored.size;
}

static int compressor(const af_blosc_frame *frame)
{
    return frame->flags >> AF_BLOSC_COMPRESSOR_SHIFT;
}

annfeed_status af_blosc_open(const af_step *step, af_bytes stored, af_blosc_frame *frame,
                             annfeed_error *error)
{
    if (stored.size < AF_BLOSC_HEADER_BYTES)
        return af_step_fail(step, error, "the header is cut short");
    const uint8_t *header = stored.data;
    size_t stated = af_load32(header + 12);
    if (stated != stored.size)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "blosc: the chunk has %zu bytes, but its header says %zu", stored.size,
                       stated);
    if (header[0] > AF_BLOSC_FORMAT_VERSION && header[0] <= LAST_BLOSC2_VERSION)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "blosc: the chunk is in the Blosc 2 format, which is not supported; write "
                       "the array again with Blosc 1 or zstd");
    *frame = af_blosc_header(header);
    if (header[0] != AF_BLOSC_FORMAT_VERSION || !is_consistent(frame))
        return af_step_fail(step, error, "the header is damaged");
    AF_TRY(af_step_check_size(step, frame->size, error));
    /* None of the other compressors can do better than zlib. */
    af_codec_kind best = compressor(frame) == BLOSC_ZSTD_FORMAT ? AF_CODEC_ZSTD : AF_CODEC_ZLIB;
    return af_step_check_ratio(step, best, stored.size, frame->size, error);
}

annfeed_status af_undo_blosc(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    af_blosc_frame frame;
    AF_TRY(af_blosc_open(step, *bytes, &frame, error));
    if (frame.flags & BLOSC_MEMCPYED || frame.size == 0) {
        *bytes = (af_bytes){bytes->data + AF_BLOSC_HEADER_BYTES, frame.size};
        return ANNFEED_OK;
    }
    if (compressor(&frame) == BLOSC_SNAPPY_FORMAT &&
        blosc_compname_to_compcode(BLOSC_SNAPPY_COMPNAME) < 0)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "blosc: this system's c-blosc was built without snappy; write the array "
                       "again with lz4 or zstd");
    AF_TRY(af_step_reserve(step, frame.size, error));
    size_t size;
    if (blosc_cbuffer_validate(bytes->data, bytes->size, &size) < 0 ||
        blosc_decompress_ctx(bytes->data, step->output->data, frame.size, 1) != (int)frame.size)
        return af_step_fail(step, error, AF_DAMAGED_STREAM);
    *bytes = af_buffer_bytes(step->output);
    return ANNFEED_OK;
}

static bool is_shuffled(const af_blosc_frame *frame)
{
    return frame->flags & BLOSC_DOSHUFFLE && frame->type_size > 1;
}

static size_t stream_count(const af_blosc_frame *frame, size_t block_size)
{
    bool split = !(frame->flags & AF_BLOSC_FLAG_UNSPLIT) && block_size == frame->block_size &&
                 frame->type_size <= MAX_STREAMS &&
                 block_size / frame->type_size >= AF_BLOSC_MIN_STREAM_BYTES;
    return split ? frame->type_size : 1;
}

bool af_blosc_has_spans(const af_blosc_frame *frame, size_t item_size)
{
    bool plain = !(frame->flags & (BLOSC_MEMCPYED | BLOSC_DOBITSHUFFLE));
    int format = compressor(frame);
    bool known =
        frame->stored.data[1] == AF_BLOSC_COMPRESSOR_VERSION &&
        (format == BLOSC_LZ4_FORMAT || format == BLOSC_ZSTD_FORMAT || format == BLOSC_ZLIB_FORMAT);
    return plain && known && frame->size % item_size == 0 && frame->block_size % item_size == 0 &&
           frame->block_size % stream_count(frame, frame->block_size) == 0 &&
           (!is_shuffled(frame) || frame->type_size == item_size);
}

typedef struct {
    const af_step *step;
    const af_blosc_frame *frame;
    af_bytes rest; /* from the next stream to the frame's end */
    size_t stream_size;
} block_reader;

/* Finds or decodes at least the first `wanted` bytes of the next stream. They are at `*decoded`:
 * in the frame, at `target`, or, if the caller `takes_null` for zeros, perhaps nowhere. */
static annfeed_status read_stream(block_reader *reader, size_t wanted, uint8_t *target,
                                  bool takes_null, const uint8_t **decoded, annfeed_error *error)
{
    af_bytes *rest = &reader->rest;
    size_t stored = rest->size < AF_BLOSC_OFFSET_BYTES
                        ? SIZE_MAX
                        : af_load32(af_take(rest, AF_BLOSC_OFFSET_BYTES).data);
    if (stored > rest->size)
        return af_step_fail(reader->step, error, "a block runs past the end of the chunk");
    af_bytes stream = af_take(rest, stored);
    size_t size = reader->stream_size;
    int format = compressor(reader->frame);
    *decoded = target;
    if (stored == size)
        *decoded = stream.data;
    else if (format != BLOSC_LZ4_FORMAT)
        return af_step_expand_into(reader->step,
                                   format == BLOSC_ZSTD_FORMAT ? af_expand_zstd : af_expand_zlib,
                                   stream, target, size, error);
    else if (takes_null && af_lz4_is_zeros(stream, size))
        *decoded = NULL;
    else if (!af_lz4_decode(stream, target, af_min_size(wanted, size), wanted >= size))
        return af_step_fail(reader->step, error, AF_DAMAGED_STREAM);
    return ANNFEED_OK;
}

/* Each stream is one plane. */
static annfeed_status read_planes(block_reader *reader, af_span *span, annfeed_error *error)
{
    for (size_t b = 0; b < reader->frame->type_size; b++)
        AF_TRY(read_stream(reader, (size_t)span->count,
                           reader->step->output->data + b * reader->stream_size, true,
                           &span->planes[b], error));
    return ANNFEED_OK;
}

/* The streams follow one another; yields their first `wanted` bytes side by side. */
static annfeed_status read_joined(block_reader *reader, size_t wanted, const uint8_t **joined,
                                  annfeed_error *error)
{
    uint8_t *target = reader->step->output->data;
    size_t size = reader->stream_size;
    if (wanted <= size)
        return read_stream(reader, wanted, target, false, joined, error);
    *joined = target;
    for (size_t done = 0; done < wanted; done += size) {
        const uint8_t *decoded;
        AF_TRY(read_stream(reader, wanted - done, target + done, false, &decoded, error));
        if (decoded != target + done)
            memcpy(target + done, decoded, size);
    }
    return ANNFEED_OK;
}

annfeed_status af_blosc_span(const af_step *step, const af_blosc_frame *frame, annfeed_dtype dtype,
                             int64_t item, int64_t end, af_span *span, annfeed_error *error)
{
    size_t item_size = annfeed_dtype_size(dtype);
    size_t block = (size_t)item * item_size / frame->block_size;
    size_t size = af_min_size(frame->block_size, frame->size - block * frame->block_size);
    size_t offset =
        af_load32(frame->stored.data + AF_BLOSC_HEADER_BYTES + block * AF_BLOSC_OFFSET_BYTES);
    if (offset < table_end(frame) || offset > frame->stored.size)
        return af_step_fail(step, error, "a block's offset is out of range");
    AF_TRY(af_scratch_resize(step->output, size, error));
    size_t streams = stream_count(frame, size);
    block_reader reader = {step, frame, frame->stored, size / streams};
    af_take(&reader.rest, offset);

    int64_t first = (int64_t)(block * frame->block_size / item_size);
    size_t held = size / item_size;
    size_t wanted = af_min_size(held, (size_t)(end - first));
    *span = (af_span){.dtype = dtype, .first = first, .count = (int64_t)wanted};
    if (!is_shuffled(frame))
        return read_joined(&reader, wanted * item_size, &span->items, error);
    if (streams > 1)
        return read_planes(&reader, span, error);
    const uint8_t *planes;
    AF_TRY(read_joined(&reader, size - held + wanted, &planes, error));
    af_point_at_planes(span, planes, held);
    return ANNFEED_OK;
}
