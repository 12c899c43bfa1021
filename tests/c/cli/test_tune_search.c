/* The search of `annfeed tune`, driven by models of machines. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "annfeed/plan.h"
#include "base/random.h"
#include "tune/search.h"

typedef struct {
    double core_rate;     /* rows that a thread decodes in a second */
    double disk_rate;     /* rows a second; 0 for no limit */
    double seek_seconds;  /* that a thread waits for each chunk */
    double noise;         /* rates are off by up to this share */
    double memory_factor; /* of what is held to what was expected; 0 for 1 */
    uint64_t seed;
} machine;

static cli_space counts(void)
{
    return (cli_space){.rows = 100000000,
                       .row_bytes = 11500,
                       .stored_chunk_rows = 64,
                       .stored_chunk_bytes = 4e5,
                       .batch_size = 4096,
                       .cores = 8,
                       .memory = 2e9,
                       .cache_bytes = 5e7,
                       .trial_seconds = 9};
}

/* A chunk that starts anywhere overlaps one stored chunk more than it fills. */
static cli_outcome model(const machine *host, const cli_space *space, cli_setting setting)
{
    double size = (double)setting.chunk_size;
    double useful = size / (size + (double)space->stored_chunk_rows);
    double busy = (double)(setting.threads < space->cores ? setting.threads : space->cores);
    double decoded = busy * host->core_rate * useful;
    double read = host->disk_rate > 0 ? host->disk_rate * useful : decoded;
    if (host->seek_seconds > 0 && (double)setting.threads * size / host->seek_seconds < read)
        read = (double)setting.threads * size / host->seek_seconds;
    double rate = read < decoded ? read : decoded;
    double factor = host->memory_factor > 0 ? host->memory_factor : 1;
    return (cli_outcome){.rate = rate,
                         .steady = true,
                         .limited_by_reading = read < decoded,
                         .peak_memory = (int64_t)(factor * cli_setting_memory(space, setting))};
}

/* The library's own plan says how large the window is. */
static void assert_allowed(const cli_space *space, cli_setting setting)
{
    const annfeed_plan_options options = {.end_row = space->rows,
                                          .batch_size = space->batch_size,
                                          .chunk_size = setting.chunk_size,
                                          .preload_nchunks = setting.preload_nchunks};
    annfeed_plan *plan;
    assert_int_equal(annfeed_plan_create(&options, &plan, NULL), ANNFEED_OK);
    int64_t window = annfeed_plan_window_capacity(plan);
    annfeed_plan_free(plan);
    assert_int_equal(cli_setting_window(space, setting), window);
    assert_true(setting.chunk_size * setting.preload_nchunks >= space->batch_size);
    assert_true(window / setting.chunk_size >= 32 || window == space->rows);
    assert_true(2 * (double)window * space->row_bytes + space->cache_bytes <= space->memory);
    assert_in_range(setting.threads, 1, 4 * space->cores);
    assert_true(space->largest_window == 0 || window <= space->largest_window);
}

static cli_search search_on(machine host, cli_space space)
{
    cli_search search = {.space = space};
    cli_setting setting;
    for (uint64_t run = 0; cli_search_next(&search, &setting); run++) {
        assert_true(run < 2 * (uint64_t)CLI_MOST_TRIALS);
        assert_allowed(&space, setting);
        cli_outcome outcome = model(&host, &space, setting);
        outcome.rate *= 1 + host.noise * ((double)(af_random(host.seed, run) % 201) / 100 - 1);
        cli_search_record(&search, setting, outcome);
    }
    return search;
}

static cli_setting choice_on(machine host, cli_space space)
{
    cli_search search = search_on(host, space);
    assert_non_null(cli_search_choice(&search));
    return cli_search_choice(&search)->setting;
}

