/* Sorting a row's genes. The leading bits of each key share a word with the item's number, and two
 * passes of a radix sort order those words. Items that they leave level go through it again. */
#include "kernel/tokens/loops.h"

enum {
    MAX_DIGIT_BITS = 10,
    FEW_TO_SORT = 8,
};

typedef struct {
    const af_sort_by *by;
    int item_bits; /* the low bits of a word */
    uint32_t *spare;
} sort_state;

static void sort_few(const af_sort_by *by, uint32_t *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        uint32_t item = items[i];
        size_t at = i;
        for (; at > 0 && af_sorts_before(by, item, items[at - 1]); at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* By two digits of that many bits, the lower of which starts at bit `first`. */
static void sort_words(uint32_t *restrict words, uint32_t *restrict spare, size_t count, int first,
                       int digit_bits)
{
    uint32_t places[1 << MAX_DIGIT_BITS][2];
    uint32_t digits = 1U << digit_bits, mask = digits - 1;
    int second = first + digit_bits;
    memset(places, 0, digits * sizeof *places);
    for (size_t i = 0; i < count; i++) {
        places[words[i] >> first & mask][0]++;
        places[words[i] >> second][1]++;
    }
    uint64_t reached = 0; /* for both digits at once */
    for (size_t digit = 0; digit < digits; digit++) {
        uint64_t sizes;
        memcpy(&sizes, places[digit], sizeof sizes);
        memcpy(places[digit], &reached, sizeof reached);
        reached += sizes;
    }
    for (size_t i = 0; i < count; i++)
        spare[places[words[i] >> first & mask][0]++] = words[i];
    for (size_t i = 0; i < count; i++)
        words[places[spare[i] >> second][1]++] = spare[i];
}

/* The first place from `at` on whose word has the same key as the next, or else `count`. */
static size_t find_tie(const uint32_t *words, size_t at, size_t count, uint32_t mask)
{
    while (at + 1 < count && (words[at] ^ words[at + 1]) > mask)
        at++;
    return at + 1 < count ? at : count;
}

static void sort_level(const sort_state *sorting, uint32_t *restrict items, size_t count,
                       size_t level)
{
    if (count <= FEW_TO_SORT) {
        sort_few(sorting->by, items, count);
        return;
    }
    uint32_t *restrict keys = sorting->spare;
    uint32_t least = 0, most = 0;
    for (; level < AF_SORT_LEVELS; level++) {
        const uint32_t *given = sorting->by->levels[level];
        for (size_t i = 0; i < count; i++)
            keys[i] = given[items[i]];
        least = UINT32_MAX, most = 0;
        for (size_t i = 0; i < count; i++) {
            least = keys[i] < least ? keys[i] : least;
            most = keys[i] > most ? keys[i] : most;
        }
        if (least != most)
            break;
    }
    if (least == most)
        return;
    int item_bits = sorting->item_bits, key_bits = af_bit_length(most - least);
    int digit_bits = (int)af_min(af_min(af_bit_length((uint32_t)count), MAX_DIGIT_BITS),
                                 af_min(32 - item_bits, key_bits + 1) / 2);
    int dropped = (int)af_max(key_bits - 2 * digit_bits, 0);
    for (size_t i = 0; i < count; i++)
        items[i] |= (keys[i] - least) >> dropped << item_bits;
    sort_words(items, keys, count, item_bits, digit_bits);
    uint32_t mask = (1U << item_bits) - 1;
    for (size_t at = 0, end; (at = find_tie(items, at, count, mask)) < count; at = end) {
        for (end = at + 1; end < count && (items[at] ^ items[end]) <= mask;)
            end++;
        for (size_t i = at; i < end; i++)
            items[i] &= mask;
        sort_level(sorting, items + at, end - at, dropped ? level : level + 1);
    }
    for (size_t i = 0; i < count; i++)
        items[i] &= mask;
}

void af_sort_items_portable(const af_sort_by *by, size_t count, uint32_t *order, uint64_t *spare)
{
    for (size_t i = 0; i < count; i++)
        order[i] = (uint32_t)i;
    sort_level(&(sort_state){by, af_bit_length((uint32_t)count), (uint32_t *)spare}, order, count,
               0);
}
