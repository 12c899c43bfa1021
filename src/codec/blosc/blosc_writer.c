/* Writes Blosc 1 frames of byte-shuffled LZ4, which any c-blosc reads, in the form that is
 * quickest to write and to read. */
#include <blosc.h>

#include "codec/blosc/blosc_frame.h"

typedef struct {
    uint8_t *next;
    uint8_t *end;
    bool zeros_only;
} frame_writer;

bool af_blosc_can_write(af_bytes input, size_t item_size)
{
    return input.size % item_size == 0 && input.size / item_size >= AF_BLOSC_MIN_STREAM_BYTES;
}

static bool is_zeros(af_bytes plane)
{
    return plane.data[0] == 0 && memcmp(plane.data, plane.data + 1, plane.size - 1) == 0;
}

/* False if the frame has no room for it. */
static bool write_stream(frame_writer *writer, af_bytes plane)
{
    size_t room = (size_t)(writer->end - writer->next);
    if (room < AF_BLOSC_OFFSET_BYTES)
        return false;
    room -= AF_BLOSC_OFFSET_BYTES;
    uint8_t *stream = writer->next + AF_BLOSC_OFFSET_BYTES;
    size_t size = is_zeros(plane) ? af_lz4_write_zeros(plane.size, stream, room) : 0;
    if (size == 0 && !writer->zeros_only) /* saving less than an eighth is not worth decoding */
        size = af_lz4_write(plane, stream, af_min_size(room, plane.size - plane.size / 8));
    if (size == 0) {
        if (plane.size > room)
            return false;
        size = plane.size;
        memcpy(stream, plane.data, size);
    }
    af_store32(writer->next, size);
    writer->next = stream + size;
    return true;
}

/* False if they would be no smaller than the input. */
static bool write_blocks(frame_writer *writer, af_bytes input, size_t item_size, size_t block_size,
                         uint8_t *planes, uint8_t *frame)
{
    size_t count = (input.size - 1) / block_size + 1;
    writer->next = frame + AF_BLOSC_HEADER_BYTES + count * AF_BLOSC_OFFSET_BYTES;
    for (size_t i = 0; i < count; i++) {
        af_store32(frame + AF_BLOSC_HEADER_BYTES + i * AF_BLOSC_OFFSET_BYTES,
                   (size_t)(writer->next - frame));
        af_bytes block = af_take(&input, af_min_size(block_size, input.size));
        if (item_size > 1) {
            af_kernels->split_planes(block.data, block.size / item_size, item_size, planes);
            block.data = planes;
        }
        size_t stream_size = block.size == block_size ? block.size / item_size : block.size;
        while (block.size > 0) {
            if (!write_stream(writer, af_take(&block, stream_size)))
                return false;
        }
    }
    return true;
}

annfeed_status af_blosc_write(af_bytes input, size_t item_size, bool zeros_only, af_buffer *scratch,
                              af_buffer *output, annfeed_error *error)
{
    /* A last, shorter block is not split into planes, which makes it slow to read. Rounding down
     * leaves it fewer items than there are blocks. */
    size_t items = input.size / item_size;
    size_t block_size = items / ((items - 1) / AF_MAX_PLANE_BYTES + 1) * item_size;
    AF_TRY(af_scratch_resize(scratch, block_size, error));
    uint8_t *target = output->data + output->size;
    frame_writer writer = {.end = target + input.size, .zeros_only = zeros_only};
    uint8_t flags = BLOSC_DOSHUFFLE | BLOSC_LZ4_FORMAT << AF_BLOSC_COMPRESSOR_SHIFT;
    if (!af_blosc_can_write(input, item_size) ||
        !write_blocks(&writer, input, item_size, block_size, scratch->data, target)) {
        flags |= BLOSC_MEMCPYED;
        memcpy(target + AF_BLOSC_HEADER_BYTES, input.data, input.size);
        writer.next = target + AF_BLOSC_HEADER_BYTES + input.size;
    }
    size_t size = (size_t)(writer.next - target);
    output->size += size;
    target[0] = AF_BLOSC_FORMAT_VERSION;
    target[1] = AF_BLOSC_COMPRESSOR_VERSION;
    target[2] = flags;
    target[3] = (uint8_t)item_size;
    af_store32(target + 4, input.size);
    af_store32(target + 8, block_size);
    af_store32(target + 12, size);
    return ANNFEED_OK;
}
