/* The b2nd metalayer, and the order of items that it describes. It is in MessagePack: a list of a
 * version, the number of dimensions, three shapes, and a type that HDF5 knows better. */
#include "codec/blosc/blosc2.h"

enum {
    SHORT_LIST = 0x90, /* plus its length */
    INT32_TAG = 0xd2,
    INT64_TAG = 0xd3,
};

static bool take_shape(af_bytes *layer, int ndim, uint8_t tag, size_t *shape)
{
    size_t width = tag == INT64_TAG ? 8 : 4;
    if (layer->size < 1 + (size_t)ndim * (1 + width) ||
        *af_take(layer, 1).data != SHORT_LIST + ndim)
        return false;
    for (int axis = 0; axis < ndim; axis++) {
        const uint8_t *number = af_take(layer, 1 + width).data;
        shape[axis] = tag == INT64_TAG ? af_load_big64(number + 1) : af_load_big32(number + 1);
        if (number[0] != tag || shape[axis] == 0 || shape[axis] > AF_MAX_CHUNK_BYTES)
            return false;
    }
    return true;
}

static size_t count_along(size_t length, size_t part)
{
    return (length - 1) / part + 1;
}

/* The frame's own type size is 1 for items above 255 bytes, so theirs comes from a chunk's. */
static bool measure(af_b2nd *array, size_t chunk_size)
{
    size_t items = 1;
    size_t padded_items = 1;
    array->chunk_count = 1;
    for (int axis = 0; axis < array->ndim; axis++) {
        size_t padded = af_round_up(array->chunk_shape[axis], array->block_shape[axis]);
        if (!af_multiply_fits(items, array->shape[axis], &items) ||
            !af_multiply_fits(padded_items, padded, &padded_items))
            return false;
        array->chunk_count *= count_along(array->shape[axis], array->chunk_shape[axis]);
    }
    array->item_size = chunk_size / padded_items;
    return chunk_size % padded_items == 0 &&
           af_multiply_fits(items, array->item_size, &array->size);
}

annfeed_status af_b2nd_open(const af_step *step, af_bytes layer, size_t chunk_size, af_b2nd *array,
                            annfeed_error *error)
{
    if (layer.size < 3)
        return af_step_fail(step, error, "the shape is damaged");
    const uint8_t *start = af_take(&layer, 3).data;
    array->ndim = start[2];
    if (start[1] != 0)
        return af_blosc2_refuse(error, "version %d of b2nd", start[1]);
    if (array->ndim > ANNFEED_MAX_DIMS)
        return af_blosc2_refuse(error, "%d dimensions", array->ndim);
    if (array->ndim == 0 || !take_shape(&layer, array->ndim, INT64_TAG, array->shape) ||
        !take_shape(&layer, array->ndim, INT32_TAG, array->chunk_shape) ||
        !take_shape(&layer, array->ndim, INT32_TAG, array->block_shape) ||
        !measure(array, chunk_size))
        return af_step_fail(step, error, "the shape is damaged");
    return ANNFEED_OK;
}

bool af_b2nd_is_plain(const af_b2nd *array)
{
    for (int axis = 0; axis < array->ndim; axis++) {
        size_t length = array->shape[axis];
        size_t block = array->block_shape[axis];
        if (array->chunk_shape[axis] != length || (axis == 0 ? length % block : length - block))
            return false;
    }
    return true;
}

/* Steps to the next position in C order. False after the last. */
static bool advance(size_t *position, const size_t *step, const size_t *end, int ndim)
{
    for (int axis = ndim - 1; axis >= 0; axis--) {
        position[axis] += step ? step[axis] : 1;
        if (position[axis] < end[axis])
            return true;
        position[axis] = 0;
    }
    return false;
}

/* Copies the corner of a block that has this `extent` to `start` in the array, line by line. */
static void place_block(const af_b2nd *array, const size_t *start, const size_t *extent,
                        const uint8_t *block, uint8_t *target)
{
    int last = array->ndim - 1;
    size_t line[ANNFEED_MAX_DIMS] = {0};
    do {
        size_t from = 0;
        size_t to = 0;
        for (int axis = 0; axis <= last; axis++) {
            from = from * array->block_shape[axis] + line[axis];
            to = to * array->shape[axis] + start[axis] + line[axis];
        }
        memcpy(target + to * array->item_size, block + from * array->item_size,
               extent[last] * array->item_size);
    } while (advance(line, NULL, extent, last));
}

void af_b2nd_place(const af_b2nd *array, size_t chunk, const uint8_t *padded, uint8_t *target)
{
    size_t origin[ANNFEED_MAX_DIMS] = {0};
    size_t block_size = array->item_size;
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        size_t count = count_along(array->shape[axis], array->chunk_shape[axis]);
        origin[axis] = chunk % count * array->chunk_shape[axis];
        chunk /= count;
        block_size *= array->block_shape[axis];
    }
    size_t corner[ANNFEED_MAX_DIMS] = {0}; /* of a block, within the chunk */
    do {
        size_t start[ANNFEED_MAX_DIMS] = {0};
        size_t extent[ANNFEED_MAX_DIMS] = {0};
        bool is_inside = true;
        for (int axis = 0; axis < array->ndim; axis++) {
            size_t end = af_min_size(origin[axis] + array->chunk_shape[axis], array->shape[axis]);
            start[axis] = origin[axis] + corner[axis];
            extent[axis] = af_min_size(array->block_shape[axis], end - start[axis]);
            is_inside &= start[axis] < end;
        }
        if (is_inside)
            place_block(array, start, extent, padded, target);
        padded += block_size;
    } while (advance(corner, array->block_shape, array->chunk_shape, array->ndim));
}
