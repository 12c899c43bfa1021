/* Plans, through the public API. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "annfeed/annfeed.h"
#include "base/random.h"

enum {
    MAX_ROWS = 4096
};

/* Returns the epoch's length, having checked that only its last batch is short. */
static int64_t whole_epoch(const annfeed_plan_options *options, int64_t *rows)
{
    annfeed_plan *plan;
    assert_int_equal(annfeed_plan_create(options, &plan, NULL), ANNFEED_OK);
    int64_t total = 0;
    for (int64_t window = 0; window < annfeed_plan_window_count(plan); window++) {
        assert_int_equal(total % options->batch_size, 0);
        int64_t count = annfeed_plan_window_rows(plan, window, rows + total);
        assert_in_range(count, 1, annfeed_plan_window_capacity(plan));
        total += count;
    }
    assert_int_equal(annfeed_plan_batch_count(plan),
                     (total + options->batch_size - 1) / options->batch_size);
    annfeed_plan_free(plan);
    return total;
}

static void an_epoch_holds_each_row_once(void **state)
{
    (void)state;
    for (uint64_t trial = 0; trial < 2000; trial++) {
        int64_t first = af_random_below(trial, 0, 20);
        int64_t count = af_random_below(trial, 1, 300);
        annfeed_plan_options options = {
            .first_row = first,
            .end_row = first + count,
            .batch_size = 1 + af_random_below(trial, 2, 40),
            .chunk_size = 1 + af_random_below(trial, 3, 50),
            .preload_nchunks = 1 + af_random_below(trial, 4, 6),
            .shuffle = trial % 4 != 0,
            .drop_last = trial % 3 == 0,
            .seed = trial,
        };
        int64_t rows[MAX_ROWS];
        bool seen[MAX_ROWS] = {0};
        int64_t total = whole_epoch(&options, rows);
        assert_int_equal(total, options.drop_last ? count - count % options.batch_size : count);
        for (int64_t i = 0; i < total; i++) {
            assert_in_range(rows[i], first, first + count - 1);
            assert_false(seen[rows[i]]);
            assert_true(options.shuffle || rows[i] == first + i);
            seen[rows[i]] = true;
        }
    }
}

static double chi_square_of_draws(annfeed_plan_options options, int epochs, bool count_absent)
{
    int counts[MAX_ROWS] = {0};
    double events = 0;
    for (options.epoch = 0; options.epoch < (uint64_t)epochs; options.epoch++) {
        int64_t rows[MAX_ROWS];
        int64_t total = whole_epoch(&options, rows);
        for (int64_t i = 0; i < total; i++)
            counts[rows[i]]++;
        events += (double)(count_absent ? options.end_row - total : total);
    }
    double expected = events / (double)options.end_row;
    double chi_square = 0;
    for (int64_t row = 0; row < options.end_row; row++) {
        double excess = (count_absent ? epochs - counts[row] : counts[row]) - expected;
        chi_square += excess * excess / expected;
    }
    return chi_square;
}

static void no_row_is_dropped_or_drawn_more_than_others(void **state)
{
    (void)state;
    const double limit = 85.4; /* 49 degrees of freedom, p = 0.001 */
    annfeed_plan_options options = {
        .end_row = 50, .batch_size = 7, .chunk_size = 8, .preload_nchunks = 2, .shuffle = true};
    options.drop_last = true;
    assert_true(chi_square_of_draws(options, 5000, true) < limit);
    options.drop_last = false;
    options.replacement = true;
    options.num_samples = 100;
    /* Rows come in runs of 8, so their counts vary together by up to that factor. */
    assert_true(chi_square_of_draws(options, 5000, false) < 2 * limit);
}

static void a_window_is_a_few_runs_of_neighbours(void **state)
{
    (void)state;
    annfeed_plan_options options = {.end_row = 4000,
                                    .batch_size = 100,
                                    .chunk_size = 50,
                                    .preload_nchunks = 4,
                                    .shuffle = true};
    int64_t rows[MAX_ROWS];
    bool in_window[MAX_ROWS] = {0};
    whole_epoch(&options, rows);
    int runs = 0;
    int neighbours = 0;
    for (int i = 0; i < 200; i++) {
        in_window[rows[i]] = true;
        neighbours += rows[i + 1] == rows[i] + 1;
    }
    for (int row = 0; row < 4000; row++)
        runs += in_window[row] && !in_window[row + 1];
    assert_in_range(runs, 2, 5);
    assert_in_range(neighbours, 0, 8);
}

