/* Renumbers a sparse row's columns, a block at a time. All of a block is looked up before anything
 * moves: where the place of a store depends on a load, the loads after it may have to wait. */
#include "kernel/row_loops.h"

enum {
    LINE_ITEMS = AF_LINE_BYTES / sizeof(int32_t)
};

/* Returns whether any entry is dropped. Meanwhile the same part of `next` comes from memory. */
AF_SPECIALISED bool look_up(size_t size, bool wide, const void *indices, const int32_t *map,
                            af_sparse_row next, af_mapped_block *found)
{
    const volatile int32_t *scalars = map; /* vectors put together from them take twice as long */
    int32_t *column = found->columns;
    int64_t at = found->first;
    int64_t end = at + found->count;
    for (; at + LINE_ITEMS <= end; at += LINE_ITEMS) {
        if (at < next.length) {
            __builtin_prefetch((const uint8_t *)next.indices + at * (wide ? 8 : 4));
            __builtin_prefetch((const uint8_t *)next.values + (size_t)at * size);
        }
#pragma GCC unroll 16
        for (int64_t i = 0; i < LINE_ITEMS; i++)
            *column++ = scalars[af_index_at(indices, wide, at + i)];
    }
    for (; at < end; at++)
        *column++ = scalars[af_index_at(indices, wide, at)];
    int32_t signs = 0;
    for (int64_t i = 0; i < found->count; i++)
        signs |= found->columns[i];
    return signs < 0;
}

int64_t af_close_up_portable(af_sparse_row row, const af_mapped_block *found, int64_t kept)
{
    return af_close_up(4, false, row, found, 0, kept);
}

/* Returns the new length. */
AF_SPECIALISED int64_t remap(size_t size, bool wide, af_sparse_row row, const int32_t *map,
                             af_sparse_row next)
{
    int64_t kept = 0;
    af_mapped_block found;
    for (found.first = 0; found.first < row.length; found.first += AF_MAPPED_BLOCK) {
        found.count = af_min(AF_MAPPED_BLOCK, row.length - found.first);
        if (!look_up(size, wide, row.indices, map, next, &found) && kept == found.first) {
            af_cast(found.columns, ANNFEED_INT32, (uint8_t *)row.indices + kept * (wide ? 8 : 4),
                    row.index_dtype, found.count);
            kept += found.count;
            continue;
        }
        kept = size == 4 && !wide ? af_kernels->close_up(row, &found, kept)
                                  : af_close_up(size, wide, row, &found, 0, kept);
    }
    return kept;
}

bool af_row_remap(af_sparse_row *row, const int32_t *map, af_sparse_row next)
{
    size_t size = annfeed_dtype_size(row->dtype);
    if (row->index_dtype == ANNFEED_INT64) {
        row->length = AF_WITH_ITEM_SIZE(size, remap, true, *row, map, next);
        return af_indices_ascend(row->indices, true, row->length);
    }
    row->length = AF_WITH_ITEM_SIZE(size, remap, false, *row, map, next);
    return af_indices_ascend(row->indices, false, row->length);
}
