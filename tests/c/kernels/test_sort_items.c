/* The sort that ranks genes, against qsort. */
#include "kernel/set.h"
#include "support/kernel_sets.h"

enum {
    MOST = 2100
};

static uint32_t levels[AF_SORT_LEVELS][MOST];

static int compare(const void *first, const void *second)
{
    uint32_t a = af_load32(first), b = af_load32(second);
    for (size_t level = 0; level < AF_SORT_LEVELS; level++) {
        if (levels[level][a] != levels[level][b])
            return levels[level][a] < levels[level][b] ? -1 : 1;
    }
    return (a > b) - (a < b);
}

static void any_count_and_any_ties_give_the_stable_order(void **state)
{
    (void)state;
    static _Alignas(AF_LINE_BYTES) uint64_t spare[MOST + AF_TOKEN_SLACK];
    static uint32_t order[MOST + AF_TOKEN_SLACK], expected[MOST];
    for (size_t count = 0; count < MOST; count += 1 + count / 40) {
        for (size_t level = 0; level < AF_SORT_LEVELS; level++) {
            uint64_t mask = ((uint64_t)1 << draw_below(33)) - 1, base = draw_bits();
            for (size_t i = 0; i < count; i++)
                levels[level][i] = (uint32_t)(base ^ (draw_bits() & mask));
        }
        for (size_t i = 0; i < count; i++)
            expected[i] = (uint32_t)i;
        qsort(expected, count, sizeof *expected, compare);
        af_kernels->sort_items(&(af_sort_by){{levels[0], levels[1], levels[2]}}, count, order,
                               spare);
        assert_memory_equal(order, expected, count * sizeof *order);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_count_and_any_ties_give_the_stable_order),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
