/* The options `narrow` and `pinning`. */
#include <math.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "annfeed/annfeed.h"
#include "support/kernel_sets.h"
#include "support/outcome.h"

enum {
    ROWS = 24,
    BATCH_ROWS = 8,
    LENGTH = 70,
    ROW_STEP = 3, /* between a row's columns */
};

static annfeed_error error;

/* By another road than the kernel's. */
static bool comes_back(const void *item, annfeed_dtype dtype, uint16_t *count)
{
    double number;
    uint8_t restored[AF_MAX_ITEM_SIZE];
    af_cast(item, dtype, &number, ANNFEED_FLOAT64, 1);
    af_cast(item, dtype, count, ANNFEED_UINT16, 1);
    af_cast(count, ANNFEED_UINT16, restored, dtype, 1);
    return number >= 0 && memcmp(item, restored, annfeed_dtype_size(dtype)) == 0;
}

/* `counts` is NULL if the items are none. */
static void check_planar_counts(const uint8_t *items, annfeed_dtype dtype, size_t length,
                                const uint16_t *counts)
{
    size_t size = annfeed_dtype_size(dtype);
    uint8_t *planes = drawn_bytes(length * size);
    uint16_t copied[LENGTH];
    af_kernels->split_planes(items, length, size, planes);
    af_span span = {dtype, .count = (int64_t)length};
    for (size_t b = 0; b < size; b++)
        span.planes[b] = planes + b * length;
    bool inexact = false;
    af_copy_items(&span, 0, span.count, copied, (af_output){ANNFEED_UINT16, .inexact = &inexact});
    assert_int_equal(inexact, counts == NULL);
    if (counts)
        assert_memory_equal(copied, counts, length * sizeof *counts);
    free(planes);
}

static void check_counts(annfeed_dtype dtype, double odd_one)
{
    size_t size = annfeed_dtype_size(dtype), length = 1 + draw_below(LENGTH);
    uint8_t *items = drawn_bytes(length * size);
    uint16_t *counts = (uint16_t *)drawn_bytes(length * sizeof *counts);
    size_t odd_place = draw_below(length);
    for (size_t i = 0; i < length; i++) {
        double number = i == odd_place ? odd_one : (double)draw_below(256);
        af_cast(&number, ANNFEED_FLOAT64, items + i * size, dtype, 1);
    }
    bool is_exact = af_kernels->to_counts(items, dtype, length, counts);
    bool fits = true;
    for (size_t i = 0; i < length; i++) {
        uint16_t count;
        fits &= comes_back(items + i * size, dtype, &count);
        assert_true(!is_exact || counts[i] == count);
    }
    assert_int_equal(is_exact, fits);
    check_planar_counts(items, dtype, length, fits ? counts : NULL);
    free(items);
    free(counts);
}

static void counts_are_those_that_come_back_bit_for_bit(void **state)
{
    (void)state;
    const annfeed_dtype dtypes[] = {ANNFEED_INT8,    ANNFEED_UINT8,  ANNFEED_INT16, ANNFEED_UINT16,
                                    ANNFEED_INT32,   ANNFEED_UINT32, ANNFEED_INT64, ANNFEED_UINT64,
                                    ANNFEED_FLOAT32, ANNFEED_FLOAT64};
    const double numbers[] = {0,      -0.0,    255,    256,    32768,  65535,   65535.5, 65536,
                              -1,     0.25,    1e-40,  1e-320, 0x1p23, -0x1p23, -0x1p24, 0x1p32,
                              0x1p52, -0x1p53, -65535, 1e300,  NAN,    INFINITY};
    for (size_t i = 0; i < 8 * AF_COUNT(dtypes) * AF_COUNT(numbers); i++)
        check_counts(dtypes[i % AF_COUNT(dtypes)],
                     numbers[i / AF_COUNT(dtypes) % AF_COUNT(numbers)]);
}

