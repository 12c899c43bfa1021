/* Sorts a sparse row and sums its repeats. What is sorted is one word for each entry: 32 bits of
 * its index, above its position in the row. */
#include "kernel/row_loops.h"

#define MAX_INSERTION_LENGTH 40
#define DIGIT_BITS 8
#define DIGITS (1 << DIGIT_BITS)

typedef struct {
    uint64_t *words;
    uint64_t *spare;
    size_t count;
} word_list;

static void insertion_sort(word_list *list)
{
    uint64_t *words = list->words;
    for (size_t i = 1; i < list->count; i++) {
        uint64_t word = words[i];
        size_t at = i;
        for (; at > 0 && words[at - 1] >> 32 > word >> 32; at--)
            words[at] = words[at - 1];
        words[at] = word;
    }
}

static void radix_pass(word_list *list, int shift)
{
    word_list in = *list;
    uint32_t starts[DIGITS] = {0};
    for (size_t i = 0; i < in.count; i++)
        starts[(in.words[i] >> shift) % DIGITS]++;
    uint32_t total = 0;
    for (size_t digit = 0; digit < DIGITS; digit++) {
        uint32_t count = starts[digit];
        starts[digit] = total;
        total += count;
    }
    for (size_t i = 0; i < in.count; i++)
        in.spare[starts[(in.words[i] >> shift) % DIGITS]++] = in.words[i];
    list->words = in.spare;
    list->spare = in.words;
}

/* Stable, by the words' high halves, in which no bit is set outside `used`. */
static void sort_words(word_list *list, uint32_t used)
{
    if (list->count <= MAX_INSERTION_LENGTH) {
        insertion_sort(list);
        return;
    }
    for (int shift = 0; shift < 32; shift += DIGIT_BITS) {
        if ((used >> shift) % DIGITS != 0)
            radix_pass(list, 32 + shift);
    }
}

static void sort_entries(const void *indices, bool wide, word_list *list)
{
    uint64_t used = 0;
    for (size_t i = 0, count = list->count; i < count; i++) {
        uint64_t index = (uint64_t)af_index_at(indices, wide, (int64_t)i);
        used |= index;
        list->words[i] = index << 32 | i;
    }
    sort_words(list, (uint32_t)used);
    if (used >> 32 == 0)
        return;
    for (size_t i = 0; i < list->count; i++) {
        uint32_t position = (uint32_t)list->words[i];
        list->words[i] = (uint64_t)af_index_at(indices, wide, position) >> 32 << 32 | position;
    }
    sort_words(list, (uint32_t)(used >> 32));
}

AF_SPECIALISED int64_t write_in_order(size_t size, af_sparse_row from, const uint64_t *words,
                                      af_sparse_row to, bool *overflowed)
{
    bool wide = to.index_dtype == ANNFEED_INT64;
    int64_t length = 0;
    int64_t previous = -1;
    for (int64_t i = 0; i < from.length; i++) {
        uint32_t position = (uint32_t)words[i];
        int64_t index = af_index_at(from.indices, wide, position);
        if (index == previous && length > 0) {
            *overflowed |=
                !af_add_item(to.dtype, (uint8_t *)to.values + (size_t)(length - 1) * size,
                             (const uint8_t *)from.values + position * size);
        } else {
            af_set_index(to.indices, wide, length, index);
            af_move_value(size, to.values, length++, from.values, position);
        }
        previous = index;
    }
    return length;
}

annfeed_status af_row_canonicalize(af_sparse_row *row, af_buffer *scratch, bool *overflowed,
                                   annfeed_error *error)
{
    bool wide = row->index_dtype == ANNFEED_INT64;
    if (af_indices_ascend(row->indices, wide, row->length))
        return ANNFEED_OK;
    if (row->length > UINT32_MAX)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "a row has more than 2^32 entries and is not sorted; sort its indices and "
                       "write the file again");
    size_t count = (size_t)row->length;
    size_t size = annfeed_dtype_size(row->dtype);
    /* Two lists of words to sort, or the bitmap; then a copy of the row. */
    AF_TRY(af_buffer_resize_items(scratch, row->length,
                                  (AF_WORDS_PER_ENTRY + 1) * sizeof(uint64_t) + size, error));
    uint64_t *words = (void *)scratch->data;
    uint64_t *copy = words + AF_WORDS_PER_ENTRY * count;
    af_sparse_row stored = *row;
    stored.indices = memcpy(copy, row->indices, count * annfeed_dtype_size(row->index_dtype));
    stored.values = memcpy(copy + count, row->values, count * size);
    if (!wide && af_kernels->try_sort && af_kernels->try_sort(&stored, words, row, overflowed))
        return ANNFEED_OK;
    word_list list = {words, words + count, count};
    sort_entries(row->indices, wide, &list);
    row->length = AF_WITH_ITEM_SIZE(size, write_in_order, stored, list.words, *row, overflowed);
    return ANNFEED_OK;
}
