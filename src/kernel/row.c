#include "kernel/row.h"

#include "kernel/internal.h"

/* Every entry is written and only kept ones are counted, as a branch on that would mispredict. */
AF_SPECIALISED bool remap(size_t size, bool wide, af_sparse_row *row, const int32_t *map)
{
    af_sparse_row in = *row;
    int64_t kept = 0;
    for (int64_t i = 0; i < in.length; i++) {
        int32_t index = map[af_index_at(in.indices, wide, i)];
        af_set_index(in.indices, wide, kept, index);
        af_move_item(size, in.values, kept, in.values, i);
        kept += index >= 0;
    }
    row->length = kept;
    return af_indices_ascend(in.indices, wide, kept);
}

/* The usual case, in which no value moves. Returns false, changing nothing, for any other. */
static bool renumber(int32_t *restrict indices, int64_t length, const int32_t *restrict map)
{
    int32_t signs = 0;
    for (int64_t i = 0; i < length; i++)
        signs |= map[indices[i]];
    for (int64_t i = 0; signs >= 0 && i < length; i++)
        indices[i] = map[indices[i]];
    return signs >= 0;
}

bool af_row_remap(af_sparse_row *row, const int32_t *map)
{
    size_t size = annfeed_dtype_size(row->dtype);
    if (row->index_dtype == ANNFEED_INT32 && renumber(row->indices, row->length, map))
        return af_indices_ascend(row->indices, false, row->length);
    if (row->index_dtype == ANNFEED_INT64)
        return AF_WITH_ITEM_SIZE(size, remap, true, row, map);
    return AF_WITH_ITEM_SIZE(size, remap, false, row, map);
}

/* The bits of an item, or of each half of a complex128, that make it non-zero: all but signs. */
static uint64_t magnitude_bits(annfeed_dtype dtype)
{
    switch (dtype) {
    case ANNFEED_FLOAT16:
        return INT16_MAX;
    case ANNFEED_FLOAT32:
    case ANNFEED_COMPLEX64:
        return (uint64_t)INT32_MAX << 32 | INT32_MAX;
    case ANNFEED_FLOAT64:
    case ANNFEED_COMPLEX128:
        return INT64_MAX;
    default:
        return UINT64_MAX;
    }
}

AF_SPECIALISED bool is_nonzero(size_t size, const void *dense, int64_t at, uint64_t magnitude)
{
    const uint8_t *item = (const uint8_t *)dense + (size_t)at * size;
    uint64_t bits = size == 1   ? *item
                    : size == 2 ? af_load16(item)
                    : size == 4 ? af_load32(item)
                    : size == 8 ? af_load64(item)
                                : af_load64(item) | af_load64(item + 8);
    return (bits & magnitude) != 0;
}

AF_SPECIALISED int64_t count_nonzero(size_t size, const void *dense, int64_t width,
                                     uint64_t magnitude)
{
    int64_t count = 0;
    for (int64_t i = 0; i < width; i++)
        count += is_nonzero(size, dense, i, magnitude);
    return count;
}

int64_t af_count_nonzero(const void *dense, annfeed_dtype dtype, int64_t width)
{
    size_t size = annfeed_dtype_size(dtype);
    return AF_WITH_ITEM_SIZE(size, count_nonzero, dense, width, magnitude_bits(dtype));
}

AF_SPECIALISED bool sparsify(size_t size, const void *dense, int64_t width, af_sparse_row *row)
{
    af_sparse_row out = *row;
    uint64_t magnitude = magnitude_bits(out.dtype);
    int64_t length = 0;
    for (int64_t i = 0; i < width; i++) {
        if (!is_nonzero(size, dense, i, magnitude))
            continue;
        if (length == out.length)
            return false;
        af_set_index(out.indices, out.index_dtype == ANNFEED_INT64, length, i);
        af_move_item(size, out.values, length++, dense, i);
    }
    row->length = length;
    return true;
}

bool af_row_sparsify(const void *dense, int64_t width, af_sparse_row *row)
{
    size_t size = annfeed_dtype_size(row->dtype);
    return AF_WITH_ITEM_SIZE(size, sparsify, dense, width, row);
}

AF_SPECIALISED void spread(size_t size, bool wipes, const af_sparse_row *row, void *dense)
{
    static const uint8_t zero[AF_MAX_ITEM_SIZE];
    af_sparse_row in = *row;
    for (int64_t i = 0; i < in.length; i++)
        af_move_item(size, dense, af_index_at(in.indices, in.index_dtype == ANNFEED_INT64, i),
                     wipes ? zero : in.values, wipes ? 0 : i);
}

void af_row_spread(const af_sparse_row *row, void *dense)
{
    size_t size = annfeed_dtype_size(row->dtype);
    AF_WITH_ITEM_SIZE(size, spread, false, row, dense);
}

void af_row_wipe(const af_sparse_row *row, void *dense)
{
    size_t size = annfeed_dtype_size(row->dtype);
    AF_WITH_ITEM_SIZE(size, spread, true, row, dense);
}

AF_SPECIALISED void place(size_t size, const void *source, int64_t width, const int32_t *map,
                          void *target)
{
    for (int64_t i = 0; i < width; i++) {
        if (map[i] >= 0)
            af_move_item(size, target, map[i], source, i);
    }
}

static bool is_number_size(size_t size)
{
    return size > 0 && size <= AF_MAX_ITEM_SIZE && (size & (size - 1)) == 0;
}

void af_place_columns(const void *source, int64_t width, size_t item_size, const int32_t *map,
                      void *target)
{
    if (is_number_size(item_size))
        AF_WITH_ITEM_SIZE(item_size, place, source, width, map, target);
    else
        place(item_size, source, width, map, target);
}

void af_fill_items(void *target, int64_t count, const void *item, size_t item_size)
{
    if (count <= 0 || item_size == 0)
        return;
    uint8_t *bytes = target;
    const uint8_t *pattern = item;
    size_t total = (size_t)count * item_size;
    if (memcmp(pattern, pattern + 1, item_size - 1) == 0) {
        memset(bytes, pattern[0], total);
        return;
    }
    memcpy(bytes, pattern, item_size);
    /* Copies from a start that doubles until it would outgrow the cache. */
    for (size_t done = item_size, step = item_size; done < total;) {
        size_t part = af_min_size(step, total - done);
        memcpy(bytes + done, bytes, part);
        done += part;
        step = done <= 16 * AF_KIB ? done : step;
    }
}
