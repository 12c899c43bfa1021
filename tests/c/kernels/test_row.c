/* The row kernels against the same work done on a dense row. */
#include <math.h>

#include "kernel/row.h"
#include "support/kernel_sets.h"

#define WIDTH 700

static af_sparse_row make_row(annfeed_dtype index_dtype, annfeed_dtype dtype,
                              const int64_t *indices, const double *values, size_t count)
{
    af_sparse_row row = {index_dtype, dtype, drawn_bytes(count * annfeed_dtype_size(index_dtype)),
                         drawn_bytes(count * annfeed_dtype_size(dtype)), (int64_t)count};
    af_cast(indices, ANNFEED_INT64, row.indices, index_dtype, row.length);
    af_cast(values, ANNFEED_FLOAT64, row.values, dtype, row.length);
    return row;
}

static void check_row_and_free(af_sparse_row row, const int64_t *indices, const double *values,
                               size_t count)
{
    af_sparse_row expected = make_row(row.index_dtype, row.dtype, indices, values, count);
    assert_int_equal(row.length, count);
    assert_memory_equal(row.indices, expected.indices, count * annfeed_dtype_size(row.index_dtype));
    assert_memory_equal(row.values, expected.values, count * annfeed_dtype_size(row.dtype));
    free(expected.indices);
    free(expected.values);
    free(row.indices);
    free(row.values);
}

static void make_canonical(af_sparse_row *row)
{
    af_buffer scratch = {0};
    annfeed_error error;
    assert_int_equal(af_row_canonicalize(row, &scratch, &(bool){false}, &error), ANNFEED_OK);
    af_buffer_free(&scratch);
}

/* Indices are multiples of `stride`, which decides the digits that the sort must look at. */
static void check_canonical(annfeed_dtype index_dtype, annfeed_dtype dtype, size_t count,
                            int64_t stride)
{
    int64_t indices[WIDTH];
    double values[WIDTH];
    double sums[WIDTH] = {0};
    bool seen[WIDTH] = {false};
    for (size_t i = 0; i < count; i++) {
        size_t column = draw_below(count);
        indices[i] = (int64_t)column * stride;
        values[i] = (double)draw_below(100); /* enough to wrap an int8 */
        sums[column] += values[i];
        seen[column] = true;
    }
    af_sparse_row row = make_row(index_dtype, dtype, indices, values, count);
    make_canonical(&row);
    size_t distinct = 0;
    for (int64_t column = 0; column < WIDTH; column++) {
        indices[distinct] = column * stride;
        values[distinct] = sums[column];
        distinct += seen[column];
    }
    check_row_and_free(row, indices, values, distinct);
}

static void rows_come_out_sorted_with_repeats_summed(void **state)
{
    (void)state;
    static const size_t lengths[] = {0, 1, 2, 3, 40, 41, 300, WIDTH};
    static const int64_t strides[] = {1, 256, 3000017, (int64_t)1 << 32, 1234567890123457};
    for (annfeed_dtype dtype = ANNFEED_BOOL; dtype < ANNFEED_STRING; dtype++) {
        for (size_t i = 0; i < AF_COUNT(lengths) * AF_COUNT(strides); i++) {
            size_t count = lengths[i % AF_COUNT(lengths)];
            int64_t stride = strides[i / AF_COUNT(lengths)];
            check_canonical(ANNFEED_INT64, dtype, count, stride);
            if (stride < INT32_MAX / WIDTH)
                check_canonical(ANNFEED_INT32, dtype, count, stride);
        }
    }
}