static void the_order_follows_seed_and_epoch_alone(void **state)
{
    (void)state;
    annfeed_plan_options options = {
        .end_row = 500, .batch_size = 10, .chunk_size = 7, .shuffle = true, .seed = 3};
    static int64_t orders[4][MAX_ROWS];
    whole_epoch(&options, orders[0]);
    whole_epoch(&options, orders[1]);
    options.epoch = 1;
    whole_epoch(&options, orders[2]);
    options.seed = 4;
    options.epoch = 0;
    whole_epoch(&options, orders[3]);
    assert_memory_equal(orders[0], orders[1], sizeof orders[0]);
    assert_memory_not_equal(orders[0], orders[2], sizeof orders[0]);
    assert_memory_not_equal(orders[0], orders[3], sizeof orders[0]);
    assert_memory_not_equal(orders[2], orders[3], sizeof orders[0]);
}

static void count_rows(const annfeed_plan *plan, int64_t most_batches, int64_t batch_size,
                       int *counts)
{
    int64_t rows[MAX_ROWS];
    int64_t left = most_batches * batch_size;
    for (int64_t window = 0; window < annfeed_plan_window_count(plan); window++) {
        int64_t count = annfeed_plan_window_rows(plan, window, rows);
        for (int64_t i = 0; i < count && left > 0; i++, left--)
            counts[rows[i]]++;
    }
}

static void a_masked_epoch_dealt_again_and_again_holds_each_row_once(void **state)
{
    (void)state;
    enum {
        ROWS = 1500,
        RUNS = 3
    };
    for (uint64_t trial = 0; trial < 300; trial++) {
        uint8_t mask[ROWS];
        for (uint64_t row = 0; row < ROWS; row++) /* with gaps longer than a block of the bitmap */
            mask[row] = af_random(trial, row / 600 + 9) % 3 && af_random(trial + 1, row) % 4;
        annfeed_plan_options options = {.batch_size = 1 + af_random_below(trial, 0, 60),
                                        .chunk_size = 1 + af_random_below(trial, 1, 90),
                                        .preload_nchunks = 3,
                                        .shuffle = trial % 4,
                                        .seed = trial};
        annfeed_population_options members = {.first_row = 7, .end_row = ROWS, .mask = mask};
        assert_int_equal(annfeed_population_create(&members, &options.population, NULL),
                         ANNFEED_OK);
        annfeed_plan *plan;
        assert_int_equal(annfeed_plan_create(&options, &plan, NULL), ANNFEED_OK);
        annfeed_population_free(options.population);
        int counts[ROWS] = {0};
        for (uint64_t run = 1; run <= RUNS; run++) {
            annfeed_deal deal = {1 + af_random_below(trial, 2 * run, 5), run < RUNS && trial % 2};
            int64_t batches = run < RUNS ? af_random_below(trial, 2 * run + 1, 8) : ROWS;
            for (int64_t index = 0; index < deal.count; index++) {
                annfeed_plan *share;
                assert_int_equal(annfeed_plan_share(plan, deal, index, &share, NULL), ANNFEED_OK);
                count_rows(share, batches, options.batch_size, counts);
                annfeed_plan_free(share);
            }
            annfeed_plan *before = plan;
            assert_int_equal(annfeed_plan_rest(before, deal, batches, &plan, NULL), ANNFEED_OK);
            annfeed_plan_free(before);
        }
        assert_int_equal(annfeed_plan_batch_count(plan), 0);
        annfeed_plan_free(plan);
        for (int row = 0; row < ROWS; row++)
            assert_int_equal(counts[row], row >= 7 && mask[row]);
    }
}

