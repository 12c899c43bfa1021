/* The kernels that thin, against the binomial formula and a plain loop. */
#include <math.h>

#include "base/random.h"
#include "kernel/thinning/binomial.h"
#include "support/kernel_sets.h"

static af_binomial binomial;

static void the_table_has_the_binomial_chances(void **state)
{
    (void)state;
    for (int step = 0; step <= 6; step++) {
        double p = 0.001 + 0.166 * step;
        af_kernels->tabulate_binomial(&binomial, p);
        for (int n = 0; n < AF_TABLED_COUNTS; n++) {
            double more = 1, just = pow(1 - p, n);
            for (int k = 0; k < AF_TABLED_COUNTS; k++) {
                more -= just;
                just *= p / (1 - p) * (n - k) / (k + 1);
                assert_true(fabs(binomial.more_than[n][k] * 0x1p-31 - more) < 4e-8);
                assert_true(k < n || binomial.more_than[n][k] == 0);
            }
        }
    }
}

static void check_block(size_t count, bool has_others)
{
    static const float OTHERS[] = {
        AF_COUNTS_IN_PIECES, 0.5F, 7.5F, 20.25F, -1, -8, 3e9F, NAN, INFINITY};
    float given[AF_THINNING_BLOCK], values[AF_THINNING_BLOCK];
    int32_t columns[AF_THINNING_BLOCK];
    for (size_t i = 0; i < count; i++) {
        int64_t number =
            af_random_below(count, i, i % 2 ? 8 : 200 + has_others * (int64_t)AF_COUNT(OTHERS));
        values[i] = given[i] = number < 200 ? (float)(number < 100 ? number : 10 * (number - 97))
                                            : OTHERS[number - 200];
        columns[i] = (int32_t)(3 * i);
    }
    af_thinning_block block = {&binomial, af_mix(count), columns, values, .count = count};
    size_t listed = af_kernels->thin(&block), seen = 0;
    for (size_t i = 0; i < count; i++) {
        if (given[i] >= AF_TABLED_COUNTS && given[i] < AF_COUNTS_IN_PIECES) {
            assert_true(values[i] == (float)af_draw_binomial(&binomial, (int64_t)given[i],
                                                             block.key, columns[i]));
        } else if (given[i] >= 0 && given[i] < AF_TABLED_COUNTS && given[i] == floorf(given[i])) {
            uint32_t draw = af_column_draw(block.key, (uint32_t)columns[i]), staying = 0;
            for (int k = 0; k < AF_TABLED_COUNTS; k++)
                staying += draw < binomial.more_than[(int)given[i]][k];
            assert_true(values[i] == (float)staying);
        } else {
            assert_int_equal(block.others[seen++], i);
            assert_memory_equal(&values[i], &given[i], sizeof(float));
        }
    }
    assert_int_equal(listed, seen);
}

static void small_counts_are_looked_up_and_all_else_is_listed(void **state)
{
    (void)state;
    af_kernels->tabulate_binomial(&binomial, 0.4);
    for (size_t count = 0; count <= AF_THINNING_BLOCK; count += count < 300 ? 1 : 123) {
        check_block(count, false);
        check_block(count, true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_has_the_binomial_chances),
        cmocka_unit_test(small_counts_are_looked_up_and_all_else_is_listed),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
