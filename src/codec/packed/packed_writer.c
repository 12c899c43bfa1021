/* Writes packed chunks. */
#include "codec/blosc/blosc_frame.h"
#include "codec/packed/packed.h"

static annfeed_status append_segment(af_bytes items, annfeed_dtype dtype, af_buffer *scratch,
                                     af_buffer *output, annfeed_error *error)
{
    size_t start = output->size;
    size_t as_blosc = sizeof(uint16_t) + AF_BLOSC_HEADER_BYTES + items.size;
    AF_TRY(af_scratch_resize(scratch, af_segment_scratch_size(), error));
    AF_TRY(af_buffer_resize(output, start + af_max_size(AF_SEGMENT_ROOM, as_blosc), error));
    size_t size = af_segment_write(items, dtype, scratch->data, output->data + start);
    if (size > 0 && size < as_blosc) {
        output->size = start + size;
    } else {
        memcpy(output->data + start, &(uint16_t){AF_SEGMENT_OF_BLOSC}, sizeof(uint16_t));
        output->size = start + sizeof(uint16_t);
        AF_TRY(af_blosc_write(items, annfeed_dtype_size(dtype), false, scratch, output, error));
    }
    uint32_t checksum = af_crc32c(0, (af_bytes){output->data + start, output->size - start});
    return af_buffer_append(output, &checksum, sizeof checksum, error);
}

annfeed_status af_packed_write(af_bytes items, annfeed_dtype dtype, af_buffer *scratch,
                               af_buffer *output, annfeed_error *error)
{
    size_t item_size = annfeed_dtype_size(dtype);
    af_packed_header header = {AF_PACKED_CHECKED_SEGMENTS, (uint8_t)af_dtype_kind(dtype),
                               (uint8_t)item_size, .count = (uint32_t)(items.size / item_size)};
    size_t start = output->size;
    size_t body = start + af_packed_head_size(header.count);
    AF_TRY(af_buffer_resize(output, body, error));
    memcpy(output->data + start, &header, sizeof header);
    size_t each = (size_t)af_segment_items(header.count) * item_size;
    size_t entry = start + sizeof header;
    for (; items.size > 0; entry += AF_PACKED_END_BYTES) {
        AF_TRY(append_segment(af_take(&items, af_min_size(items.size, each)), dtype, scratch,
                              output, error));
        af_store32(output->data + entry, output->size - body);
    }
    af_store32(output->data + entry, af_crc32c(0, (af_bytes){output->data + start, entry - start}));
    static const uint8_t slack[AF_UNPACK_SLACK];
    return af_buffer_append(output, slack, sizeof slack, error);
}
