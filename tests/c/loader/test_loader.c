/* The loader's threads, buffers and lifetimes, through the public API, for the sanitizers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "annfeed/annfeed.h"
#include "base/random.h"
#include "load/window.h"

enum {
    ROWS = 900,
    WIDTH = 40,
    PARTS = 3,
    PART_ROWS = ROWS / PARTS
};

static float value_at(int64_t row, int64_t column)
{
    uint64_t bits = af_random((uint64_t)row, (uint64_t)column);
    return row % 17 == 0 || bits % 3 ? 0.0F : (float)(1 + bits % 50);
}

/* The same matrix in three parts: dense, CSR with descending indices, and CSC. */
static struct {
    float values[PARTS][PART_ROWS * WIDTH];
    int32_t indices[PARTS][PART_ROWS * WIDTH];
    int32_t indptr[PARTS][PART_ROWS + 1];
} stored;

static annfeed_matrix make_part(annfeed_layout layout)
{
    annfeed_matrix matrix = {.layout = layout,
                             .dtype = ANNFEED_FLOAT32,
                             .ndim = 2,
                             .shape = {PART_ROWS, WIDTH},
                             .values = stored.values[layout],
                             .indices_dtype = ANNFEED_INT32,
                             .indptr_dtype = ANNFEED_INT32,
                             .indices = stored.indices[layout],
                             .indptr = stored.indptr[layout]};
    bool by_column = layout == ANNFEED_CSC;
    int32_t width = by_column ? PART_ROWS : WIDTH;
    for (int32_t line = 0; line < (by_column ? WIDTH : PART_ROWS); line++) {
        for (int32_t step = 0; step < width; step++) {
            int32_t index = layout == ANNFEED_CSR ? width - 1 - step : step;
            float value = value_at((int64_t)layout * PART_ROWS + (by_column ? index : line),
                                   by_column ? line : index);
            stored.values[layout][matrix.nnz] = value;
            stored.indices[layout][matrix.nnz] = index;
            matrix.nnz += layout == ANNFEED_DENSE || value != 0;
        }
        stored.indptr[layout][line + 1] = (int32_t)matrix.nnz;
    }
    return matrix;
}

static annfeed_loader *open_loader(annfeed_loader_options options)
{
    annfeed_dataset *datasets[PARTS];
    for (annfeed_layout layout = 0; layout <= ANNFEED_CSC; layout++) {
        annfeed_matrix matrix = make_part(layout);
        assert_int_equal(annfeed_dataset_wrap("part", &matrix, NULL, &datasets[layout], NULL), 0);
    }
    annfeed_source *source;
    annfeed_loader *loader;
    assert_int_equal(annfeed_source_create(datasets, PARTS, NULL, &source, NULL), ANNFEED_OK);
    assert_int_equal(annfeed_loader_create(source, &options, &loader, NULL), ANNFEED_OK);
    annfeed_source_free(source);
    for (int i = 0; i < PARTS; i++)
        annfeed_dataset_free(datasets[i]);
    return loader;
}

static annfeed_epoch *begin_shuffled(annfeed_loader *loader, uint64_t number)
{
    annfeed_plan *plan;
    annfeed_epoch *epoch;
    annfeed_plan_options options = {.end_row = ROWS,
                                    .batch_size = 25,
                                    .chunk_size = 16,
                                    .preload_nchunks = 5,
                                    .shuffle = true,
                                    .epoch = number};
    assert_int_equal(annfeed_plan_create(&options, &plan, NULL), ANNFEED_OK);
    assert_int_equal(annfeed_epoch_begin(loader, plan, &epoch, NULL), ANNFEED_OK);
    annfeed_plan_free(plan);
    return epoch;
}

static annfeed_batch *next_batch(annfeed_epoch *epoch)
{
    annfeed_batch *batch;
    assert_int_equal(annfeed_epoch_next(epoch, &batch, NULL), ANNFEED_OK);
    return batch;
}

static void check_and_free(annfeed_batch *batch, int *times_seen)
{
    const annfeed_matrix *matrix = annfeed_batch_matrix(batch);
    const int32_t *indptr = matrix->indptr;
    const int32_t *indices = matrix->indices;
    assert_int_equal(indptr[matrix->shape[0]], matrix->nnz);
    for (int64_t i = 0; i < matrix->shape[0]; i++) {
        int64_t row = annfeed_batch_rows(batch)[i];
        float dense[WIDTH] = {0};
        for (int32_t at = indptr[i]; at < indptr[i + 1]; at++) {
            dense[indices[at]] += ((const float *)matrix->values)[at];
            assert_true(!matrix->canonical || at == indptr[i] || indices[at - 1] < indices[at]);
        }
        for (int column = 0; column < WIDTH; column++)
            assert_true(dense[column] == value_at(row, column));
        times_seen[row]++;
    }
    annfeed_batch_free(batch);
}

static void epochs_hold_each_row_once_whatever_the_threads(void **state)
{
    (void)state;
    for (int threads = 1; threads <= 4; threads++) {
        annfeed_loader *loader = open_loader((annfeed_loader_options){
            .threads = threads, .canonical = threads % 2, .direct_io = threads > 2});
        int times_seen[ROWS] = {0};
        for (uint64_t number = 0; number < 3; number++) {
            annfeed_epoch *epoch = begin_shuffled(loader, number);
            for (annfeed_batch *batch; (batch = next_batch(epoch));) {
                assert_true(threads % 2 == 0 || annfeed_batch_matrix(batch)->canonical);
                check_and_free(batch, times_seen);
            }
            annfeed_epoch_free(epoch);
        }
        for (int row = 0; row < ROWS; row++)
            assert_int_equal(times_seen[row], 3);
        assert_int_equal(annfeed_loader_stats(loader).rows, 3 * ROWS);
        annfeed_loader_free(loader);
    }
}

