/* Transposing on disk, against a sort of all entries in memory. */
#include <unistd.h>

#include "array/scatter.h"
#include "base/random.h"
#include "shuffle/prepare/transpose.h"
#include "store/disk.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"

#define LABEL "cells.h5ad: X"
#define TINY (32 * AF_KIB)

static annfeed_error error;

/* The row of a column's entry, or -1 to leave it out. */
typedef int64_t row_chooser(int64_t rows, int64_t column, uint64_t draw);

static int64_t anywhere(int64_t rows, int64_t column, uint64_t draw)
{
    (void)column;
    return af_random_below(1, draw, rows);
}

/* Values are random bytes, so among floats there are NaNs with payloads. */
static annfeed_matrix make_csc(int64_t rows, int64_t columns, int64_t draws, annfeed_dtype dtype,
                               row_chooser *choose)
{
    size_t size = annfeed_dtype_size(dtype);
    int64_t *indptr = af_allocate((size_t)columns + 1, sizeof *indptr);
    int32_t *indices = af_allocate((size_t)(columns * draws), sizeof *indices);
    uint8_t *values = af_allocate((size_t)(columns * draws), size);
    int64_t count = 0;
    for (int64_t column = 0; column < columns; indptr[++column] = count) {
        for (int64_t draw = column * draws; draw < (column + 1) * draws; draw++) {
            indices[count] = (int32_t)choose(rows, column, (uint64_t)draw);
            count += indices[count] >= 0;
        }
    }
    for (size_t i = 0; i < (size_t)count * size; i++)
        values[i] = (uint8_t)af_random_below(2, i, dtype == ANNFEED_BOOL ? 2 : 256);
    return (annfeed_matrix){ANNFEED_CSC,     dtype,         2,
                            {rows, columns}, values,        count,
                            ANNFEED_INT32,   ANNFEED_INT64, .indices = indices,
                            .indptr = indptr};
}

static void free_csc(const annfeed_matrix *csc)
{
    free(csc->values);
    free(csc->indices);
    free(csc->indptr);
}

static annfeed_status transpose(const annfeed_matrix *csc, int threads, uint64_t memory,
                                af_matrix *matrix)
{
    af_parallel *parallel;
    assert_succeeds(af_disk_make_folder("scratch", "", &error));
    assert_succeeds(af_parallel_create(threads, NULL, &parallel, &error));
    assert_succeeds(af_matrix_wrap(LABEL, csc, false, matrix, &error));
    annfeed_status status = af_transpose_write(parallel, memory, "scratch", "csr", matrix, &error);
    if (status == ANNFEED_OK)
        status = af_transpose_open("scratch", "csr", matrix, &error);
    af_parallel_free(parallel);
    if (status != ANNFEED_OK)
        af_matrix_free(matrix);
    return status;
}

static void *read_all(const af_array *array, annfeed_dtype dtype)
{
    af_reader reader = {0};
    void *items = af_allocate((size_t)array->shape[0], annfeed_dtype_size(dtype));
    assert_succeeds(af_read_items(&reader, array, 0, array->shape[0], dtype, items, &error));
    af_reader_free(&reader);
    return items;
}

/* Going through the CSC entries in stored order must meet each row's entries in theirs. Frees the
 * matrix. */
static void assert_transposed(const annfeed_matrix *csc, af_matrix *matrix)
{
    const int64_t *column_starts = csc->indptr;
    assert_string_equal(matrix->label, LABEL);
    assert_int_equal(matrix->about.layout, ANNFEED_CSR);
    assert_int_equal(matrix->about.dtype, csc->dtype);
    assert_memory_equal(matrix->about.shape, csc->shape, 2 * sizeof *csc->shape);
    assert_int_equal(matrix->about.nnz, column_starts[csc->shape[1]]);
    int64_t *starts = read_all(matrix->indptr, ANNFEED_INT64);
    int64_t *next = read_all(matrix->indptr, ANNFEED_INT64);
    int64_t *columns = read_all(matrix->indices, ANNFEED_INT64);
    uint8_t *values = read_all(matrix->values, csc->dtype);
    size_t size = annfeed_dtype_size(csc->dtype);
    for (int64_t column = 0; column < csc->shape[1]; column++) {
        for (int64_t at = column_starts[column]; at < column_starts[column + 1]; at++) {
            int64_t place = next[((const int32_t *)csc->indices)[at]]++;
            assert_in_range(place, 0, matrix->about.nnz - 1);
            assert_int_equal(columns[place], column);
            assert_memory_equal(values + (size_t)place * size,
                                (const uint8_t *)csc->values + (size_t)at * size, size);
        }
    }
    assert_int_equal(starts[0], 0);
    assert_memory_equal(next, starts + 1, (size_t)csc->shape[0] * sizeof *next);
    free(starts);
    free(next);
    free(columns);
    free(values);
    af_matrix_free(matrix);
}

static void check_once(const annfeed_matrix *csc, int threads, uint64_t memory)
{
    af_matrix matrix;
    assert_succeeds(transpose(csc, threads, memory, &matrix));
    assert_transposed(csc, &matrix);
    assert_succeeds(af_disk_remove("scratch", "csr", &error));
    assert_int_equal(rmdir("scratch"), 0); /* nothing else is left */
}

static void check_and_free(annfeed_matrix csc)
{
    check_once(&csc, 1, TINY);
    check_once(&csc, 3, 8 * TINY);
    check_once(&csc, 2, AF_GIB);
    free_csc(&csc);
}