static void rows_without_weight_are_never_drawn(void **state)
{
    (void)state;
    enum {
        ROWS = 700
    };
    int32_t classes[ROWS];
    double weights[ROWS];
    const double class_weights[] = {1, 0, 20};
    for (int row = 0; row < ROWS; row++) {
        classes[row] = row / 100 % 3;
        weights[row] = class_weights[classes[row]];
    }
    const annfeed_population_options kinds[] = {
        {.end_row = ROWS, .weights = weights},
        {.end_row = ROWS, .classes = classes, .class_count = 3, .class_weights = class_weights},
    };
    for (size_t kind = 0; kind < AF_COUNT(kinds); kind++) {
        annfeed_plan_options options = {.batch_size = 24,
                                        .chunk_size = 17,
                                        .shuffle = true,
                                        .num_samples = MAX_ROWS,
                                        .one_class_per_batch = kind};
        assert_int_equal(annfeed_population_create(&kinds[kind], &options.population, NULL),
                         ANNFEED_OK);
        int64_t rows[MAX_ROWS];
        assert_int_equal(whole_epoch(&options, rows), MAX_ROWS);
        for (int i = 0; i < MAX_ROWS; i++) {
            assert_true(weights[rows[i]] > 0);
            assert_true(!kind || classes[rows[i]] == classes[rows[i - i % 24]]);
        }
        annfeed_population_free(options.population);
    }
}

static void impossible_options_are_refused(void **state)
{
    (void)state;
    const annfeed_plan_options refused[] = {
        {.first_row = 5, .end_row = 4},   {.end_row = 4, .batch_size = -1},
        {.end_row = 4, .num_samples = 5}, {.end_row = 4, .replacement = true},
        {.first_row = -1, .end_row = 4},  {.shuffle = true, .replacement = true, .num_samples = 1},
    };
    for (size_t i = 0; i < AF_COUNT(refused); i++) {
        annfeed_plan *plan;
        assert_int_equal(annfeed_plan_create(&refused[i], &plan, NULL), ANNFEED_ERROR_ARGUMENT);
        assert_null(plan);
    }
}

static annfeed_values names_of(const char *text, const int64_t *offsets, int64_t count)
{
    return (annfeed_values){
        .dtype = ANNFEED_STRING, .length = count, .data = text, .offsets = offsets};
}

static void rows_find_their_names_or_the_reason_why_not(void **state)
{
    (void)state;
    annfeed_name_list *list;
    assert_int_equal(annfeed_name_list_create(-1, &list, NULL), ANNFEED_ERROR_ARGUMENT);
    assert_int_equal(annfeed_name_list_create(6, &list, NULL), ANNFEED_OK);
    annfeed_values listed = names_of("abbcc-12", (int64_t[]){0, 0, 1, 2, 3, 4, 8}, 6);
    assert_int_equal(annfeed_name_list_add(list, &listed, NULL), ANNFEED_OK);
    assert_int_equal(annfeed_name_list_add(list, &listed, NULL), ANNFEED_ERROR_ARGUMENT);
    assert_int_equal(annfeed_name_list_find_renamed(list, &listed), -1);

    annfeed_values rows = names_of("cabda", (int64_t[]){0, 1, 2, 2, 3, 4, 5}, 6);
    int64_t places[6];
    int64_t expected[] = {4, 1, 0, ANNFEED_NAME_REPEATED, ANNFEED_NAME_ABSENT, ANNFEED_NAME_TAKEN};
    annfeed_name_list_take(list, &rows, places);
    assert_memory_equal(places, expected, sizeof expected);
    assert_int_equal(annfeed_name_list_find_renamed(list, &listed), 5);
    annfeed_name_list_free(list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_holds_each_row_once),
        cmocka_unit_test(no_row_is_dropped_or_drawn_more_than_others),
        cmocka_unit_test(a_window_is_a_few_runs_of_neighbours),
        cmocka_unit_test(the_order_follows_seed_and_epoch_alone),
        cmocka_unit_test(a_masked_epoch_dealt_again_and_again_holds_each_row_once),
        cmocka_unit_test(rows_without_weight_are_never_drawn),
        cmocka_unit_test(impossible_options_are_refused),
        cmocka_unit_test(rows_find_their_names_or_the_reason_why_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
