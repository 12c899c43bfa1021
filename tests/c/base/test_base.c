/* Permutations, sorting, the dictionary, the cache and the thread pool. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "base/cache.h"
#include "base/dictionary.h"
#include "base/pool.h"
#include "base/random.h"
#include "base/sort.h"
#include "kernel/kernel.h"

static void permutations_are_bijections_with_inverses(void **state)
{
    (void)state;
    const int64_t sizes[] = {1, 2, 3, 255, 256, 257, 1000, 4097};
    for (size_t i = 0; i < AF_COUNT(sizes); i++) {
        af_permutation permutation = af_permutation_make(i, sizes[i]);
        for (int64_t value = 0; value < sizes[i]; value++) {
            int64_t place = af_permute(&permutation, value);
            assert_in_range(place, 0, sizes[i] - 1);
            assert_int_equal(af_unpermute(&permutation, place), value);
        }
    }
}

static void every_order_of_four_is_equally_likely(void **state)
{
    (void)state;
    enum {
        DRAWS = 24000,
        EXPECTED = DRAWS / 24
    };
    int counts[2][256] = {0};
    for (uint64_t draw = 0; draw < DRAWS; draw++) {
        af_permutation permutation = af_permutation_make(af_random(1, draw), 4);
        int64_t shuffled[] = {0, 1, 2, 3};
        af_shuffle(af_random(2, draw), shuffled, 4);
        int64_t orders[2] = {0};
        for (int i = 0; i < 4; i++) {
            orders[0] = 4 * orders[0] + af_permute(&permutation, i);
            orders[1] = 4 * orders[1] + shuffled[i];
        }
        counts[0][orders[0]]++;
        counts[1][orders[1]]++;
    }
    for (int method = 0; method < 2; method++) {
        int seen = 0;
        double chi_square = 0;
        for (int order = 0; order < 256; order++) {
            double excess = counts[method][order] - EXPECTED;
            seen += counts[method][order] > 0;
            chi_square += counts[method][order] ? excess * excess / EXPECTED : 0;
        }
        assert_int_equal(seen, 24);
        assert_true(chi_square < 49.7); /* 23 degrees of freedom, p = 0.001 */
    }
}

static void sorting_is_stable_and_tells_origins(void **state)
{
    (void)state;
    enum {
        COUNT = 3000
    };
    const int64_t bounds[] = {1, 50, 1 << 20, INT64_MAX};
    for (size_t i = 0; i < AF_COUNT(bounds); i++) {
        int64_t keys[COUNT];
        int64_t origins[COUNT];
        for (uint64_t at = 0; at < COUNT; at++)
            keys[at] = af_random_below(i, at, bounds[i]);
        assert_int_equal(af_sort_keys(keys, origins, COUNT, NULL), ANNFEED_OK);
        for (int at = 0; at < COUNT; at++) {
            assert_int_equal(keys[at], af_random_below(i, (uint64_t)origins[at], bounds[i]));
            assert_true(at == 0 || keys[at - 1] < keys[at] ||
                        (keys[at - 1] == keys[at] && origins[at - 1] < origins[at]));
        }
    }
}

static void dictionary_numbers_keys_by_first_appearance(void **state)
{
    (void)state;
    af_dictionary dictionary = {.keys = AF_STRINGS};
    for (int i = 0; i < 3000; i++) {
        char key[16] = "";
        if (i % 1000)
            (void)snprintf(key, sizeof key, "gene%d", i % 1000);
        assert_int_equal(af_dictionary_find(&dictionary, af_text_bytes(key)),
                         i < 1000 ? -1 : i % 1000);
        int32_t number;
        assert_int_equal(af_dictionary_add(&dictionary, af_text_bytes(key), &number, NULL), 0);
        assert_int_equal(number, i % 1000);
    }
    af_dictionary_free(&dictionary);
}

/* The keys ascend. They are added in another order, and must be renumbered to this one. */
static void check_sorting(annfeed_values keys)
{
    af_dictionary dictionary = {.keys.dtype = keys.dtype};
    for (int64_t i = 0; i < keys.length; i++) {
        af_bytes key = af_item(&keys, (keys.length - 1 + i * 7) % keys.length);
        assert_int_equal(af_dictionary_add(&dictionary, key, NULL, NULL), ANNFEED_OK);
    }
    assert_int_equal(af_dictionary_sort(&dictionary, NULL), ANNFEED_OK);
    annfeed_values sorted = af_values_view(&dictionary.keys);
    assert_int_equal(sorted.length, keys.length);
    for (int64_t i = 0; i < keys.length; i++) {
        assert_int_equal(af_dictionary_find(&dictionary, af_item(&keys, i)), i);
        assert_int_equal(af_compare_bytes(af_item(&sorted, i), af_item(&keys, i)), 0);
    }
    af_dictionary_free(&dictionary);
}

static void dictionary_sorts_numbers_by_value_and_text_by_code_point(void **state)
{
    (void)state;
    const double signed_numbers[] = {-128, -3, -1, 0, 2, 127};
    const double wide_numbers[] = {-0x1p63, -70000, -256, 1, 256, 0x1p62};
    const double natural_numbers[] = {0, 1, 255, 256, 0x1p63, 0x1.8p63};
    const double fractions[] = {-INFINITY, -2.5, -0.125, 0, 0x1p-20, INFINITY};
    const struct {
        annfeed_dtype dtype;
        const double *numbers;
        int64_t count;
    } cases[] = {
        {ANNFEED_BOOL, natural_numbers, 2},   {ANNFEED_INT8, signed_numbers, 6},
        {ANNFEED_INT32, signed_numbers, 6},   {ANNFEED_INT64, wide_numbers, 6},
        {ANNFEED_UINT16, natural_numbers, 4}, {ANNFEED_UINT64, natural_numbers, 6},
        {ANNFEED_FLOAT16, fractions, 6},      {ANNFEED_FLOAT32, fractions, 6},
        {ANNFEED_FLOAT64, fractions, 6},      {ANNFEED_FLOAT64, fractions, 0},
    };
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        uint64_t items[6];
        af_cast(cases[i].numbers, ANNFEED_FLOAT64, items, cases[i].dtype, cases[i].count);
        check_sorting(
            (annfeed_values){.dtype = cases[i].dtype, .length = cases[i].count, .data = items});
    }
    check_sorting((annfeed_values){.dtype = ANNFEED_STRING,
                                   .length = 6,
                                   .data = "Baabb\xc3\xa9",
                                   .offsets = (int64_t[]){0, 0, 1, 2, 4, 5, 7}});
}

