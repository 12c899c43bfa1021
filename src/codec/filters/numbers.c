/* numcodecs' filters on numbers, each computed in the type that NumPy uses for it. */
#include "codec/filters/filters.h"

enum {
    BLOCK_ITEMS = 512
};

static annfeed_status reserve_items(const af_step *step, af_bytes bytes, size_t *count,
                                    annfeed_error *error)
{
    *count = bytes.size / annfeed_dtype_size(step->codec.encoded);
    return af_step_reserve(step, *count * annfeed_dtype_size(step->codec.decoded), error);
}

annfeed_status af_undo_astype(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    size_t count;
    AF_TRY(reserve_items(step, *bytes, &count, error));
    af_cast(bytes->data, step->codec.encoded, step->output->data, step->codec.decoded,
            (int64_t)count);
    *bytes = af_buffer_bytes(step->output);
    return ANNFEED_OK;
}

#define ADD_UP(type, buffer)                                                                       \
    for (size_t i = 1; i < (buffer)->size / sizeof(type); i++)                                     \
    ((type *)(buffer)->data)[i] =                                                                  \
        (type)(((type *)(buffer)->data)[i - 1] + ((type *)(buffer)->data)[i])

/* Integers wrap around, so their sign does not matter. */
annfeed_status af_undo_delta(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    AF_TRY(af_undo_astype(step, bytes, error));
    size_t size = annfeed_dtype_size(step->codec.decoded);
    if (step->codec.decoded == ANNFEED_FLOAT32)
        ADD_UP(float, step->output);
    else if (step->codec.decoded == ANNFEED_FLOAT64)
        ADD_UP(double, step->output);
    else if (size == 1)
        ADD_UP(uint8_t, step->output);
    else if (size == 2)
        ADD_UP(uint16_t, step->output);
    else if (size == 4)
        ADD_UP(uint32_t, step->output);
    else
        ADD_UP(uint64_t, step->output);
    return ANNFEED_OK;
}

static double unscaled(const af_codec *codec, double value)
{
    if (codec->encoded == ANNFEED_FLOAT32)
        return (float)value / (float)codec->scale + (float)codec->offset;
    return value / codec->scale + codec->offset;
}

annfeed_status af_undo_scale(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    const af_codec *codec = &step->codec;
    size_t count;
    AF_TRY(reserve_items(step, *bytes, &count, error));
    for (size_t first = 0; first < count; first += BLOCK_ITEMS) {
        double block[BLOCK_ITEMS];
        int64_t part = (int64_t)af_min_size(BLOCK_ITEMS, count - first);
        af_cast(bytes->data + first * annfeed_dtype_size(codec->encoded), codec->encoded, block,
                ANNFEED_FLOAT64, part);
        for (int64_t i = 0; i < part; i++)
            block[i] = unscaled(codec, block[i]);
        af_cast(block, ANNFEED_FLOAT64,
                step->output->data + first * annfeed_dtype_size(codec->decoded), codec->decoded,
                part);
    }
    *bytes = af_buffer_bytes(step->output);
    return ANNFEED_OK;
}
