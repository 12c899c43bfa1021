/* The transform queue's threads, buffers and lifetimes, for the sanitizers. */
#include <math.h>

#include "annfeed/annfeed.h"
#include "kernel/row.h"
#include "load/loader.h"
#include "support/outcome.h"

/* A dense row takes 128 KiB, so a group has 32 rows or more, and one of over 64 is streamed. */
enum {
    ROWS = 300,
    WIDTH = 32768,
    LONGEST = 6,
    TARGET = 1000,
};

static annfeed_error error;

static struct {
    uint16_t values[ROWS * LONGEST];
    int32_t indices[ROWS * LONGEST];
    int32_t indptr[ROWS + 1];
    int64_t numbers[ROWS];
} stored;

static annfeed_source *source_of(annfeed_matrix matrix)
{
    annfeed_dataset *dataset;
    annfeed_source *source;
    assert_succeeds(annfeed_dataset_wrap("counts", &matrix, NULL, &dataset, &error));
    assert_succeeds(annfeed_source_create(&dataset, 1, NULL, &source, &error));
    annfeed_dataset_free(dataset);
    return source;
}

/* Some rows are empty, and some out of order. */
static annfeed_source *counts(int64_t width)
{
    int32_t nnz = 0;
    for (int32_t row = 0; row < ROWS; row++) {
        for (int32_t i = 0; i < row % (LONGEST + 1); i++, nnz++) {
            stored.indices[nnz] = (row * 131 + i * 4099) % WIDTH;
            stored.values[nnz] = (uint16_t)(1 + row + 3 * i);
        }
        stored.indptr[row + 1] = nnz;
    }
    return source_of((annfeed_matrix){.layout = ANNFEED_CSR,
                                      .dtype = ANNFEED_UINT16,
                                      .ndim = 2,
                                      .shape = {ROWS, width},
                                      .nnz = nnz,
                                      .values = stored.values,
                                      .indices_dtype = ANNFEED_INT32,
                                      .indices = stored.indices,
                                      .indptr_dtype = ANNFEED_INT32,
                                      .indptr = stored.indptr});
}

static annfeed_source *row_numbers(int64_t rows)
{
    af_count_from(0, ROWS, stored.numbers);
    return source_of((annfeed_matrix){
        .dtype = ANNFEED_INT64, .ndim = 1, .shape = {rows}, .values = stored.numbers});
}

/* With an odd number of threads, batches also hold their rows' numbers as a further array. */
static annfeed_loader *normalising_loader(int64_t width, int threads, bool dense)
{
    annfeed_source *sources[] = {counts(width), row_numbers(ROWS)};
    annfeed_loader_options options = {.threads = threads,
                                      .normalize_total = TARGET,
                                      .log1p = true,
                                      .dense = dense,
                                      .arrays = sources + 1,
                                      .array_count = (size_t)threads % 2};
    annfeed_loader *loader;
    assert_succeeds(annfeed_loader_create(sources[0], &options, &loader, &error));
    annfeed_source_free(sources[0]);
    annfeed_source_free(sources[1]);
    return loader;
}

/* The epoch is then the loader's only holder. Windows have about 100 rows. */
static annfeed_epoch *begin_only_epoch(annfeed_loader *loader, int64_t batch_size)
{
    annfeed_plan_options options = {.end_row = ROWS,
                                    .shuffle = true,
                                    .chunk_size = 10,
                                    .preload_nchunks = 10,
                                    .batch_size = batch_size};
    annfeed_plan *plan = NULL;
    annfeed_epoch *epoch;
    if (batch_size > 0)
        assert_succeeds(annfeed_plan_create(&options, &plan, &error));
    assert_succeeds(annfeed_epoch_begin(loader, plan, &epoch, &error));
    annfeed_plan_free(plan);
    annfeed_loader_free(loader);
    return epoch;
}

static float value_at(const annfeed_matrix *matrix, int64_t place, int32_t column)
{
    const float *values = matrix->values;
    if (matrix->layout == ANNFEED_DENSE)
        return values[place * WIDTH + column];
    const int32_t *indptr = matrix->indptr;
    for (int32_t at = indptr[place]; at < indptr[place + 1]; at++) {
        if (((const int32_t *)matrix->indices)[at] == column)
            return values[at];
    }
    return 0;
}

/* Spoils the batch as a consumer may, so that no later one can count on clean memory. */
static int64_t check_and_free(annfeed_batch *batch)
{
    const annfeed_matrix *matrix = annfeed_batch_matrix(batch);
    const annfeed_matrix *numbers = annfeed_batch_array(batch, 0);
    assert_int_equal(matrix->dtype, ANNFEED_FLOAT32);
    assert_int_equal((uintptr_t)matrix->values % 64, 0);
    int64_t rows = matrix->shape[0];
    int64_t nonzero = 0;
    for (int64_t place = 0; place < rows; place++) {
        int64_t row = annfeed_batch_rows(batch)[place];
        double total = 0;
        for (int32_t at = stored.indptr[row]; at < stored.indptr[row + 1]; at++)
            total += stored.values[at];
        for (int32_t at = stored.indptr[row]; at < stored.indptr[row + 1]; at++, nonzero++) {
            double expected = log1p(stored.values[at] / total * TARGET);
            assert_true(fabs(value_at(matrix, place, stored.indices[at]) - expected) < 2e-6);
        }
        assert_true(!numbers || ((const int64_t *)numbers->values)[place] == row);
    }
    assert_int_equal(af_count_nonzero(matrix->values, ANNFEED_FLOAT32, matrix->nnz), nonzero);
    memset(matrix->values, 1, (size_t)matrix->nnz * sizeof(float));
    annfeed_batch_free(batch);
    return rows;
}