static annfeed_status load_a_third_of_the_cache(void *context, af_buffer *contents,
                                                annfeed_error *error)
{
    AF_TRY(af_buffer_resize(contents, annfeed_cache_limit() / 3 - AF_KIB, error));
    contents->data[0] = ++*(uint8_t *)context;
    return ANNFEED_OK;
}

static void cache_evicts_the_least_recently_used_but_not_from_under_a_holder(void **state)
{
    (void)state;
    /* From the first 2 after the 4, that entry is held, and outlasts three newer ones. */
    const uint64_t keys[] = {1, 2, 3, 1, 4, 1, 3, 2, 5, 6, 7, 2};
    const uint8_t loaded_as[] = {1, 2, 3, 1, 4, 1, 3, 5, 6, 7, 8, 5};
    const size_t held_from = 7;
    af_cache_owner owner = {0};
    af_cache_entry *entry, *held = NULL;
    uint8_t loads = 0;
    for (size_t i = 0; i < AF_COUNT(keys); i++) {
        assert_int_equal(
            af_cache_get(&owner, keys[i], load_a_third_of_the_cache, &loads, &entry, NULL), 0);
        assert_int_equal(af_cache_contents(entry).data[0], loaded_as[i]);
        if (i == held_from)
            held = entry;
        else
            af_cache_release(entry);
    }
    af_cache_forget(&owner);
    assert_int_equal(af_cache_contents(held).data[0], loaded_as[held_from]);
    af_cache_release(held);
}

typedef struct {
    af_cache_owner owner;
    atomic_int arrived;
    atomic_int loads;
    int failures; /* of the first loads */
} contest;

enum {
    CONTESTANTS = 4
};

static annfeed_status load_once_all_have_arrived(void *context, af_buffer *contents,
                                                 annfeed_error *error)
{
    contest *all = context;
    while (all->arrived < CONTESTANTS)
        sched_yield();
    return all->loads++ < all->failures ? ANNFEED_ERROR_IO
                                        : af_buffer_append(contents, "x", 1, error);
}

static void *contend(void *context)
{
    contest *all = context;
    af_cache_entry *entry;
    all->arrived++;
    bool has_it =
        af_cache_get(&all->owner, 7, load_once_all_have_arrived, all, &entry, NULL) == ANNFEED_OK &&
        af_cache_contents(entry).data[0] == 'x';
    af_cache_release(entry);
    return has_it ? context : NULL;
}

static void threads_that_miss_together_load_once_and_do_not_share_a_failure(void **state)
{
    (void)state;
    for (int round = 0; round < 40; round++) {
        contest all = {.failures = round % 2};
        pthread_t threads[CONTESTANTS];
        int served = 0;
        for (int i = 0; i < CONTESTANTS; i++)
            assert_int_equal(pthread_create(&threads[i], NULL, contend, &all), 0);
        for (int i = 0; i < CONTESTANTS; i++) {
            void *result;
            pthread_join(threads[i], &result);
            served += result != NULL;
        }
        af_cache_forget(&all.owner);
        assert_int_equal(served, CONTESTANTS - all.failures);
        assert_true(all.failures > 0 || all.loads == 1);
    }
}

enum {
    TASKS = 500,
    ROUNDS = 20
};

typedef struct {
    af_pool *pool;
    af_job job;
    int runs[TASKS];
    atomic_int rounds;
} repeating;

static void count_run(void *context, int64_t task, int thread)
{
    (void)thread;
    ((repeating *)context)->runs[task]++;
}

static void go_again(void *context, int thread)
{
    (void)thread;
    repeating *work = context;
    if (++work->rounds < ROUNDS)
        af_pool_submit(work->pool, &work->job);
}

static void pool_runs_each_task_once_before_finishing(void **state)
{
    (void)state;
    repeating work = {
        .job = {.run = count_run, .finish = go_again, .context = &work, .task_count = TASKS}};
    assert_int_equal(af_pool_create(4, &work.pool, NULL), ANNFEED_OK);
    af_pool_submit(work.pool, &work.job);
    while (work.rounds < ROUNDS)
        sched_yield();
    af_pool_free(work.pool);
    for (int task = 0; task < TASKS; task++)
        assert_int_equal(work.runs[task], ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(permutations_are_bijections_with_inverses),
        cmocka_unit_test(every_order_of_four_is_equally_likely),
        cmocka_unit_test(sorting_is_stable_and_tells_origins),
        cmocka_unit_test(dictionary_numbers_keys_by_first_appearance),
        cmocka_unit_test(dictionary_sorts_numbers_by_value_and_text_by_code_point),
        cmocka_unit_test(cache_evicts_the_least_recently_used_but_not_from_under_a_holder),
        cmocka_unit_test(threads_that_miss_together_load_once_and_do_not_share_a_failure),
        cmocka_unit_test(pool_runs_each_task_once_before_finishing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
