/* Epochs from a store that answers on other threads, late, wrongly or never. */
#include <stdio.h>

#include "annfeed/annfeed.h"
#include "base/names.h"
#include "base/random.h"
#include "support/served_store.h"
#include "support/shuffle_runs.h"
#include "support/zarr_store.h"

#define reading_test(test) cmocka_unit_test_setup_teardown(test, enter, leave)
#define SHARD OUTPUT "/dataset_1/X/data/c/0"

enum {
    ROWS = 60,
    DATASETS = 2,
    REQUEST_STRIDE = 5 /* most requests repeat one pattern */
};

static served_store *served;

static int enter(void **state)
{
    if (shuffle_enter(state) != 0)
        return -1;
    shuffle_run run = plan_creation();
    run.options.chunk_rows = 4;
    run.options.shard_rows = 16;
    annfeed_status status = run_shuffle(&run, NULL);
    served = served_store_open(OUTPUT, true);
    return (int)status;
}

static int leave(void **state)
{
    served_store_close(served);
    return scratch_leave(state);
}

/* From the folder if `store` is NULL. */
static annfeed_status open_loader(served_store *store, annfeed_loader_options options,
                                  annfeed_loader **loader, annfeed_error *error)
{
    annfeed_status status;
    annfeed_file *file = NULL;
    annfeed_dataset *datasets[DATASETS] = {0};
    annfeed_source *source = NULL;
    AF_CHECK(store ? annfeed_file_open_in(served_store_handle(store), &file, error)
                   : annfeed_file_open(OUTPUT, &file, error));
    for (size_t i = 0; i < DATASETS; i++)
        AF_CHECK(annfeed_dataset_open(file, i, NULL, &datasets[i], error));
    AF_CHECK(annfeed_source_create(datasets, DATASETS, NULL, &source, error));
    status = annfeed_loader_create(source, &options, loader, error);
done:
    annfeed_source_free(source);
    for (size_t i = 0; i < DATASETS; i++)
        annfeed_dataset_free(datasets[i]);
    annfeed_file_free(file);
    return status;
}

static annfeed_epoch *begin_shuffled(annfeed_loader *loader)
{
    annfeed_error error;
    annfeed_plan *plan;
    annfeed_epoch *epoch;
    annfeed_plan_options options = {
        .end_row = ROWS, .batch_size = 5, .chunk_size = 3, .preload_nchunks = 2, .shuffle = true};
    assert_succeeds(annfeed_plan_create(&options, &plan, &error));
    assert_succeeds(annfeed_epoch_begin(loader, plan, &epoch, &error));
    annfeed_plan_free(plan);
    return epoch;
}

static uint64_t hash_items(uint64_t hash, const void *items, int64_t count, size_t size)
{
    return af_hash(hash, (af_bytes){items, (size_t)count * size});
}

/* Frees the epoch. */
static annfeed_status drain(annfeed_epoch *epoch, uint64_t *hash, annfeed_error *error)
{
    annfeed_status status;
    annfeed_batch *batch;
    *hash = 0;
    while ((status = annfeed_epoch_next(epoch, &batch, error)) == ANNFEED_OK && batch) {
        const annfeed_matrix *x = annfeed_batch_matrix(batch);
        bool is_dense = x->layout == ANNFEED_DENSE;
        *hash = hash_items(*hash, annfeed_batch_rows(batch), x->shape[0], sizeof(int64_t));
        *hash = hash_items(*hash, x->values, is_dense ? x->shape[0] * x->shape[1] : x->nnz,
                           sizeof(double));
        if (!is_dense)
            *hash = hash_items(*hash, x->indices, x->nnz, sizeof(int32_t));
        annfeed_batch_free(batch);
    }
    annfeed_epoch_free(epoch);
    return status;
}

static annfeed_status read_epoch(served_store *store, annfeed_loader_options options,
                                 uint64_t *hash, annfeed_error *error)
{
    annfeed_loader *loader;
    AF_TRY(open_loader(store, options, &loader, error));
    annfeed_status status = drain(begin_shuffled(loader), hash, error);
    annfeed_loader_free(loader);
    return status;
}

static uint64_t hash_epoch(served_store *store, annfeed_loader_options options)
{
    annfeed_error error;
    uint64_t hash = 0;
    assert_succeeds(read_epoch(store, options, &hash, &error));
    assert_int_not_equal(hash, 0);
    return hash;
}

static const annfeed_loader_options PLAIN = {.threads = 2};

static void an_epoch_equals_the_local_one(void **state)
{
    (void)state;
    const annfeed_loader_options cases[] = {
        {.threads = 1},
        {.threads = 4, .direct_io = true},
        {.threads = 3, .normalize_total = 100, .log1p = true, .dense = true}};
    for (size_t i = 0; i < AF_COUNT(cases); i++)
        assert_int_equal(hash_epoch(served, cases[i]), hash_epoch(NULL, cases[i]));
    served_store *unlisted = served_store_open(OUTPUT, false);
    assert_int_equal(hash_epoch(unlisted, PLAIN), hash_epoch(NULL, PLAIN));
    served_store_close(unlisted);
}