/* Returns the rows handed out before the end, or before an error, which is left in `error`. */
static int64_t check_all(annfeed_epoch *epoch)
{
    int64_t rows = 0;
    error = (annfeed_error){0};
    for (annfeed_batch *batch; annfeed_epoch_next(epoch, &batch, &error) == ANNFEED_OK && batch;)
        rows += check_and_free(batch);
    return rows;
}

static void batches_are_transformed_whatever_their_size_and_the_threads(void **state)
{
    (void)state;
    const int threads[] = {1, 2, 5};
    const int64_t batch_sizes[] = {3, 33, 70};
    for (size_t i = 0; i < 2 * AF_COUNT(threads) * AF_COUNT(batch_sizes); i++) {
        annfeed_loader *loader = normalising_loader(WIDTH, threads[i / 2 % 3], i % 2);
        assert_int_equal(annfeed_loader_matrix(loader).layout, i % 2 ? ANNFEED_DENSE : ANNFEED_CSR);
        annfeed_epoch *epoch = begin_only_epoch(loader, batch_sizes[i / 6]);
        assert_int_equal(check_all(epoch), ROWS);
        annfeed_epoch_free(epoch);
    }
}

static void transformed_batches_outlive_an_epoch_that_is_cut_short(void **state)
{
    (void)state;
    annfeed_batch *batches[12];
    for (int taken = 0; taken <= 12; taken++) {
        annfeed_loader *loader = normalising_loader(WIDTH, 2 + taken % 2, taken % 3);
        annfeed_epoch *epoch = begin_only_epoch(loader, 12);
        for (int i = 0; i < taken; i++)
            assert_succeeds(annfeed_epoch_next(epoch, &batches[i], &error));
        (void)annfeed_epoch_wait(epoch, 0); /* starts the groups that are now due */
        annfeed_epoch_free(epoch);
        for (int i = 0; i < taken; i++)
            assert_int_equal(check_and_free(batches[i]), 12);
    }
}

static void submitted_windows_may_repeat_rows_and_have_empty_batches(void **state)
{
    (void)state;
    const int64_t rows[] = {299, 6, 6, 0, 7, 299, 6};
    const int64_t sizes[] = {0, 4, 0, 3, 0};
    for (int dense = 0; dense <= 1; dense++) {
        annfeed_epoch *epoch = begin_only_epoch(normalising_loader(WIDTH, 3, dense), 0);
        for (int round = 0; round < 3; round++) {
            assert_succeeds(annfeed_epoch_submit(epoch, rows, sizes, 1, &error));
            assert_succeeds(annfeed_epoch_submit(epoch, rows, sizes, 5, &error));
            annfeed_batch *batch;
            for (int i = 0; i < 6; i++) {
                assert_succeeds(annfeed_epoch_next(epoch, &batch, &error));
                assert_int_equal(check_and_free(batch), i ? sizes[i - 1] : 0);
            }
            assert_succeeds(annfeed_epoch_next(epoch, &batch, &error));
            assert_null(batch);
        }
        annfeed_epoch_free(epoch);
    }
}

static void check_failure_is_final(annfeed_epoch *epoch, annfeed_status status, const char *text)
{
    annfeed_batch *batch;
    for (int attempt = 0; attempt < 3; attempt++) {
        assert_true(annfeed_epoch_wait(epoch, 60));
        assert_fails_with(annfeed_epoch_next(epoch, &batch, &error), status, text);
        assert_null(batch);
    }
    annfeed_epoch_free(epoch);
}

static void a_window_that_fails_comes_after_the_transformed_batches_before_it(void **state)
{
    (void)state;
    int64_t rows[80];
    af_count_from(0, 80, rows);
    annfeed_loader *loader = normalising_loader(WIDTH, 2, true);
    stored.indices[stored.indptr[200]] = WIDTH;
    annfeed_epoch *epoch = begin_only_epoch(loader, 0);
    assert_succeeds(annfeed_epoch_submit(epoch, rows, (int64_t[]){35, 35, 10}, 3, &error));
    assert_succeeds(annfeed_epoch_submit(epoch, (int64_t[]){200}, (int64_t[]){1}, 1, &error));
    assert_int_equal(check_all(epoch), 80);
    check_failure_is_final(epoch, ANNFEED_ERROR_CORRUPT, "counts: row 200:");
}

