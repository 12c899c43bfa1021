/* The kernels that count a row's values and draw their bins, against plain loops. */
#include "support/kernel_sets.h"

enum {
    LONGEST = 200,
    ROOM = LONGEST + AF_TOKEN_SLACK,
};

static uint32_t codes[ROOM];

/* Mostly low ones, as counts are. What lies beyond the row must not count. */
static uint32_t draw_codes(size_t count)
{
    uint32_t highest = 1;
    size_t bound = 1 + draw_below(LONGEST);
    for (size_t i = 0; i < ROOM; i++) {
        codes[i] = 1 + (uint32_t)draw_below(draw_below(3) ? af_min_size(bound, 6) : bound);
        highest = i < count && codes[i] > highest ? codes[i] : highest;
    }
    return highest;
}

static void each_value_is_counted(void **state)
{
    (void)state;
    uint32_t *tables[AF_COUNTING_TABLES];
    for (size_t i = 0; i < AF_COUNTING_TABLES; i++)
        tables[i] = (uint32_t *)drawn_bytes(ROOM * sizeof **tables);
    for (size_t count = 1; count <= LONGEST; count++) {
        uint32_t highest = draw_codes(count), expected[ROOM] = {0};
        for (size_t i = 0; i < count; i++)
            expected[codes[i]]++;
        af_kernels->count_values(codes, count, highest, tables);
        assert_memory_equal(tables[0] + 1, expected + 1, highest * sizeof *expected);
    }
    for (size_t i = 0; i < AF_COUNTING_TABLES; i++)
        free(tables[i]);
}

static void a_bin_is_drawn_from_the_range_of_its_code(void **state)
{
    (void)state;
    uint32_t *ranges = (uint32_t *)drawn_bytes(ROOM * sizeof *ranges);
    uint32_t *numbers = (uint32_t *)drawn_bytes(ROOM * sizeof *numbers);
    for (size_t count = 1; count <= LONGEST; count++) {
        (void)draw_codes(count);
        float bins[ROOM], expected[ROOM];
        for (size_t i = 0; i < count; i++) {
            uint32_t lowest = ranges[codes[i]] % (1 << AF_RANGE_SHIFT);
            uint32_t choices = ranges[codes[i]] >> AF_RANGE_SHIFT;
            expected[i] = (float)(lowest + (uint32_t)(numbers[i] * 0x1p-32 * choices));
        }
        af_kernels->draw_bins(ranges, codes, numbers, count, bins);
        assert_memory_equal(bins, expected, count * sizeof *bins);
    }
    free(ranges);
    free(numbers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_value_is_counted),
        cmocka_unit_test(a_bin_is_drawn_from_the_range_of_its_code),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
