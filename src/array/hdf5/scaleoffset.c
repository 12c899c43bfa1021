/* The scaleoffset filter. libhdf5's decoder trusts the sizes in a chunk, and reads past its end.
 * A chunk has a count of bits, the size and value of its minimum, and then each item's distance
 * from that, highest bit first. The largest distance stands for the fill value. */
#include <math.h>

#include "array/hdf5/dataset.h"

enum {
    MINIMUM_SIZE_AT = 4,
    MINIMUM_AT = 5,
    PREFIX_SIZE = 21,
    DECIMAL_SCALE = 0,
    INTEGER_SCALE = 2,
};

/* The filter's settings. */
enum {
    SCALE_KIND,
    SCALE, /* decimal places of a float; bits of an integer, or 0 */
    ITEMS,
    ITEM_SIZE = 4,
    HAS_FILL = 7,
    FILL,
};

static uint64_t take_bits(const uint8_t *bytes, uint64_t at, uint32_t count)
{
    uint64_t value = 0;
    for (uint64_t end = at + count, taken; at < end; at += taken) {
        taken = af_min_size(8 - at % 8, end - at);
        value =
            value << taken | (uint64_t)(bytes[at / 8] >> (8 - at % 8 - taken) & ((1 << taken) - 1));
    }
    return value;
}

/* Numbers are passed as their bytes. The arithmetic is libhdf5's, to give the same last bit. */
static uint64_t add_distance(annfeed_dtype dtype, uint64_t minimum, uint64_t distance, double scale)
{
    if (dtype == ANNFEED_FLOAT32) {
        float value;
        memcpy(&value, &minimum, sizeof value);
        value += (float)distance / (float)scale;
        return af_load32(&value);
    }
    if (dtype == ANNFEED_FLOAT64) {
        double value;
        memcpy(&value, &minimum, sizeof value);
        value += (double)distance / scale;
        return af_load64(&value);
    }
    return minimum + distance;
}

static annfeed_status unpack(const af_hdf5_dataset *dataset, af_bytes packed, af_buffer *items,
                             annfeed_error *error)
{
    const af_array *array = &dataset->array;
    const unsigned *settings = dataset->filter.settings;
    size_t size = array->stored_item_size;
    size_t count = (size_t)array->chunk_items;
    uint32_t bits = packed.size < PREFIX_SIZE ? 0 : af_load32(packed.data);
    if (bits > 8 * size || packed.size < PREFIX_SIZE + (count * bits + 7) / 8)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "scaleoffset: it is too short for its items");
    AF_TRY(af_buffer_resize(items, count * size, error));
    uint64_t minimum = af_hdf5_number(packed.data + MINIMUM_AT,
                                      af_min_size(packed.data[MINIMUM_SIZE_AT], sizeof minimum));
    int places = (int)settings[SCALE];
    double scale =
        array->dtype == ANNFEED_FLOAT32 ? (double)powf(10, (float)places) : pow(10, places);
    const uint8_t *stream = packed.data + PREFIX_SIZE;
    for (size_t i = 0; i < count; i++) {
        uint64_t value;
        if (bits == 8 * size) {
            value = af_hdf5_number(stream + i * size, size);
        } else {
            value = take_bits(stream, i * bits, bits);
            value = settings[HAS_FILL] && value == ((uint64_t)1 << bits) - 1
                        ? af_load64(&settings[FILL])
                        : add_distance(array->dtype, minimum, value, scale);
        }
        if (array->big_endian)
            value = __builtin_bswap64(value) >> (64 - 8 * size);
        memcpy(items->data + i * size, &value, size);
    }
    return ANNFEED_OK;
}

static annfeed_status check_settings(const af_hdf5_dataset *dataset, annfeed_error *error)
{
    const af_array *array = &dataset->array;
    const unsigned *settings = dataset->filter.settings;
    bool is_float = array->dtype == ANNFEED_FLOAT32 || array->dtype == ANNFEED_FLOAT64;
    if (settings[ITEMS] == array->chunk_items && settings[ITEM_SIZE] == array->stored_item_size &&
        settings[SCALE_KIND] == (is_float ? DECIMAL_SCALE : INTEGER_SCALE) &&
        (is_float || af_dtype_is_integer(array->dtype)))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "scaleoffset: its settings are another array's");
}

annfeed_status af_hdf5_undo_scaleoffset(const af_hdf5_dataset *dataset, uint32_t skipped,
                                        af_buffer *chunk, annfeed_error *error)
{
    annfeed_status status;
    const unsigned *settings = dataset->filter.settings;
    af_decoder *decoder = NULL;
    af_buffer items = {0};
    af_bytes packed;
    af_encoded encoded = {.chain = &dataset->filter.others,
                          .skipped = skipped >> 1,
                          .stored = af_buffer_bytes(chunk),
                          .decoded_size = AF_SIZE_UNKNOWN};
    AF_CHECK(check_settings(dataset, error));
    AF_CHECK(af_decoder_create(&decoder, error));
    AF_CHECK(af_decode(decoder, &encoded, &packed, error));
    if (skipped & 1 ||
        (settings[SCALE_KIND] == INTEGER_SCALE && settings[SCALE] == 8 * settings[ITEM_SIZE]))
        AF_CHECK(af_buffer_append(&items, packed.data, packed.size, error));
    else
        AF_CHECK(unpack(dataset, packed, &items, error));
    af_buffer_free(chunk);
    *chunk = items;
    items = (af_buffer){0};
done:
    af_buffer_free(&items);
    af_decoder_free(decoder);
    return status;
}