static void a_batch_too_large_for_memory_fails_in_its_turn(void **state)
{
    (void)state;
    int64_t rows[ROWS];
    af_count_from(0, ROWS, rows);
    annfeed_loader *loader = normalising_loader(WIDTH, 2, true);
    loader->memory_limit = 32 * AF_MIB;
    annfeed_epoch *epoch = begin_only_epoch(loader, 0);
    assert_succeeds(annfeed_epoch_submit(epoch, rows, (int64_t[]){40, 200, 40}, 3, &error));
    assert_int_equal(check_all(epoch), 40);
    check_failure_is_final(epoch, ANNFEED_ERROR_MEMORY, "batch of 200 rows takes 26 MB");
}

static void a_dense_size_that_overflows_is_refused(void **state)
{
    (void)state;
    annfeed_epoch *epoch = begin_only_epoch(normalising_loader(INT64_MAX / 2, 2, true), 8);
    check_failure_is_final(epoch, ANNFEED_ERROR_MEMORY, "lower batch_size");
}

static void options_that_make_no_sense_are_refused(void **state)
{
    (void)state;
    annfeed_source *source = counts(WIDTH);
    annfeed_source *shorter = row_numbers(ROWS - 1);
    const struct {
        annfeed_loader_options options;
        annfeed_status status;
        const char *text;
    } cases[] = {
        {{.normalize_total = -1}, ANNFEED_ERROR_ARGUMENT, "above 0"},
        {{.normalize_total = NAN}, ANNFEED_ERROR_ARGUMENT, "above 0"},
        {{.normalize_total = INFINITY}, ANNFEED_ERROR_ARGUMENT, "above 0"},
        {{.dtype = ANNFEED_INT32}, ANNFEED_ERROR_ARGUMENT, "not int32"},
        {{.dtype = (annfeed_dtype)99}, ANNFEED_ERROR_ARGUMENT, "not unknown"},
        {{.arrays = &shorter, .array_count = 1}, ANNFEED_ERROR_MISMATCH, "differ in number"},
    };
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        annfeed_loader *loader;
        assert_fails_with(annfeed_loader_create(source, &cases[i].options, &loader, &error),
                          cases[i].status, cases[i].text);
        assert_null(loader);
    }
    annfeed_source_free(shorter);
    annfeed_source_free(source);
}

static void outputs_are_named_and_a_batch_has_each_in_its_form(void **state)
{
    (void)state;
    const char *const given[] = {"layers/counts", "obsm/number"};
    for (int variant = 0; variant < 4; variant++) {
        bool is_named = variant % 2, dense = variant / 2;
        annfeed_source *sources[] = {counts(WIDTH), row_numbers(ROWS)};
        annfeed_loader_options options = {.dense = dense,
                                          .arrays = sources,
                                          .array_count = 2,
                                          .array_names = is_named ? given : NULL};
        annfeed_loader *loader;
        assert_succeeds(annfeed_loader_create(sources[0], &options, &loader, &error));
        const char *names[] = {"X", is_named ? given[0] : "arrays/0",
                               is_named ? given[1] : "arrays/1"};
        annfeed_layout layouts[] = {dense ? ANNFEED_DENSE : ANNFEED_CSR, ANNFEED_CSR,
                                    ANNFEED_DENSE};
        assert_int_equal(annfeed_loader_output_count(loader), 3);
        assert_null(annfeed_loader_output(loader, 3));
        for (size_t i = 0; i < 3; i++) {
            assert_string_equal(annfeed_loader_output(loader, i)->name, names[i]);
            assert_int_equal(annfeed_loader_output(loader, i)->form.layout, layouts[i]);
        }
        annfeed_epoch *epoch = begin_only_epoch(loader, 7);
        annfeed_batch *batch;
        assert_succeeds(annfeed_epoch_next(epoch, &batch, &error));
        annfeed_epoch_free(epoch);
        for (size_t i = 0; i < 3; i++)
            assert_int_equal(annfeed_batch_output(batch, i)->layout, layouts[i]);
        assert_memory_equal(annfeed_batch_output(batch, 2)->values, annfeed_batch_rows(batch),
                            7 * sizeof(int64_t));
        assert_null(annfeed_batch_output(batch, 3)); /* the X that was made dense is no output */
        assert_null(annfeed_batch_array(batch, 2));
        annfeed_batch_free(batch);
        annfeed_source_free(sources[0]);
        annfeed_source_free(sources[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batches_are_transformed_whatever_their_size_and_the_threads),
        cmocka_unit_test(transformed_batches_outlive_an_epoch_that_is_cut_short),
        cmocka_unit_test(submitted_windows_may_repeat_rows_and_have_empty_batches),
        cmocka_unit_test(a_window_that_fails_comes_after_the_transformed_batches_before_it),
        cmocka_unit_test(a_batch_too_large_for_memory_fails_in_its_turn),
        cmocka_unit_test(a_dense_size_that_overflows_is_refused),
        cmocka_unit_test(options_that_make_no_sense_are_refused),
        cmocka_unit_test(outputs_are_named_and_a_batch_has_each_in_its_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
