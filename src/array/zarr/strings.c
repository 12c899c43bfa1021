/* The strings in a decoded chunk, as UTF-8. */
#include <inttypes.h>

#include "array/zarr/zarr_array.h"

enum {
    WORD = sizeof(uint32_t)
};

/* A count, then each string after its length; the count includes the padding of an edge chunk. */
static annfeed_status parse_variable(const af_array *array, af_bytes chunk, int64_t count,
                                     af_values *strings, annfeed_error *error)
{
    if (chunk.size < WORD || af_load32(chunk.data) != array->chunk_items)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "it does not hold %" PRId64 " strings",
                       array->chunk_items);
    size_t at = WORD;
    for (int64_t i = 0; i < count; i++) {
        size_t left = chunk.size - at;
        if (left < WORD || af_load32(chunk.data + at) > left - WORD)
            return af_fail(error, ANNFEED_ERROR_CORRUPT, "string %" PRId64 " runs past its end", i);
        at += WORD + af_load32(chunk.data + at);
    }
    size_t size = strings->data.size;
    AF_TRY(af_buffer_resize(&strings->data, size + at - WORD * (size_t)(count + 1), error));
    AF_TRY(af_buffer_resize_items(&strings->offsets, strings->length + count + 1, sizeof(int64_t),
                                  error));
    int64_t *offset = (int64_t *)strings->offsets.data + strings->length;
    for (af_take(&chunk, WORD), *offset = (int64_t)size; count > 0; count--, strings->length++) {
        af_bytes item = af_take(&chunk, af_load32(af_take(&chunk, WORD).data));
        memcpy(strings->data.data + size, item.data, item.size);
        *++offset = (int64_t)(size += item.size);
    }
    return ANNFEED_OK;
}

/* As in NumPy, only the zeros at the end are padding. */
static af_bytes without_padding(af_bytes item, size_t unit)
{
    while (item.size > 0 && item.data[item.size - 1] == 0)
        item.size--;
    item.size = af_round_up(item.size, unit);
    return item;
}

/* Returns the number of bytes written, at most 4. */
static size_t put_utf8(uint32_t point, uint8_t *target)
{
    static const uint8_t leads[] = {0, 0x00, 0xc0, 0xe0, 0xf0};
    size_t size = 1U + (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    for (size_t i = size - 1; i > 0; i--, point >>= 6)
        target[i] = (uint8_t)(0x80 | (point & 0x3f));
    target[0] = (uint8_t)(leads[size] | point);
    return size;
}

static annfeed_status convert_utf32(af_bytes item, bool big_endian, af_buffer *text,
                                    annfeed_error *error)
{
    AF_TRY(af_buffer_resize(text, item.size, error));
    text->size = 0;
    for (size_t at = 0; at < item.size; at += WORD) {
        uint32_t point = af_load32(item.data + at);
        point = big_endian ? __builtin_bswap32(point) : point;
        if (point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "a string holds 0x%" PRIx32 ", which is not a character", point);
        text->size += put_utf8(point, text->data + text->size);
    }
    return ANNFEED_OK;
}

static annfeed_status parse_fixed(const af_zarr_array *array, af_bytes chunk, int64_t count,
                                  af_values *strings, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    af_buffer text = {0};
    bool is_utf32 = array->text_form != AF_TEXT_BYTES;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *stored =
            chunk.data + (size_t)i * array->base.stored_item_size + array->base.field_offset;
        af_bytes item = without_padding((af_bytes){stored, array->text_size}, is_utf32 ? WORD : 1);
        if (is_utf32) {
            AF_CHECK(convert_utf32(item, array->text_form == AF_TEXT_UTF32_BIG, &text, error));
            item = af_buffer_bytes(&text);
        }
        AF_CHECK(af_values_append(strings, item, error));
    }
done:
    af_buffer_free(&text);
    return status;
}

annfeed_status af_zarr_parse_strings(const af_array *array, af_bytes decoded, int64_t count,
                                     af_read_tally *tally, af_values *strings, annfeed_error *error)
{
    (void)tally;
    if (array->stored_item_size == 0)
        return parse_variable(array, decoded, count, strings, error);
    return parse_fixed((const af_zarr_array *)array, decoded, count, strings, error);
}
