/* HDF5's scaleoffset filter. libhdf5's decoder trusts the sizes in a chunk, and reads past its end.
 * A chunk has a count of bits, the size and value of its minimum, and then each item's distance
 * from that, highest bit first. The largest distance stands for the fill value. */
#include <math.h>

#include "codec/filters/filters.h"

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
    IS_BIG_ENDIAN = 6,
    HAS_FILL,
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

static void unpack(const af_codec *codec, const uint8_t *packed, uint32_t bits, uint8_t *items)
{
    size_t size = codec->item_size;
    uint64_t minimum =
        af_load_number(packed + MINIMUM_AT, af_min_size(packed[MINIMUM_SIZE_AT], sizeof minimum));
    double scale = codec->decoded == ANNFEED_FLOAT32 ? (double)powf(10, (float)codec->scale)
                                                     : pow(10, codec->scale);
    const uint8_t *stream = packed + PREFIX_SIZE;
    for (size_t i = 0; i < codec->block_items; i++) {
        uint64_t value;
        if (bits == 8 * size) {
            value = af_load_number(stream + i * size, size);
        } else {
            value = take_bits(stream, i * bits, bits);
            value = codec->has_fill && value == ((uint64_t)1 << bits) - 1
                        ? codec->fill
                        : add_distance(codec->decoded, minimum, value, scale);
        }
        if (codec->big_endian)
            value = __builtin_bswap64(value) >> (64 - 8 * size);
        memcpy(items + i * size, &value, size);
    }
}

bool af_scaleoffset_codec(const unsigned *settings, annfeed_dtype dtype, af_codec *codec)
{
    bool is_float = dtype == ANNFEED_FLOAT32 || dtype == ANNFEED_FLOAT64;
    *codec = (af_codec){.kind = AF_CODEC_SCALEOFFSET,
                        .item_size = settings[ITEM_SIZE],
                        .block_items = settings[ITEMS],
                        .decoded = dtype,
                        .scale = (int)settings[SCALE],
                        .fill = af_load64(&settings[FILL]),
                        .has_fill = settings[HAS_FILL],
                        .big_endian = settings[IS_BIG_ENDIAN]};
    return (is_float || af_dtype_is_integer(dtype)) &&
           codec->item_size == annfeed_dtype_size(dtype) &&
           settings[SCALE_KIND] == (is_float ? DECIMAL_SCALE : INTEGER_SCALE);
}

annfeed_status af_undo_scaleoffset(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    const af_codec *codec = &step->codec;
    size_t size = codec->item_size;
    if (af_dtype_is_integer(codec->decoded) && codec->scale == (double)(8 * size))
        return af_step_check_size(step, bytes->size, error);
    size_t count = codec->block_items;
    uint32_t bits = bytes->size < PREFIX_SIZE ? 0 : af_load32(bytes->data);
    if (bits > 8 * size || bytes->size < PREFIX_SIZE + (count * bits + 7) / 8)
        return af_step_fail(step, error, "it is too short for its items");
    AF_TRY(af_step_reserve(step, count * size, error));
    unpack(codec, bytes->data, bits, step->output->data);
    *bytes = af_buffer_bytes(step->output);
    return ANNFEED_OK;
}
