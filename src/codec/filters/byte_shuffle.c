/* The byte shuffle: byte 0 of every item, then byte 1 and so on, then any bytes left over. */
#include "codec/filters/filters.h"

void af_point_at_planes(af_span *span, const uint8_t *shuffled, size_t count)
{
    for (size_t b = 0; b < annfeed_dtype_size(span->dtype); b++)
        span->planes[b] = shuffled + b * count;
}

void af_unshuffle_bytes(af_bytes shuffled, size_t item_size, uint8_t *target)
{
    size_t count = shuffled.size / item_size;
    annfeed_dtype dtype;
    if (af_dtype_find('u', item_size, &dtype)) {
        af_span span = {.dtype = dtype, .count = (int64_t)count};
        af_point_at_planes(&span, shuffled.data, count);
        af_copy_items(&span, 0, span.count, target, (af_output){.dtype = dtype});
    } else {
        for (size_t i = 0; i < count; i++) {
            for (size_t b = 0; b < item_size; b++)
                target[i * item_size + b] = shuffled.data[b * count + i];
        }
    }
    size_t done = count * item_size;
    memcpy(target + done, shuffled.data + done, shuffled.size - done);
}

annfeed_status af_undo_byte_shuffle(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    size_t size = step->codec.item_size;
    if (size <= 1 || size > bytes->size)
        return af_step_check_size(step, bytes->size, error);
    AF_TRY(af_step_reserve(step, bytes->size, error));
    af_unshuffle_bytes(*bytes, size, step->output->data);
    *bytes = af_buffer_bytes(step->output);
    return ANNFEED_OK;
}
