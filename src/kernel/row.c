#include "kernel/row.h"

#include "kernel/internal.h"

#define PREFETCHED_BYTES (8 * AF_KIB)

static void prefetch_items(const void *items, annfeed_dtype dtype, int64_t count)
{
    size_t size = af_min_size((size_t)count * annfeed_dtype_size(dtype), PREFETCHED_BYTES);
    for (size_t at = 0; at < size; at += AF_LINE_BYTES)
        __builtin_prefetch((const uint8_t *)items + at, 0, 2);
}

void af_row_prefetch(af_sparse_row row)
{
    prefetch_items(row.values, row.dtype, row.length);
    prefetch_items(row.indices, row.index_dtype, row.length);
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

AF_SPECIALISED bool sparsify(size_t size, const void *dense, int64_t first, int64_t width,
                             af_sparse_row *row)
{
    af_sparse_row out = *row;
    uint64_t magnitude = magnitude_bits(out.dtype);
    int64_t length = 0;
    for (int64_t i = 0; i < width; i++) {
        if (!is_nonzero(size, dense, i, magnitude))
            continue;
        if (length == out.length)
            return false;
        af_set_index(out.indices, out.index_dtype == ANNFEED_INT64, length, first + i);
        af_move_value(size, out.values, length++, dense, i);
    }
    row->length = length;
    return true;
}

bool af_row_sparsify(const void *dense, int64_t first, int64_t width, af_sparse_row *row)
{
    size_t size = annfeed_dtype_size(row->dtype);
    return AF_WITH_ITEM_SIZE(size, sparsify, dense, first, width, row);
}

/* Loading a group of columns before storing any was measured to be three times as fast. */
AF_SPECIALISED void spread(size_t size, bool wide, bool wipes, const af_sparse_row *row,
                           int64_t first, void *dense)
{
    enum {
        GROUP = 8
    };
    static const uint8_t zero[AF_MAX_ITEM_SIZE];
    af_sparse_row in = *row;
    const void *values = wipes ? zero : in.values;
    int64_t done = 0;
    for (; done + GROUP <= in.length; done += GROUP) {
        int64_t columns[GROUP];
#pragma GCC unroll 8
        for (int i = 0; i < GROUP; i++)
            columns[i] = af_index_at(in.indices, wide, done + i) - first;
#pragma GCC unroll 8
        for (int i = 0; i < GROUP; i++)
            af_move_value(size, dense, columns[i], values, wipes ? 0 : done + i);
    }
    for (; done < in.length; done++)
        af_move_value(size, dense, af_index_at(in.indices, wide, done) - first, values,
                      wipes ? 0 : done);
}

AF_SPECIALISED void spread_any(bool wipes, const af_sparse_row *row, int64_t first, void *dense)
{
    size_t size = annfeed_dtype_size(row->dtype);
    if (row->index_dtype == ANNFEED_INT64)
        AF_WITH_ITEM_SIZE(size, spread, true, wipes, row, first, dense);
    else
        AF_WITH_ITEM_SIZE(size, spread, false, wipes, row, first, dense);
}

void af_row_spread(const af_sparse_row *row, int64_t first, void *dense)
{
    spread_any(false, row, first, dense);
}

void af_row_wipe(const af_sparse_row *row, int64_t first, void *dense)
{
    spread_any(true, row, first, dense);
}

af_sparse_row af_row_after(af_sparse_row row, int64_t count)
{
    row.indices = (uint8_t *)row.indices + (size_t)count * annfeed_dtype_size(row.index_dtype);
    row.values = (uint8_t *)row.values + (size_t)count * annfeed_dtype_size(row.dtype);
    row.length -= count;
    return row;
}

af_sparse_row af_row_take_below(af_sparse_row *row, int64_t column)
{
    bool wide = row->index_dtype == ANNFEED_INT64;
    af_sparse_row front = *row;
    int64_t count = 0;
    for (int64_t step = 16; step > 0; step /= 4) {
        while (count + step <= front.length &&
               af_index_at(front.indices, wide, count + step - 1) < column)
            count += step;
    }
    front.length = count;
    *row = af_row_after(*row, count);
    return front;
}

AF_SPECIALISED void place(size_t size, const void *source, int64_t width, const int32_t *map,
                          void *target)
{
    for (int64_t i = 0; i < width; i++) {
        if (map[i] >= 0)
            af_move_value(size, target, map[i], source, i);
    }
}

static bool is_number_size(size_t size)
{
    return size > 0 && size <= AF_MAX_ITEM_SIZE && (size & (size - 1)) == 0;
}

static void move_columns(const void *source, int64_t width, size_t item_size, const int32_t *map,
                         void *target)
{
    if (is_number_size(item_size))
        AF_WITH_ITEM_SIZE(item_size, place, source, width, map, target);
    else
        place(item_size, source, width, map, target);
}

bool af_place_columns(const void *source, int64_t first, int64_t count, const af_column_map *map,
                      void *target)
{
    const int32_t *summed = (const int32_t *)map->summed.data;
    size_t size = annfeed_dtype_size(map->dtype), column_size = size * (size_t)map->items;
    const uint8_t *next = source;
    int64_t column = first, end = first + count;
    bool fits = true;
    for (size_t i = 0; first == 0 && i < map->summed.size / sizeof *summed; i++)
        memset((uint8_t *)target + (size_t)map->targets[summed[i]] * column_size, 0, column_size);
    for (size_t i = 0; i < map->summed.size / sizeof *summed && summed[i] < end; i++) {
        if (summed[i] < first)
            continue;
        move_columns(next, summed[i] - column, column_size, map->targets + column, target);
        next += (size_t)(summed[i] - column) * column_size;
        uint8_t *sum = (uint8_t *)target + (size_t)map->targets[summed[i]] * column_size;
        for (size_t at = 0; at < column_size; at += size, next += size)
            fits &= af_add_item(map->dtype, sum + at, next);
        column = summed[i] + 1;
    }
    move_columns(next, end - column, column_size, map->targets + column, target);
    return fits;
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

enum {
    COUNTED_BLOCK = 128
};

/* The usual type is compared where it lies, several values at a time. */
static int positive_in_block(const uint8_t *values, annfeed_dtype dtype, int64_t count)
{
    int found = 0;
    if (dtype == ANNFEED_FLOAT32) {
        for (size_t i = 0; i < (size_t)count; i++) {
            float value;
            memcpy(&value, values + i * sizeof value, sizeof value);
            found += value > 0;
        }
        return found;
    }
    double wide[COUNTED_BLOCK];
    af_cast(values, dtype, wide, ANNFEED_FLOAT64, count);
    for (int64_t i = 0; i < count; i++)
        found += wide[i] > 0;
    return found;
}

int64_t af_count_positive(const void *values, annfeed_dtype dtype, int64_t count, int64_t enough)
{
    int64_t found = 0;
    size_t size = annfeed_dtype_size(dtype);
    for (int64_t first = 0; first < count && found < enough; first += COUNTED_BLOCK)
        found += positive_in_block((const uint8_t *)values + (size_t)first * size, dtype,
                                   af_min(COUNTED_BLOCK, count - first));
    return found;
}