static void unsorted_and_repeated_entries_keep_their_order(void **state)
{
    (void)state;
    check_and_free(make_csc(301, 700, 120, ANNFEED_FLOAT32, anywhere));
}

static void every_value_type_keeps_its_bits(void **state)
{
    (void)state;
    for (annfeed_dtype dtype = 0; dtype < ANNFEED_STRING; dtype++) {
        annfeed_matrix csc = make_csc(97, 97, 50, dtype, anywhere);
        check_once(&csc, 2, TINY);
        free_csc(&csc);
    }
}

static void a_column_may_exceed_the_memory(void **state)
{
    (void)state;
    check_and_free(make_csc(9000, 2, 15000, ANNFEED_FLOAT64, anywhere));
}

static int64_t mostly_in_two_rows(int64_t rows, int64_t column, uint64_t draw)
{
    return draw % 8 == 0 ? anywhere(rows, column, draw) : draw % 2 ? rows / 2 : rows - 1;
}

static void a_row_may_exceed_the_memory(void **state)
{
    (void)state;
    check_and_free(make_csc(1000, 5000, 9, ANNFEED_INT16, mostly_in_two_rows));
}

static int64_t in_a_crowd(int64_t rows, int64_t column, uint64_t draw)
{
    return draw % 50 == 0 ? anywhere(rows, column, draw) : rows / 2 + anywhere(20, column, draw);
}

static void entries_may_crowd_into_few_rows(void **state)
{
    (void)state;
    check_and_free(make_csc(30000, 3000, 20, ANNFEED_FLOAT32, in_a_crowd));
}

static int64_t in_few_lines(int64_t rows, int64_t column, uint64_t draw)
{
    return column % 600 == 300 ? rows / 3 + anywhere(rows / 3, column, draw) / 50 * 50 : -1;
}

static void empty_rows_and_columns_stay(void **state)
{
    (void)state;
    check_and_free(make_csc(20000, 2400, 700, ANNFEED_UINT8, in_few_lines));
    check_and_free(make_csc(5, 4, 0, ANNFEED_FLOAT32, anywhere));
    check_and_free(make_csc(5, 0, 0, ANNFEED_FLOAT32, anywhere));
    check_and_free(make_csc(0, 4, 0, ANNFEED_FLOAT32, anywhere));
}

static void entries_behind_the_last_pointer_are_left_out(void **state)
{
    (void)state;
    annfeed_matrix csc = make_csc(50, 4, 2000, ANNFEED_INT32, anywhere);
    ((int64_t *)csc.indptr)[4] -= 1500;
    check_and_free(csc);
}

static void bad_indices_and_pointers_name_the_file(void **state)
{
    (void)state;
    annfeed_matrix csc = make_csc(50, 600, 10, ANNFEED_FLOAT32, anywhere);
    int32_t *indices = csc.indices;
    int64_t *indptr = csc.indptr;
    af_matrix matrix;
    for (int32_t bad = -1; bad <= 50; bad += 51) {
        indices[4321] = bad;
        assert_fails_with(transpose(&csc, 2, TINY, &matrix), ANNFEED_ERROR_CORRUPT,
                          LABEL ": column 432: indices holds an index outside 0 to 49");
    }
    indices[4321] = 0;
    indptr[256] = 7;
    assert_fails_with(transpose(&csc, 2, TINY, &matrix), ANNFEED_ERROR_CORRUPT,
                      LABEL ": column 255: indptr decreases");
    indptr[256] = 2560;
    indptr[600]++;
    assert_fails_with(transpose(&csc, 2, TINY, &matrix), ANNFEED_ERROR_CORRUPT,
                      LABEL ": column 599: indptr points past the end");
    indptr[600]--;
    check_and_free(csc); /* over what the failures left */
}

static void a_finished_result_is_used_and_a_broken_one_made_again(void **state)
{
    (void)state;
    annfeed_matrix csc = make_csc(40, 30, 10, ANNFEED_FLOAT32, anywhere);
    annfeed_matrix other = make_csc(40, 30, 5, ANNFEED_FLOAT32, anywhere);
    af_matrix matrix;
    scratch_write("scratch/transposed.partial/data/c/7", "left", 4);
    assert_succeeds(transpose(&csc, 2, TINY, &matrix));
    assert_transposed(&csc, &matrix);
    assert_int_not_equal(access("scratch/csr/data/c/7", F_OK), 0);
    assert_succeeds(af_matrix_wrap(LABEL, &other, false, &matrix, &error));
    assert_succeeds(af_transpose_open("scratch", "csr", &matrix, &error));
    assert_transposed(&csc, &matrix);
    scratch_remove("scratch/csr/indices");
    assert_int_not_equal(af_transpose_open("scratch", "csr", &matrix, &error), ANNFEED_OK);
    check_and_free(other);
    free_csc(&csc);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(unsorted_and_repeated_entries_keep_their_order),
        scratch_test(every_value_type_keeps_its_bits),
        scratch_test(a_column_may_exceed_the_memory),
        scratch_test(a_row_may_exceed_the_memory),
        scratch_test(entries_may_crowd_into_few_rows),
        scratch_test(empty_rows_and_columns_stay),
        scratch_test(entries_behind_the_last_pointer_are_left_out),
        scratch_test(bad_indices_and_pointers_name_the_file),
        scratch_test(a_finished_result_is_used_and_a_broken_one_made_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
