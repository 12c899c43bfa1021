/* The kernels that move items about, against moving one at a time. */
#include "kernel/layout/layout.h"
#include "support/kernel_sets.h"

static af_grid draw_grid(const uint8_t *items, size_t size, int64_t lines, int64_t length)
{
    af_grid grid = {items, size, lines, 1 + (int64_t)draw_below((size_t)length), length, 1};
    if (draw_below(2))
        grid = (af_grid){items, size, grid.width, grid.height, 1, length};
    if (draw_below(2)) {
        grid.first += (grid.width - 1) * grid.step_right * (int64_t)size;
        grid.step_right *= -1;
    }
    if (draw_below(2)) {
        grid.first += (grid.height - 1) * grid.step_down * (int64_t)size;
        grid.step_down *= -1;
    }
    return grid;
}

static void grids_are_copied_whichever_way_they_lie(void **state)
{
    (void)state;
    for (int round = 0; round < 2000; round++) {
        size_t size = (size_t)1 << draw_below(5), spacing = 1 + draw_below(4) / 3;
        size_t lines = 1 + draw_below(40), length = 1 + draw_below(50);
        uint8_t *items = drawn_bytes(lines * length * size);
        af_grid grid = draw_grid(items, size, (int64_t)lines, (int64_t)length);
        size_t bytes = (size_t)(grid.height * grid.width) * spacing * size;
        uint8_t *target = drawn_bytes(bytes), *expected = exact_copy(target, bytes);
        for (int64_t i = 0; i < grid.height * grid.width; i++) {
            int64_t place = i / grid.width * grid.step_down + i % grid.width * grid.step_right;
            memcpy(expected + (size_t)i * spacing * size, grid.first + place * (int64_t)size, size);
        }
        af_copy_grid(&grid, (int64_t)spacing, target);
        assert_memory_equal(target, expected, bytes);
        free(items);
        free(target);
        free(expected);
    }
}

static void each_bit_becomes_a_boolean(void **state)
{
    (void)state;
    for (size_t count = 1; count < 200; count++) {
        uint8_t *bits = drawn_bytes((count + 7) / 8), *booleans = drawn_bytes(count);
        af_kernels->spread_bits(bits, count, booleans);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(booleans[i], (bits[i / 8] & 1 << i % 8) != 0);
        free(bits);
        free(booleans);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(grids_are_copied_whichever_way_they_lie),
        cmocka_unit_test(each_bit_becomes_a_boolean),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
