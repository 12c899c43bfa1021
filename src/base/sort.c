#include "base/sort.h"

#include "base/arithmetic.h"
#include "base/memory.h"

enum {
    DIGIT_BITS = 11,
    DIGIT_COUNT = 1 << DIGIT_BITS
};

typedef struct {
    int64_t *keys;
    int64_t *values;
} keyed;

static void sort_by_digit(keyed from, keyed to, int64_t count, int shift)
{
    int64_t places[DIGIT_COUNT] = {0};
    for (int64_t i = 0; i < count; i++)
        places[(from.keys[i] >> shift) % DIGIT_COUNT]++;
    for (int64_t digit = 0, total = 0; digit < DIGIT_COUNT; digit++) {
        total += places[digit];
        places[digit] = total - places[digit];
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t place = places[(from.keys[i] >> shift) % DIGIT_COUNT]++;
        to.keys[place] = from.keys[i];
        to.values[place] = from.values[i];
    }
}

void af_sort_pairs(int64_t *keys, int64_t *values, int64_t count, int64_t *spare)
{
    int64_t varying = 0;
    bool sorted = true;
    for (int64_t i = 1; i < count; i++) {
        sorted &= keys[i] >= keys[i - 1];
        varying |= keys[i] ^ keys[0];
    }
    keyed from = {keys, values};
    keyed to = {spare, spare + count};
    for (int shift = 0; !sorted && shift < 63 && varying >> shift; shift += DIGIT_BITS) {
        sort_by_digit(from, to, count, shift);
        keyed result = to;
        to = from;
        from = result;
    }
    if (from.keys != keys) {
        memcpy(keys, from.keys, (size_t)count * sizeof *keys);
        memcpy(values, from.values, (size_t)count * sizeof *values);
    }
}

annfeed_status af_sort_keys(int64_t *keys, int64_t *origins, int64_t count, annfeed_error *error)
{
    int64_t *spare;
    AF_TRY(AF_KEEP(spare, af_reallocate(NULL, (size_t)count, 2 * sizeof *spare), error));
    af_count_from(0, count, origins);
    af_sort_pairs(keys, origins, count, spare);
    free(spare);
    return ANNFEED_OK;
}

/* Systems disagree on the arguments of qsort_r. */
static _Thread_local struct {
    af_number_order *compare;
    void *keys;
} current;

static int compare_numbers(const void *a, const void *b)
{
    int order = current.compare(a, b, current.keys);
    int32_t first = *(const int32_t *)a, second = *(const int32_t *)b;
    return order ? order : (first > second) - (first < second);
}

void af_sort_by_keys(int32_t *numbers, size_t count, af_number_order *compare, void *keys)
{
    current.compare = compare;
    current.keys = keys;
    if (count > 0)
        qsort(numbers, count, sizeof *numbers, compare_numbers);
    current.keys = NULL;
}

int64_t af_find_interval(const int64_t *sorted, int64_t count, int64_t value)
{
    int64_t low = 0;
    while (count - low > 1) {
        int64_t middle = low + (count - low) / 2;
        if (sorted[middle] <= value)
            low = middle;
        else
            count = middle;
    }
    return low;
}
