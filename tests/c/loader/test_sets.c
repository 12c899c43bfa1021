/* Sets and their controls, through the public API. */
#include "annfeed/annfeed.h"
#include "base/random.h"
#include "support/outcome.h"

enum {
    ROWS = 200,
    CLASSES = 6,
    FIRST_CONTROL_CLASS = 4,
};

static annfeed_error error;

/* Group 1 has two matches, of which the second has no controls and falls back to all. */
static const annfeed_set_class SET_CLASSES[CLASSES] = {
    {0, 0, 0}, {1, 1, 0}, {1, 2, 0}, {2, 1, -1}, {-1, 0, 0}, {-1, 1, 0},
};

static int32_t classes[ROWS];

static annfeed_population_options drawn_classes(uint64_t trial)
{
    for (int32_t row = 0; row < ROWS; row++)
        classes[row] =
            row < CLASSES ? row : (int32_t)af_random_below(trial, (uint64_t)row, CLASSES);
    return (annfeed_population_options){.end_row = ROWS,
                                        .classes = classes,
                                        .class_count = CLASSES,
                                        .set_classes = SET_CLASSES,
                                        .set_size = 1 + (int64_t)(trial * trial % 50)};
}

static annfeed_loader *numbered_loader(int threads, bool converts)
{
    static int32_t numbers[ROWS];
    for (int32_t row = 0; row < ROWS; row++)
        numbers[row] = row;
    annfeed_matrix matrix = {
        .dtype = ANNFEED_INT32, .ndim = 2, .shape = {ROWS, 1}, .values = numbers};
    annfeed_loader_options options = {.threads = threads};
    if (converts)
        options.dtype = ANNFEED_FLOAT32;
    annfeed_dataset *dataset;
    annfeed_source *source;
    annfeed_loader *loader;
    assert_succeeds(annfeed_dataset_wrap("numbers", &matrix, NULL, &dataset, &error));
    assert_succeeds(annfeed_source_create(&dataset, 1, NULL, &source, &error));
    assert_succeeds(annfeed_loader_create(source, &options, &loader, &error));
    annfeed_source_free(source);
    annfeed_dataset_free(dataset);
    return loader;
}

static const annfeed_set_class *class_of(const annfeed_batch *batch, int64_t place)
{
    const annfeed_matrix *matrix = annfeed_batch_matrix(batch);
    int32_t row = matrix->dtype == ANNFEED_INT32 ? ((const int32_t *)matrix->values)[place]
                                                 : (int32_t)((const float *)matrix->values)[place];
    assert_int_equal(row, annfeed_batch_rows(batch)[place]);
    return &SET_CLASSES[classes[row]];
}

static void check_batch(const annfeed_batch *batch, int64_t set_size, bool *is_seen)
{
    const annfeed_batch *control = annfeed_batch_control(batch);
    int64_t count = annfeed_batch_matrix(batch)->shape[0];
    assert_null(annfeed_batch_control(control));
    assert_int_equal(annfeed_batch_matrix(control)->shape[0], count);
    assert_int_equal(count % set_size, 0);
    for (int64_t i = 0; i < count; i++) {
        const annfeed_set_class *cell = class_of(batch, i);
        assert_int_equal(cell->group, class_of(batch, i - i % set_size)->group);
        assert_int_equal(class_of(control, i)->group, -1);
        assert_true(cell->match == 2 || cell->match == class_of(control, i)->match);
        is_seen[annfeed_batch_rows(batch)[i]] = true;
    }
}

static void each_batch_comes_with_its_controls(void **state)
{
    (void)state;
    for (uint64_t trial = 0; trial < 60; trial++) {
        annfeed_population_options rows = drawn_classes(trial);
        annfeed_plan_options options = {.batch_size = rows.set_size * (int64_t)(1 + trial % 4),
                                        .chunk_size = (int64_t)(1 + trial % 7),
                                        .preload_nchunks = (int64_t)(1 + trial),
                                        .shuffle = true,
                                        .seed = trial};
        annfeed_loader *loader = numbered_loader((int)(1 + trial % 3), trial % 5 < 2);
        annfeed_plan *plan;
        annfeed_epoch *epoch;
        assert_succeeds(annfeed_population_create(&rows, &options.population, &error));
        assert_succeeds(annfeed_plan_create(&options, &plan, &error));
        assert_true(annfeed_plan_has_controls(plan));
        assert_succeeds(annfeed_epoch_begin(loader, plan, &epoch, &error));
        bool is_seen[ROWS] = {0};
        annfeed_batch *batch;
        for (int64_t left = annfeed_plan_batch_count(plan); left > 0; left--) {
            assert_true(annfeed_epoch_at_hand(epoch) <= left);
            assert_succeeds(annfeed_epoch_next(epoch, &batch, &error));
            check_batch(batch, rows.set_size, is_seen);
            annfeed_batch_free(batch);
        }
        assert_succeeds(annfeed_epoch_next(epoch, &batch, &error));
        assert_null(batch);
        for (int row = 0; row < ROWS; row++)
            assert_int_equal(is_seen[row], classes[row] < FIRST_CONTROL_CLASS);
        annfeed_epoch_free(epoch);
        annfeed_plan_free(plan);
        annfeed_population_free(options.population);
        annfeed_loader_free(loader);
    }
}

static void assert_no_population(annfeed_population_options options)
{
    annfeed_population *population;
    assert_int_equal(annfeed_population_create(&options, &population, NULL),
                     ANNFEED_ERROR_ARGUMENT);
    assert_null(population);
}

static void impossible_sets_are_refused(void **state)
{
    (void)state;
    annfeed_population_options rows = drawn_classes(2), changed = rows;
    uint8_t mask[ROWS], is_unmatched[CLASSES];
    for (int row = 0; row < ROWS; row++)
        mask[row] = classes[row] != CLASSES - 1;
    changed.mask = mask;
    assert_succeeds(annfeed_find_unmatched_classes(&changed, is_unmatched, &error));
    assert_memory_equal(is_unmatched, ((uint8_t[]){0, 0, 0, 1, 0, 0}), CLASSES);
    assert_no_population(changed);
    changed = rows, changed.set_size = 0;
    assert_no_population(changed);
    changed = rows, changed.class_count = 3;
    assert_no_population(changed);
    changed = rows, changed.set_classes = (annfeed_set_class[CLASSES]){{.group = CLASSES}};
    assert_no_population(changed);

    annfeed_population *population;
    assert_succeeds(annfeed_population_create(&rows, &population, &error));
    annfeed_plan_options refused[] = {
        {.population = population},
        {.population = population, .shuffle = true, .batch_size = rows.set_size + 1},
        {.population = population, .shuffle = true, .num_samples = rows.set_size},
    };
    annfeed_plan *plan;
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        assert_int_equal(annfeed_plan_create(&refused[i], &plan, NULL), ANNFEED_ERROR_ARGUMENT);
    annfeed_population_free(population);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_batch_comes_with_its_controls),
        cmocka_unit_test(impossible_sets_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
