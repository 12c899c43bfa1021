/* Summing genes sends a few entries of a sorted row back to an earlier place. Moving only those
 * takes a fraction of the time of sorting it. */
#include "kernel/internal.h"

enum {
    GROUP = 32,
    FREE_STRAYS = 4,
    ENTRIES_PER_STRAY = 16 /* beyond those, or sorting is faster */
};

/* Where the indices stop ascending, after `at`. */
static int64_t run_end(const int32_t *indices, int64_t at, int64_t length)
{
    for (at++; at + GROUP <= length; at += GROUP) {
        int falls = 0;
        for (int64_t i = 0; i < GROUP; i++)
            falls |= indices[at + i] <= indices[at + i - 1];
        if (falls)
            break;
    }
    while (at < length && indices[at] > indices[at - 1])
        at++;
    return at;
}

static void move_entries(const af_sparse_row *row, int64_t to, int64_t from, int64_t count)
{
    if (to == from)
        return;
    size_t size = annfeed_dtype_size(row->dtype);
    int32_t *indices = row->indices;
    uint8_t *values = row->values;
    memmove(indices + to, indices + from, (size_t)count * sizeof *indices);
    memmove(values + (size_t)to * size, values + (size_t)from * size, (size_t)count * size);
}

/* Puts an entry among the first `sorted`, of which the last is not below it. Returns their number.
 */
static int64_t place_stray(const af_sparse_row *row, int64_t stray, int64_t sorted,
                           bool *overflowed)
{
    size_t size = annfeed_dtype_size(row->dtype);
    int32_t *indices = row->indices;
    int32_t index = indices[stray];
    int64_t place = 0;
    for (int64_t left = sorted; left > 1; left -= left / 2)
        place += indices[place + left / 2 - 1] < index ? left / 2 : 0;
    uint8_t value[AF_MAX_ITEM_SIZE];
    uint8_t *target = (uint8_t *)row->values + (size_t)place * size;
    memcpy(value, (uint8_t *)row->values + (size_t)stray * size, size);
    if (indices[place] == index) {
        *overflowed |= !af_add_item(row->dtype, target, value);
        return sorted;
    }
    move_entries(row, place + 1, place, sorted - place);
    indices[place] = index;
    memcpy(target, value, size);
    return sorted + 1;
}

bool af_row_merge_strays(af_sparse_row *row, bool *overflowed)
{
    if (row->index_dtype != ANNFEED_INT32)
        return false;
    const int32_t *indices = row->indices;
    int64_t sorted = 0;
    int64_t at = 0;
    for (int64_t strays = 0; at < row->length && strays <= FREE_STRAYS + at / ENTRIES_PER_STRAY;) {
        if (sorted > 0 && indices[at] <= indices[sorted - 1]) {
            sorted = place_stray(row, at++, sorted, overflowed);
            strays++;
            continue;
        }
        int64_t count = run_end(indices, at, row->length) - at;
        move_entries(row, sorted, at, count);
        sorted += count;
        at += count;
    }
    int64_t left = row->length - at;
    move_entries(row, sorted, at, left);
    row->length = sorted + left;
    return left == 0;
}