static void check_indices(annfeed_dtype dtype, bool is_planar, int64_t width, int64_t odd_one)
{
    size_t size = annfeed_dtype_size(dtype), length = 1 + draw_below(draw_below(2) ? 5000 : 40);
    size_t odd_place = draw_below(length);
    uint8_t *items = drawn_bytes(length * size), *planes = drawn_bytes(length * size);
    for (size_t i = 0; i < length; i++) {
        int64_t index = i == odd_place && odd_one ? odd_one : (int64_t)i;
        af_cast(&index, ANNFEED_INT64, items + i * size, dtype, 1);
    }
    af_span span = {.dtype = dtype, .count = (int64_t)length, .items = is_planar ? NULL : items};
    af_kernels->split_planes(items, length, size, planes);
    static const uint8_t zeros[5000];
    bool skips_zeros = draw_below(2);
    for (size_t b = 0; b < size; b++) {
        bool is_skipped = skips_zeros && memcmp(planes + b * length, zeros, length) == 0;
        span.planes[b] = is_skipped ? NULL : planes + b * length;
    }
    uint16_t *narrow = (uint16_t *)drawn_bytes(length * sizeof *narrow);
    int64_t *wide = (int64_t *)drawn_bytes(length * sizeof *wide);
    af_index_check found = {.width = width, .previous = (int64_t)draw_below(2) - 1},
                   expected = found;
    af_copy_indices(&span, 0, span.count, narrow,
                    (af_output){ANNFEED_UINT16, .streaming = draw_below(2)}, &found);
    af_copy_indices(&span, 0, span.count, wide, (af_output){.dtype = ANNFEED_INT64}, &expected);
    af_finish_streaming();
    assert_int_equal(found.out_of_range, expected.out_of_range);
    for (size_t i = 0; i < length && !expected.out_of_range; i++)
        assert_true(narrow[i] == wide[i] && found.unsorted == expected.unsorted &&
                    found.previous == expected.previous);
    free(items);
    free(planes);
    free(narrow);
    free(wide);
}

static void narrow_indices_are_checked_as_wide_ones_are(void **state)
{
    (void)state;
    const annfeed_dtype dtypes[] = {ANNFEED_INT8,  ANNFEED_UINT8,  ANNFEED_INT16, ANNFEED_UINT16,
                                    ANNFEED_INT32, ANNFEED_UINT32, ANNFEED_INT64, ANNFEED_UINT64};
    const int64_t widths[] = {0, 30, 5000, 65535, 65536};
    const int64_t odd_ones[] = {0, 1, 30, 4999, 5000, 65535, 65536, 65537, -1, INT64_C(1) << 32};
    for (int i = 0; i < 2000; i++)
        check_indices(dtypes[draw_below(AF_COUNT(dtypes))], draw_below(2),
                      widths[draw_below(AF_COUNT(widths))],
                      odd_ones[draw_below(AF_COUNT(odd_ones))]);
}

static float values[ROWS * LENGTH];
static int32_t indices[ROWS * LENGTH];
static int32_t indptr[ROWS + 1];
static _Atomic int pinned;
static pid_t pinning_process;

static void *pin(void *context, void *memory, size_t size)
{
    (void)memory, (void)size;
    if (getpid() != pinning_process)
        return NULL;
    pinned++;
    return context;
}

static void unpin(void *ticket, void *memory)
{
    pinned -= ticket == &pinning_process && msync(memory, 1, MS_ASYNC) == 0;
}

/* Its three batches need one, two and four bytes a value. */
static annfeed_loader *make_loader(void)
{
    for (int32_t i = 0; i < ROWS * LENGTH; i++) {
        values[i] = (float)(i % 256);
        indices[i] = i % LENGTH * ROW_STEP;
        indptr[i / LENGTH + 1] = i + 1;
    }
    values[(size_t)(BATCH_ROWS + 3) * LENGTH] = 256;
    values[ROWS * LENGTH - 1] = 0.5F;
    annfeed_matrix matrix = {.layout = ANNFEED_CSR,
                             .dtype = ANNFEED_FLOAT32,
                             .ndim = 2,
                             .shape = {ROWS, (int64_t)LENGTH * ROW_STEP},
                             .nnz = (int64_t)ROWS * LENGTH,
                             .values = values,
                             .indices_dtype = ANNFEED_INT32,
                             .indices = indices,
                             .indptr_dtype = ANNFEED_INT32,
                             .indptr = indptr};
    annfeed_loader_options options = {
        .threads = 2, .narrow = true, .pinning = {pin, unpin, &pinning_process}};
    annfeed_dataset *dataset;
    annfeed_source *source;
    annfeed_loader *loader;
    pinning_process = getpid();
    assert_succeeds(annfeed_dataset_wrap("counts", &matrix, NULL, &dataset, &error));
    assert_succeeds(annfeed_source_create(&dataset, 1, NULL, &source, &error));
    assert_succeeds(annfeed_loader_create(source, &options, &loader, &error));
    annfeed_dataset_free(dataset);
    annfeed_source_free(source);
    return loader;
}