static void submitted_windows_equal_the_local_ones(void **state)
{
    (void)state;
    const int64_t rows[] = {59, 0, 30, 30, 17, 29, 59};
    const int64_t sizes[] = {4, 0, 3};
    annfeed_error error;
    uint64_t hashes[2];
    for (int is_remote = 0; is_remote <= 1; is_remote++) {
        annfeed_loader *loader = NULL;
        annfeed_epoch *epoch;
        assert_succeeds(open_loader(is_remote ? served : NULL, PLAIN, &loader, &error));
        assert_succeeds(annfeed_epoch_begin(loader, NULL, &epoch, &error));
        for (int window = 0; window < 2; window++)
            assert_succeeds(annfeed_epoch_submit(epoch, rows, sizes, 3 - window, &error));
        assert_succeeds(drain(epoch, &hashes[is_remote], &error));
        annfeed_loader_free(loader);
    }
    assert_int_equal(hashes[0], hashes[1]);
}

static void an_object_that_changes_or_goes_is_an_error(void **state)
{
    (void)state;
    annfeed_error error;
    uint64_t hash;
    annfeed_loader *loader = NULL;
    assert_succeeds(open_loader(served, PLAIN, &loader, &error));
    assert_succeeds(drain(begin_shuffled(loader), &hash, &error));
    scratch_write(SHARD, "other", 5);
    assert_fails_with(drain(begin_shuffled(loader), &hash, &error), ANNFEED_ERROR_CHANGED,
                      "dataset_1/X/data/c/0");
    served_store_plan(served, (store_plan){0});
    scratch_remove(SHARD);
    assert_fails_with(drain(begin_shuffled(loader), &hash, &error), ANNFEED_ERROR_CHANGED,
                      "dataset_1/X/data/c/0");
    annfeed_loader_free(loader);
    assert_fails_with(read_epoch(served, PLAIN, &hash, &error), ANNFEED_ERROR_CORRUPT,
                      "dataset_1/X/data");
}

static void an_epoch_can_be_freed_while_the_store_is_silent(void **state)
{
    (void)state;
    annfeed_error error;
    uint64_t hash;
    annfeed_loader *loader = NULL;
    assert_succeeds(open_loader(served, PLAIN, &loader, &error));
    /* First while indexes are looked up, then while chunks are read. */
    for (int round = 0; round < 2; round++) {
        served_store_plan(served, (store_plan){.fault = STALL});
        annfeed_epoch *epoch = begin_shuffled(loader);
        while (served_store_tally(served).requests == 0)
            assert_false(annfeed_epoch_wait(epoch, 0.001));
        annfeed_epoch_free(epoch);
        served_store_plan(served, (store_plan){0}); /* the late answers */
        assert_succeeds(drain(begin_shuffled(loader), &hash, &error));
        assert_int_equal(hash, hash_epoch(NULL, PLAIN));
    }
    annfeed_loader_free(loader);
}

static void a_failed_or_short_answer_never_gives_wrong_rows(void **state)
{
    (void)state;
    annfeed_error error;
    uint64_t expected = hash_epoch(served, PLAIN);
    long total = served_store_tally(served).requests;
    long failures = 0;
    for (long step = 1; step <= total; step += step < 6 ? 1 : REQUEST_STRIDE) {
        bool is_short = step % 3 == 0;
        uint64_t hash = 0;
        served_store_plan(served,
                          (store_plan){is_short ? CUT_SHORT : FAIL_ONCE, step, .key = NULL});
        annfeed_status status = read_epoch(served, PLAIN, &hash, &error);
        failures += status != ANNFEED_OK;
        if (status == ANNFEED_OK)
            assert_int_equal(hash, expected);
        else
            assert_string_equal(status == ANNFEED_ERROR_IO &&
                                        af_starts_with(error.message, "test://atlas")
                                    ? ""
                                    : error.message,
                                "");
    }
    assert_true(failures > total / REQUEST_STRIDE / 2);
}

static void zmetadata_lists_a_v2_store_that_cannot_be_listed(void **state)
{
    (void)state;
    static const char *const groups[] = {".", "a", "a-b", "a/c", "a/c/d", "unlisted"};
    for (size_t i = 0; i < AF_COUNT(groups); i++) {
        char path[32];
        (void)snprintf(path, sizeof path, "s/%s/.zgroup", groups[i]);
        write_json(path, V2_GROUP);
    }
    write_json("s/.zmetadata",
               "{'metadata':{'.zgroup':{},'a/c/d/.zgroup':{},'a-b/.zgroup':{},"
               "'a/.zgroup':{},'a/.zattrs':{},'a/c/.zgroup':{},'gone/.zarray':{}}}");
    served_store *unlisted = served_store_open("s", false);
    af_tree *tree;
    assert_int_equal(
        af_tree_open_allowing(served_store_handle(unlisted), "", (annfeed_folders){0}, &tree, NULL),
        ANNFEED_OK);
    static const char *const cases[][2] = {
        {"", "a, a-b"}, {"a", "c"}, {"a/c", "d"}, {"a-b", "none"}};
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        af_names children = {0};
        char text[64];
        assert_int_equal(af_tree_list(tree, cases[i][0], "", &children, NULL), ANNFEED_OK);
        assert_string_equal(af_names_join(&children, text, sizeof text), cases[i][1]);
        af_names_free(&children);
    }
    af_tree_release(tree);
    served_store_close(unlisted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        reading_test(an_epoch_equals_the_local_one),
        reading_test(submitted_windows_equal_the_local_ones),
        reading_test(an_object_that_changes_or_goes_is_an_error),
        reading_test(an_epoch_can_be_freed_while_the_store_is_silent),
        reading_test(a_failed_or_short_answer_never_gives_wrong_rows),
        reading_test(zmetadata_lists_a_v2_store_that_cannot_be_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