static double best_possible_rate(const machine *host, const cli_space *space)
{
    double best = 0;
    for (int64_t threads = 1; threads <= 4 * space->cores; threads *= 2) {
        for (int64_t size = 1; size < 1 << 20; size *= 2) {
            cli_outcome outcome = model(host, space, (cli_setting){size, 32, threads});
            if ((double)outcome.peak_memory <= space->memory && outcome.rate > best)
                best = outcome.rate;
        }
    }
    return best;
}

static void equal_rates_give_the_best_mixing_and_one_thread(void **state)
{
    (void)state;
    cli_space space = counts();
    space.stored_chunk_rows = 0;
    cli_setting choice = choice_on((machine){.core_rate = 1e6, .disk_rate = 1e5}, space);
    assert_int_equal(choice.chunk_size, 1);
    assert_int_equal(choice.preload_nchunks, 4096);
    assert_int_equal(choice.threads, 1);
}

static void chunks_shrink_until_stored_chunks_make_them_slow(void **state)
{
    (void)state;
    /* 2048 is the fastest that fits, 512 gives 92% of that, and 256 gives 82%. */
    cli_setting choice = choice_on((machine){.core_rate = 2e5}, counts());
    assert_int_equal(choice.chunk_size, 512);
    assert_int_equal(choice.preload_nchunks, 128);
    assert_int_equal(choice.threads, 8);
}

static void a_slow_disk_needs_few_threads(void **state)
{
    (void)state;
    assert_int_equal(choice_on((machine){.core_rate = 2e5, .disk_rate = 3e5}, counts()).threads, 2);
}

static void slow_seeks_get_more_threads_than_cores_but_never_few_chunks(void **state)
{
    (void)state;
    cli_setting choice = choice_on((machine){.core_rate = 1e6, .seek_seconds = 0.05}, counts());
    assert_int_equal(choice.threads, 32);
    assert_int_equal(choice.chunk_size, 2048);
    assert_int_equal(choice.preload_nchunks, 32);
}

static void noise_leaves_the_choice_near_the_best(void **state)
{
    (void)state;
    cli_space space = counts();
    for (uint64_t seed = 0; seed < 200; seed++) {
        machine host = {
            .core_rate = 2e5, .disk_rate = seed % 2 ? 3e5 : 0, .noise = 0.03, .seed = seed};
        cli_setting choice = choice_on(host, space);
        assert_true(model(&host, &space, choice).rate >= 0.8 * best_possible_rate(&host, &space));
        assert_true(choice.preload_nchunks >= 64);
    }
}

static void every_shape_of_data_gets_a_setting_unless_memory_is_too_small(void **state)
{
    (void)state;
    static const int64_t rows[] = {1, 31, 33, 5000, 100000000, INT64_C(1) << 50};
    static const double row_bytes[] = {0, 4, 11500, 163840, 1.2e6, 1e12};
    static const int64_t batch_sizes[] = {1, 5, 100, 128, 3000, 4096, INT32_MAX};
    int chosen = 0;
    for (size_t i = 0; i < (size_t)6 * 6 * 7; i++) {
        cli_space space = counts();
        space.rows = rows[i % 6];
        space.row_bytes = row_bytes[i / 6 % 6];
        space.batch_size = batch_sizes[i / 36];
        cli_search search = search_on((machine){.core_rate = 2e5}, space);
        bool possible = cli_setting_memory(&space, cli_setting_smallest(&space)) <= space.memory;
        assert_int_equal(cli_search_choice(&search) != NULL, possible);
        chosen += possible;
    }
    assert_in_range(chosen, 150, 220);
}

static void rows_that_one_window_holds_are_not_cut_any_finer(void **state)
{
    (void)state;
    cli_space space = counts();
    space.rows = 2000;
    space.stored_chunk_rows = 0;
    cli_search search = search_on((machine){.core_rate = 2e5}, space);
    assert_int_equal(cli_search_choice(&search)->setting.preload_nchunks, 32);
    assert_in_range(search.count, 1, 4);
}