static bool is_as_stored(const annfeed_batch *batch, annfeed_dtype dtype)
{
    const annfeed_matrix *x = annfeed_batch_matrix(batch);
    int64_t first = annfeed_batch_rows(batch)[0] * LENGTH;
    bool is_same = x->dtype == dtype && x->indices_dtype == ANNFEED_UINT16 &&
                   x->nnz == (int64_t)BATCH_ROWS * LENGTH &&
                   ((const int32_t *)x->indptr)[BATCH_ROWS] == x->nnz;
    for (int64_t i = 0; is_same && i < x->nnz; i++) {
        float value;
        af_cast((const uint8_t *)x->values + (size_t)i * annfeed_dtype_size(dtype), dtype, &value,
                ANNFEED_FLOAT32, 1);
        is_same = value == values[first + i] && ((uint16_t *)x->indices)[i] == indices[first + i];
    }
    return is_same;
}

/* Returns the last batch, or NULL if any was wrong. */
static annfeed_batch *run_epoch(annfeed_loader *loader)
{
    const annfeed_dtype dtypes[] = {ANNFEED_UINT8, ANNFEED_UINT16, ANNFEED_FLOAT32};
    annfeed_plan_options order = {
        .end_row = ROWS, .chunk_size = BATCH_ROWS, .preload_nchunks = 1, .batch_size = BATCH_ROWS};
    annfeed_plan *plan;
    annfeed_epoch *epoch;
    annfeed_batch *batch = NULL;
    assert_succeeds(annfeed_plan_create(&order, &plan, &error));
    assert_succeeds(annfeed_epoch_begin(loader, plan, &epoch, &error));
    bool is_right = true;
    for (size_t i = 0; i < AF_COUNT(dtypes); i++) {
        annfeed_batch_free(batch);
        assert_succeeds(annfeed_epoch_next(epoch, &batch, &error));
        is_right &= is_as_stored(batch, dtypes[i]);
    }
    annfeed_epoch_free(epoch);
    annfeed_plan_free(plan);
    return is_right ? batch : NULL;
}

static void narrow_batches_stay_pinned_until_they_are_freed(void **state)
{
    (void)state;
    annfeed_loader *loader = make_loader();
    annfeed_batch *kept = run_epoch(loader);
    assert_non_null(kept);
    annfeed_loader_free(loader);
    assert_int_equal(pinned, 1);
    annfeed_batch_free(kept);
    assert_int_equal(pinned, 0);
}

static void a_forked_child_neither_uses_nor_unpins_its_parents_memory(void **state)
{
    (void)state;
    skip_if_emulated("qemu ignores the advice to withhold pages from a child");
    annfeed_loader *loader = make_loader();
    annfeed_batch *kept = run_epoch(loader);
    int before = pinned, status;
    pid_t child = fork();
    if (child == 0) {
#ifndef AF_POSIX /* which cannot withhold pages */
        if (msync(annfeed_batch_matrix(kept)->values, 1, MS_ASYNC) == 0)
            _exit(1);
#endif
        annfeed_batch_free(kept);
        bool is_right = run_epoch(loader) != NULL;
        annfeed_loader_free(loader);
        _exit(!is_right || pinned != before);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(is_as_stored(kept, ANNFEED_FLOAT32));
    annfeed_batch_free(kept);
    annfeed_loader_free(loader);
    assert_int_equal(pinned, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_those_that_come_back_bit_for_bit),
        cmocka_unit_test(narrow_indices_are_checked_as_wide_ones_are),
        cmocka_unit_test(narrow_batches_stay_pinned_until_they_are_freed),
        cmocka_unit_test(a_forked_child_neither_uses_nor_unpins_its_parents_memory),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