static void reordered_rows_without_repeats_come_out_sorted(void **state)
{
    (void)state;
    for (annfeed_dtype dtype = ANNFEED_INT8; dtype < ANNFEED_STRING; dtype++) {
        for (int64_t stride = 1; stride < 1000; stride *= 7) {
            int64_t indices[2][WIDTH];
            double values[2][WIDTH];
            size_t count = 1 + draw_below(WIDTH);
            for (size_t i = 0; i < count; i++) {
                size_t other = draw_below(i + 1);
                indices[0][i] = indices[1][i] = (int64_t)i * stride;
                values[0][i] = values[1][i] = (double)draw_below(100);
                indices[1][i] = indices[1][other];
                values[1][i] = values[1][other];
                indices[1][other] = indices[0][i];
                values[1][other] = values[0][i];
            }
            af_sparse_row row = make_row(ANNFEED_INT32, dtype, indices[1], values[1], count);
            make_canonical(&row);
            check_row_and_free(row, indices[0], values[0], count);
        }
    }
}

static void repeats_are_summed_in_their_stored_order(void **state)
{
    (void)state;
    for (size_t count = 4; count <= 400; count *= 10) {
        /* Ones are lost when they follow 2^24, and count when they come before it. */
        int64_t indices[400];
        double values[400];
        for (size_t i = 0; i < count; i++) {
            indices[i] = i % 2 ? 5 : 300;
            values[i] = i < 2 ? 0x1p24 : 1;
        }
        af_sparse_row row = make_row(ANNFEED_INT32, ANNFEED_FLOAT32, indices, values, count);
        make_canonical(&row);
        check_row_and_free(row, (int64_t[]){5, 300}, (double[]){0x1p24, 0x1p24}, 2);
    }
}

static void both_parts_of_complex_repeats_are_summed(void **state)
{
    (void)state;
    float values[] = {1, 2, 10, 20};
    af_sparse_row row = {ANNFEED_INT32, ANNFEED_COMPLEX64, (int32_t[]){7, 7}, values, 2};
    make_canonical(&row);
    assert_int_equal(row.length, 1);
    assert_true(values[0] == 11 && values[1] == 22);
}

static void remapping_drops_columns_and_reports_the_order(void **state)
{
    (void)state;
    static const int64_t indices[] = {0, 1, 3, 4, 5};
    static const double values[] = {1, 2, 0, 4, 5};
    static const struct {
        int32_t map[6];
        int64_t indices[3];
        bool ascends;
    } cases[] = {
        {{-1, 0, 9, 2, 7, -1}, {0, 2, 7}, true},
        {{-1, 3, 9, 2, 7, -1}, {3, 2, 7}, false},
        {{-1, 0, 9, 2, 2, -1}, {0, 2, 2}, false},
    };
    for (annfeed_dtype dtype = ANNFEED_BOOL; dtype < ANNFEED_STRING; dtype++) {
        for (size_t i = 0; i < 2 * AF_COUNT(cases); i++) {
            af_sparse_row row =
                make_row(i % 2 ? ANNFEED_INT64 : ANNFEED_INT32, dtype, indices, values, 5);
            assert_int_equal(af_row_remap(&row, cases[i / 2].map, (af_sparse_row){0}),
                             cases[i / 2].ascends);
            check_row_and_free(row, cases[i / 2].indices, values + 1, 3);
        }
    }
}

static void long_rows_are_remapped_wherever_they_lose_entries(void **state)
{
    (void)state;
    enum {
        MOST = 1700
    };
    static int64_t indices[MOST], kept_indices[MOST];
    static double values[MOST], kept_values[MOST];
    static int32_t map[MOST];
    for (size_t round = 0; round < 300; round++) {
        size_t count = 1 + draw_below(MOST), kept = 0;
        size_t first_lost = draw_below(count), end_of_lost = first_lost + draw_below(count);
        for (size_t i = 0; i < count; i++) {
            bool is_lost = i >= first_lost && i < end_of_lost && draw_below(10) < round % 11;
            map[i] = is_lost ? -1 : (int32_t)(3 * i);
            indices[i] = (int64_t)i;
            values[i] = kept_values[kept] = (double)draw_below(2000);
            kept_indices[kept] = map[i];
            kept += !is_lost;
        }
        af_sparse_row row =
            make_row(round % 5 ? ANNFEED_INT32 : ANNFEED_INT64,
                     round % 3 ? ANNFEED_FLOAT32 : ANNFEED_UINT16, indices, values, count);
        assert_true(af_row_remap(&row, map, row));
        check_row_and_free(row, kept_indices, kept_values, kept);
    }
}

