/* Loops over a sparse row that each set compiles with its own instructions. */
#ifndef AF_KERNEL_ROW_LOOPS_H
#define AF_KERNEL_ROW_LOOPS_H

#include "kernel/internal.h"

enum {
    AF_MAPPED_GROUP = 64, /* entries, with a bit each in a word */
    AF_MAPPED_BLOCK = 8 * AF_MAPPED_GROUP,
    AF_WORDS_PER_ENTRY = 4, /* of room for sorting */
};

/* The new columns of a stretch of a row's entries. */
struct af_mapped_block {
    int32_t columns[AF_MAPPED_BLOCK]; /* -1 for an entry that is dropped */
    int64_t first;
    int64_t count;
};

/* Moves the entries that stay, from number `done` of the block on, to the row's place `kept`, and
 * returns the next. Their bits come first, since a branch for each would mispredict. */
AF_SPECIALISED int64_t af_close_up(size_t size, bool wide, af_sparse_row row,
                                   const af_mapped_block *found, int64_t done, int64_t kept)
{
    for (; done < found->count; done += AF_MAPPED_GROUP) {
        const int32_t *columns = found->columns + done;
        int64_t first = found->first + done;
        uint64_t staying = 0;
#pragma GCC unroll 8
        for (int64_t i = af_min(AF_MAPPED_GROUP, found->count - done); i-- > 0;)
            staying = staying << 1 | (columns[i] >= 0);
        for (; staying; staying &= staying - 1, kept++) {
            af_set_index(row.indices, wide, kept, columns[__builtin_ctzll(staying)]);
            af_move_value(size, row.values, kept, row.values, first + __builtin_ctzll(staying));
        }
    }
    return kept;
}

/* Of a row's columns, with the number of bits before each word. */
typedef struct {
    uint64_t *words;
    uint32_t *before;
} af_bitmap;

/* Returns whether a sum overflowed. */
AF_SPECIALISED bool af_write_by_rank(size_t size, bool has_repeats, af_sparse_row from,
                                     af_bitmap columns, af_sparse_row to)
{
    const uint32_t *indices = from.indices;
    bool fits = true;
    if (has_repeats)
        memset(to.indices, -1, (size_t)to.length * sizeof *indices);
    for (int64_t i = 0; i < from.length; i++) {
        uint32_t index = indices[i];
        uint64_t lower = columns.words[index / 64] & (((uint64_t)1 << index % 64) - 1);
        int64_t rank = columns.before[index / 64] + (uint32_t)__builtin_popcountll(lower);
        if (has_repeats && ((uint32_t *)to.indices)[rank] == index) {
            fits &= af_add_item(to.dtype, (uint8_t *)to.values + (size_t)rank * size,
                                (const uint8_t *)from.values + (size_t)i * size);
            continue;
        }
        ((uint32_t *)to.indices)[rank] = index;
        af_move_value(size, to.values, rank, from.values, i);
    }
    return !fits;
}

/* Reordered genes leave a row dense enough that a bitmap of its columns gives
 * each entry's rank much faster than sorting. False, changing nothing, if this row is not like
 * that. `room` has AF_WORDS_PER_ENTRY words for each entry. */
AF_SPECIALISED bool af_sort_by_bitmap(const af_sparse_row *from, uint64_t *room, af_sparse_row *to,
                                      bool *overflowed)
{
    const uint32_t *indices = from->indices;
    size_t count = (size_t)from->length;
    uint32_t largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = indices[i] > largest ? indices[i] : largest;
    size_t word_count = largest / 64 + 1;
    if (2 * word_count > AF_WORDS_PER_ENTRY * count)
        return false;
    af_bitmap columns = {memset(room, 0, word_count * sizeof *room), (void *)(room + word_count)};
    for (size_t i = 0; i < count; i++)
        columns.words[indices[i] / 64] |= (uint64_t)1 << indices[i] % 64;
    uint32_t total = 0;
    for (size_t word = 0; word < word_count; word++) {
        columns.before[word] = total;
        total += (uint32_t)__builtin_popcountll(columns.words[word]);
    }
    size_t size = annfeed_dtype_size(to->dtype);
    to->length = total;
    *overflowed |= total == count
                       ? AF_WITH_ITEM_SIZE(size, af_write_by_rank, false, *from, columns, *to)
                       : AF_WITH_ITEM_SIZE(size, af_write_by_rank, true, *from, columns, *to);
    return true;
}

#endif