static void megabyte_rows_fit_a_limit_of_three_batches(void **state)
{
    (void)state;
    cli_space space = counts();
    space.row_bytes = 1.2e6;
    space.batch_size = 100;
    space.memory = 4.15e8;
    cli_setting choice = choice_on((machine){.core_rate = 1e3}, space);
    assert_int_equal(cli_setting_window(&space, choice), 100);
    assert_true(cli_setting_needs_more_memory(&space, choice));
    space.memory = 4e8;
    assert_int_equal(search_on((machine){.core_rate = 1e3}, space).count, 0);
}

static void measured_memory_overrules_the_estimate(void **state)
{
    (void)state;
    cli_space space = counts();
    space.batch_size = 128;
    cli_search search = search_on((machine){.core_rate = 2e5, .memory_factor = 20}, space);
    assert_true(search.tried[0].outcome.peak_memory > 2000000000);
    assert_true(cli_search_choice(&search)->outcome.peak_memory <= 2000000000);
    search = search_on((machine){.core_rate = 2e5, .memory_factor = 100}, space);
    assert_null(cli_search_choice(&search));
}

static void windows_stay_small_enough_to_time_and_within_the_warm_rows(void **state)
{
    (void)state;
    cli_space space = counts();
    cli_setting choice = choice_on((machine){.core_rate = 2e5, .disk_rate = 1e4}, space);
    assert_int_equal(cli_setting_window(&space, choice), 8192);
    space.largest_window = 20000;
    choice = choice_on((machine){.core_rate = 2e5}, space);
    assert_int_equal(cli_setting_window(&space, choice), 16384);
}

static void a_trial_without_a_batch_is_followed_by_the_smallest_window(void **state)
{
    (void)state;
    cli_search search = {.space = counts()};
    search.space.stored_chunk_rows = 500;
    cli_setting setting;
    assert_true(cli_search_next(&search, &setting));
    assert_int_equal(setting.chunk_size, 512);
    cli_search_record(&search, setting, (cli_outcome){0});
    assert_true(cli_search_next(&search, &setting));
    assert_int_equal(cli_setting_window(&search.space, setting), 4096);
    cli_search_record(&search, setting, (cli_outcome){0});
    assert_false(cli_search_next(&search, &setting));
    assert_null(cli_search_choice(&search));
}

static void a_lucky_trial_is_run_again_and_loses_its_lead(void **state)
{
    (void)state;
    const machine host = {.core_rate = 2e5};
    cli_search search = {.space = counts()};
    cli_setting setting;
    for (int run = 0; cli_search_next(&search, &setting); run++) {
        cli_outcome outcome = model(&host, &search.space, setting);
        outcome.rate *= run == 0 ? 1.5 : 1;
        cli_search_record(&search, setting, outcome);
    }
    assert_int_equal(search.tried[0].runs, 2);
    assert_int_equal(cli_search_choice(&search)->setting.chunk_size, 512);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_rates_give_the_best_mixing_and_one_thread),
        cmocka_unit_test(chunks_shrink_until_stored_chunks_make_them_slow),
        cmocka_unit_test(a_slow_disk_needs_few_threads),
        cmocka_unit_test(slow_seeks_get_more_threads_than_cores_but_never_few_chunks),
        cmocka_unit_test(noise_leaves_the_choice_near_the_best),
        cmocka_unit_test(every_shape_of_data_gets_a_setting_unless_memory_is_too_small),
        cmocka_unit_test(rows_that_one_window_holds_are_not_cut_any_finer),
        cmocka_unit_test(megabyte_rows_fit_a_limit_of_three_batches),
        cmocka_unit_test(measured_memory_overrules_the_estimate),
        cmocka_unit_test(windows_stay_small_enough_to_time_and_within_the_warm_rows),
        cmocka_unit_test(a_trial_without_a_batch_is_followed_by_the_smallest_window),
        cmocka_unit_test(a_lucky_trial_is_run_again_and_loses_its_lead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
