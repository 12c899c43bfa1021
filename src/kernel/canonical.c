/* Sorts a sparse row and sums its repeats. What is sorted is one word for each entry: 32 bits of
 * its index, above its position in the row. */
#include "kernel/internal.h"
#include "kernel/kernel.h"
#include "kernel/row.h"

#define MAX_INSERTION_LENGTH 40
#define WORDS_PER_ENTRY 4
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

/* Floats are added as doubles, which have enough spare bits that rounding twice changes nothing. */
static void add_item(annfeed_dtype dtype, uint8_t *sum, const uint8_t *item)
{
    if (af_dtype_has_nan(dtype)) {
        double a[2];
        double b[2];
        af_cast(sum, dtype, a, ANNFEED_COMPLEX128, 1);
        af_cast(item, dtype, b, ANNFEED_COMPLEX128, 1);
        af_cast((double[]){a[0] + b[0], a[1] + b[1]}, ANNFEED_COMPLEX128, sum, dtype, 1);
    } else {
        uint64_t a;
        uint64_t b;
        af_cast(sum, dtype, &a, ANNFEED_UINT64, 1);
        af_cast(item, dtype, &b, ANNFEED_UINT64, 1);
        af_cast(&(uint64_t){a + b}, ANNFEED_UINT64, sum, dtype, 1);
    }
}

AF_SPECIALISED int64_t write_in_order(size_t size, af_sparse_row from, const uint64_t *words,
                                      af_sparse_row to)
{
    bool wide = to.index_dtype == ANNFEED_INT64;
    int64_t length = 0;
    int64_t previous = -1;
    for (int64_t i = 0; i < from.length; i++) {
        uint32_t position = (uint32_t)words[i];
        int64_t index = af_index_at(from.indices, wide, position);
        if (index == previous && length > 0) {
            add_item(to.dtype, (uint8_t *)to.values + (size_t)(length - 1) * size,
                     (const uint8_t *)from.values + position * size);
        } else {
            af_set_index(to.indices, wide, length, index);
            af_move_item(size, to.values, length++, from.values, position);
        }
        previous = index;
    }
    return length;
}

#ifdef __x86_64__
#define WITH_BIT_INSTRUCTIONS __attribute__((target("avx2,bmi2,popcnt")))
#else
#define WITH_BIT_INSTRUCTIONS
#endif

/* Of a row's columns, with the number of bits before each word. */
typedef struct {
    uint64_t *words;
    uint32_t *before;
} bitmap;

WITH_BIT_INSTRUCTIONS AF_SPECIALISED bool write_by_rank(size_t size, af_sparse_row from,
                                                        bitmap columns, af_sparse_row to)
{
    const uint32_t *indices = from.indices;
    for (int64_t i = 0; i < from.length; i++) {
        uint32_t index = indices[i];
        uint64_t lower = columns.words[index / 64] & (((uint64_t)1 << index % 64) - 1);
        int64_t rank = columns.before[index / 64] + (uint32_t)__builtin_popcountll(lower);
        ((uint32_t *)to.indices)[rank] = index;
        af_move_item(size, to.values, rank, from.values, i);
    }
    return true;
}

/* Reordered genes leave a row without repeats, and dense enough that a bitmap of its columns gives
 * each entry's rank much faster than sorting. False, changing nothing, if this row is not like
 * that. `room` has WORDS_PER_ENTRY words for each entry. */
WITH_BIT_INSTRUCTIONS static bool sort_by_bitmap(af_sparse_row from, uint64_t *room,
                                                 af_sparse_row to)
{
    const uint32_t *indices = from.indices;
    size_t count = (size_t)from.length;
    uint32_t largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = indices[i] > largest ? indices[i] : largest;
    size_t word_count = largest / 64 + 1;
    if (2 * word_count > WORDS_PER_ENTRY * count)
        return false;
    bitmap columns = {memset(room, 0, word_count * sizeof *room), (void *)(room + word_count)};
    for (size_t i = 0; i < count; i++)
        columns.words[indices[i] / 64] |= (uint64_t)1 << indices[i] % 64;
    uint32_t total = 0;
    for (size_t word = 0; word < word_count; word++) {
        columns.before[word] = total;
        total += (uint32_t)__builtin_popcountll(columns.words[word]);
    }
    size_t size = annfeed_dtype_size(to.dtype);
    return total == count && AF_WITH_ITEM_SIZE(size, write_by_rank, from, columns, to);
}

annfeed_status af_row_canonicalize(af_sparse_row *row, af_buffer *scratch, annfeed_error *error)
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
                                  (WORDS_PER_ENTRY + 1) * sizeof(uint64_t) + size, error));
    uint64_t *words = (void *)scratch->data;
    uint64_t *copy = words + WORDS_PER_ENTRY * count;
    af_sparse_row stored = *row;
    stored.indices = memcpy(copy, row->indices, count * annfeed_dtype_size(row->index_dtype));
    stored.values = memcpy(copy + count, row->values, count * size);
    if (!wide && af_using_avx2() && sort_by_bitmap(stored, words, *row))
        return ANNFEED_OK;
    word_list list = {words, words + count, count};
    sort_entries(row->indices, wide, &list);
    row->length = AF_WITH_ITEM_SIZE(size, write_in_order, stored, list.words, *row);
    return ANNFEED_OK;
}