static void sparsifying_keeps_nan_and_drops_negative_zero(void **state)
{
    (void)state;
    for (annfeed_dtype dtype = ANNFEED_BOOL; dtype < ANNFEED_STRING; dtype++) {
        double odd = af_dtype_has_nan(dtype) ? NAN : -128;
        uint8_t dense[6 * AF_MAX_ITEM_SIZE];
        af_cast((double[]){0, 3, -0.0, odd, -1, 0}, ANNFEED_FLOAT64, dense, dtype, 6);
        assert_int_equal(af_count_nonzero(dense, dtype, 6), 3);
        for (size_t room = 2; room <= 4; room++) {
            af_sparse_row row = make_row(room == 3 ? ANNFEED_INT32 : ANNFEED_INT64, dtype,
                                         (int64_t[4]){0}, (double[4]){0}, room);
            assert_int_equal(af_row_sparsify(dense, 10, 6, &row), room >= 3);
            check_row_and_free(row, (int64_t[]){11, 13, 14}, (double[]){3, odd, -1},
                               af_min_size(room, 3));
        }
    }
    assert_int_equal(af_count_nonzero((float[]){0, -0.0F, 0, 1}, ANNFEED_COMPLEX64, 2), 1);
    assert_int_equal(af_count_nonzero((double[]){0, -0.0, 0, 1}, ANNFEED_COMPLEX128, 2), 1);
}

static void columns_are_placed_and_the_rest_left_alone(void **state)
{
    (void)state;
    for (size_t size = 1; size <= 20; size++) {
        uint8_t *source = drawn_bytes(3 * size);
        uint8_t *target = drawn_bytes(3 * size);
        uint8_t *expected = exact_copy(target, 3 * size);
        memcpy(expected + 2 * size, source, size);
        memcpy(expected, source + 2 * size, size);
        af_column_map map = {(int32_t[]){2, -1, 0}, .dtype = ANNFEED_UINT8, .items = (int64_t)size};
        assert_true(af_place_columns(source, 0, 2, &map, target));
        assert_true(af_place_columns(source + 2 * size, 2, 1, &map, target));
        assert_memory_equal(target, expected, 3 * size);
        free(source);
        free(target);
        free(expected);
    }
}

static void filling_repeats_the_item_and_no_more(void **state)
{
    (void)state;
    for (size_t round = 0; round < 100; round++) {
        size_t size = 1 + round % AF_MAX_ITEM_SIZE;
        size_t count = round % 7 ? draw_below(10) : draw_below(20000);
        uint8_t *item = drawn_bytes(size);
        if (round % 3 == 0)
            memset(item, 0, size);
        uint8_t *target = drawn_bytes(count * size + 1);
        uint8_t guard = target[count * size];
        af_fill_items(target, (int64_t)count, item, size);
        for (size_t i = 0; i < count; i++)
            assert_memory_equal(target + i * size, item, size);
        assert_int_equal(target[count * size], guard);
        free(target);
        free(item);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_come_out_sorted_with_repeats_summed),
        cmocka_unit_test(reordered_rows_without_repeats_come_out_sorted),
        cmocka_unit_test(repeats_are_summed_in_their_stored_order),
        cmocka_unit_test(both_parts_of_complex_repeats_are_summed),
        cmocka_unit_test(remapping_drops_columns_and_reports_the_order),
        cmocka_unit_test(long_rows_are_remapped_wherever_they_lose_entries),
        cmocka_unit_test(sparsifying_keeps_nan_and_drops_negative_zero),
        cmocka_unit_test(columns_are_placed_and_the_rest_left_alone),
        cmocka_unit_test(filling_repeats_the_item_and_no_more),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