static void batches_outlive_an_epoch_that_is_cut_short(void **state)
{
    (void)state;
    for (int taken = 0; taken < 12; taken++) {
        annfeed_loader *loader =
            open_loader((annfeed_loader_options){.threads = 3, .direct_io = taken % 2});
        annfeed_epoch *epoch = begin_shuffled(loader, 0);
        annfeed_loader_free(loader);
        annfeed_batch *batches[12];
        int times_seen[ROWS] = {0};
        for (int i = 0; i < taken; i++)
            batches[i] = next_batch(epoch);
        annfeed_epoch_free(epoch);
        for (int i = 0; i < taken; i++)
            check_and_free(batches[i], times_seen);
    }
}

static void submitted_windows_come_back_as_asked(void **state)
{
    (void)state;
    const int64_t rows[] = {899, 0, 450, 450, 17, 301, 899};
    const int64_t sizes[] = {4, 0, 3};
    annfeed_loader *loader = open_loader((annfeed_loader_options){.threads = 2});
    annfeed_epoch *epoch;
    assert_int_equal(annfeed_epoch_begin(loader, NULL, &epoch, NULL), ANNFEED_OK);
    assert_int_equal(annfeed_epoch_submit(epoch, (int64_t[]){ROWS}, (int64_t[]){1}, 1, NULL),
                     ANNFEED_ERROR_ARGUMENT);
    int times_seen[ROWS] = {0};
    int windows = 0;
    for (; annfeed_epoch_has_room(epoch); windows++)
        assert_int_equal(annfeed_epoch_submit(epoch, rows, sizes, 3, NULL), ANNFEED_OK);
    assert_int_equal(windows, 2);
    for (int i = 0; i < 6; i++) {
        annfeed_batch *batch = next_batch(epoch);
        assert_int_equal(annfeed_batch_matrix(batch)->shape[0], sizes[i % 3]);
        assert_memory_equal(annfeed_batch_rows(batch), rows + (i % 3 ? 4 : 0),
                            (size_t)sizes[i % 3] * sizeof *rows);
        check_and_free(batch, times_seen);
    }
    assert_null(next_batch(epoch));
    annfeed_epoch_free(epoch);
    annfeed_loader_free(loader);
}

static void a_bad_index_ends_the_epoch_for_good(void **state)
{
    (void)state;
    annfeed_loader *loader = open_loader((annfeed_loader_options){.threads = 2});
    stored.indices[ANNFEED_CSR][stored.indptr[ANNFEED_CSR][5]] = WIDTH;
    annfeed_epoch *epoch = begin_shuffled(loader, 0);
    annfeed_batch *batch;
    annfeed_error error = {0};
    int times_seen[ROWS] = {0};
    while (annfeed_epoch_next(epoch, &batch, &error) == ANNFEED_OK && batch)
        check_and_free(batch, times_seen);
    assert_int_equal(error.status, ANNFEED_ERROR_CORRUPT);
    assert_non_null(strstr(error.message, "part: row 5:"));
    assert_int_equal(annfeed_epoch_next(epoch, &batch, NULL), ANNFEED_ERROR_CORRUPT);
    annfeed_epoch_free(epoch);
    annfeed_loader_free(loader);
}

static void a_window_that_will_not_fit_is_not_read_ahead(void **state)
{
    (void)state;
    for (int fits = 0; fits <= 1; fits++) {
        annfeed_loader *loader = open_loader((annfeed_loader_options){.threads = 1});
        loader->memory_limit = fits ? 64 * AF_MIB : 256 * AF_KIB;
        af_window window = {.loader = loader, .windows_held = 2};
        assert_int_equal(af_annotations_create(ROWS, &window.annotations, NULL), ANNFEED_OK);
        window.annotations->row_count = ROWS;
        assert_int_equal(af_window_arrange(&window, NULL), ANNFEED_OK);
        assert_int_equal(window.readahead, fits);
        af_window_clear(&window);
        annfeed_loader_free(loader);
    }
}

static void reading_ahead_goes_on_only_while_the_disk_is_in_use(void **state)
{
    (void)state;
    for (int slow_reads = 0; slow_reads <= 50; slow_reads += 1 + 48 * slow_reads) {
        annfeed_loader *loader = open_loader((annfeed_loader_options){.threads = 1});
        int read_ahead = 0;
        for (int window = 0; window < 100; window++) {
            read_ahead += af_loader_should_read_ahead(loader);
            af_loader_record_work(
                loader, &(af_read_tally){.watched_reads = 1000, .slow_reads = slow_reads}, 0);
        }
        assert_int_equal(read_ahead, slow_reads > 1 ? 100 : 2);
        annfeed_loader_free(loader);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(epochs_hold_each_row_once_whatever_the_threads),
        cmocka_unit_test(batches_outlive_an_epoch_that_is_cut_short),
        cmocka_unit_test(submitted_windows_come_back_as_asked),
        cmocka_unit_test(a_bad_index_ends_the_epoch_for_good),
        cmocka_unit_test(a_window_that_will_not_fit_is_not_read_ahead),
        cmocka_unit_test(reading_ahead_goes_on_only_while_the_disk_is_in_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
