/* A shuffle's budget bounds its own cache, and no other. */
#include <pthread.h>

#include "base/cache.h"
#include "parallel/parallel.h"
#include "support/shuffle_runs.h"

static annfeed_status load_a_mebibyte(void *loads, af_buffer *contents, annfeed_error *error)
{
    ++*(int *)loads;
    return af_buffer_resize(contents, AF_MIB, error);
}

/* The loads that it takes to read so many mebibytes twice. */
static int count_loads(af_cache_owner *owner, int mebibytes)
{
    int loads = 0;
    for (int i = 0; i < 2 * mebibytes; i++) {
        af_cache_entry *entry;
        if (af_cache_get(owner, (uint64_t)(i % mebibytes), load_a_mebibyte, &loads, &entry, NULL))
            return -1;
        af_cache_release(entry);
    }
    return loads;
}

typedef struct {
    af_cache_owner loaders;
    int loads_beside;
    size_t budgets[2]; /* before and after a second shuffle */
    annfeed_status second_status;
} observation;

static void *load_and_shuffle_beside(void *context)
{
    observation *seen = context;
    seen->loads_beside = count_loads(&seen->loaders, 40);
    shuffle_run run = plan_creation();
    run.options.memory = 200 * AF_MIB;
    seen->second_status =
        annfeed_shuffle(run.inputs, run.count, "place/second", &run.options, NULL, NULL);
    return NULL;
}

static bool observe_once(void *context, const annfeed_progress *progress)
{
    (void)progress;
    observation *seen = context;
    pthread_t thread;
    if (seen->budgets[0])
        return true;
    seen->budgets[0] = af_cache_in_use()->budget;
    if (pthread_create(&thread, NULL, load_and_shuffle_beside, seen) != 0)
        return false;
    pthread_join(thread, NULL);
    seen->budgets[1] = af_cache_in_use()->budget;
    return true;
}

static void a_running_shuffle_leaves_loaders_and_other_shuffles_alone(void **state)
{
    (void)state;
    observation seen = {0};
    annfeed_error error;
    shuffle_run run = plan_creation();
    run.options.memory = 128 * AF_MIB;
    run.options.observer = (annfeed_observer){.progress = observe_once, .context = &seen};
    assert_succeeds(run_shuffle(&run, &error));
    assert_int_equal(seen.second_status, ANNFEED_OK);
    assert_int_equal(seen.budgets[0], 16 * AF_MIB);
    assert_int_equal(seen.budgets[1], 16 * AF_MIB);
    assert_int_equal(seen.loads_beside, 40);
    assert_int_equal(count_loads(&seen.loaders, 40), 0);
    assert_int_equal(af_cache_in_use()->budget, SIZE_MAX);
    af_cache_forget(&seen.loaders);
}

static annfeed_status read_four(void *owner, int64_t task, af_thread_tools *tools,
                                annfeed_error *error)
{
    (void)task, (void)tools;
    return count_loads(owner, 4) == 8 ? ANNFEED_OK
                                      : af_fail(error, ANNFEED_ERROR_MEMORY, "too much was kept");
}

static void threads_keep_to_the_budget_of_their_caller(void **state)
{
    (void)state;
    annfeed_error error;
    af_cache_owner owner = {0};
    af_cache cache = {.budget = 3 * AF_MIB};
    af_parallel *parallel;
    assert_succeeds(af_parallel_create(2, NULL, &parallel, &error));
    af_cache *shared = af_cache_use(&cache);
    assert_succeeds(af_parallel_run(parallel, 1, read_four, &owner, &error));
    assert_in_range(cache.size, 2 * AF_MIB, 3 * AF_MIB);
    af_cache_clear(af_cache_use(shared));
    assert_null(owner.entries);
    af_parallel_free(parallel);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shuffle_test(a_running_shuffle_leaves_loaders_and_other_shuffles_alone),
        cmocka_unit_test(threads_keep_to_the_budget_of_their_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
