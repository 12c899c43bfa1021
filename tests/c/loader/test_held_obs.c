/* An obs that the caller gives from memory. */
#include "annfeed/annfeed.h"
#include "support/outcome.h"

enum {
    ROWS = 3
};

static annfeed_error error;
static const annfeed_values NAMES = {ANNFEED_STRING, ROWS, "abc", (const int64_t[]){0, 1, 2, 3},
                                     NULL};

static annfeed_dataset *new_dataset(void)
{
    static float zeros[ROWS];
    annfeed_matrix matrix = {.layout = ANNFEED_DENSE,
                             .dtype = ANNFEED_FLOAT32,
                             .ndim = 2,
                             .shape = {ROWS, 1},
                             .values = zeros};
    annfeed_dataset *dataset;
    assert_succeeds(annfeed_dataset_wrap("mine", &matrix, NULL, &dataset, &error));
    return dataset;
}

static annfeed_status set_column(annfeed_dataset *dataset, annfeed_column column,
                                 annfeed_values values)
{
    annfeed_obs obs = {.label = "mine",
                       .column_count = 2,
                       .columns = (annfeed_column[]){{0}, column},
                       .values = (annfeed_values[]){NAMES, values}};
    return annfeed_dataset_set_obs(dataset, &obs, &error);
}

static annfeed_column doses(const int64_t *categories)
{
    return (annfeed_column){
        .name = "dose",
        .kind = ANNFEED_COLUMN_CATEGORICAL,
        .categories = {.dtype = ANNFEED_INT64, .length = 2, .data = categories}};
}

static void a_source_keeps_the_copy_that_it_joined(void **state)
{
    (void)state;
    int8_t codes[ROWS] = {1, -1, 0};
    annfeed_values values = {.dtype = ANNFEED_INT8, .length = ROWS, .data = codes};
    annfeed_dataset *datasets[] = {new_dataset(), new_dataset()};
    assert_succeeds(set_column(datasets[0], doses((int64_t[]){30, 10}), values));
    assert_succeeds(set_column(datasets[1], doses((int64_t[]){10, 20}), values));
    annfeed_source *source;
    assert_succeeds(annfeed_source_create(datasets, 2, NULL, &source, &error));
    codes[0] = 0;
    assert_succeeds(set_column(datasets[0], (annfeed_column){.name = "other"}, values));
    bool has = true;
    assert_succeeds(annfeed_dataset_has_column(datasets[0], "dose", &has, &error));
    assert_false(has);
    annfeed_dataset_free(datasets[0]);
    annfeed_dataset_free(datasets[1]);

    const annfeed_table *obs = annfeed_source_obs(source);
    annfeed_frame *frame;
    assert_succeeds(annfeed_table_read(obs, 0, annfeed_table_row_count(obs), &frame, &error));
    const int64_t categories[] = {30, 10, 20};
    const int32_t joined[] = {1, -1, 0, 2, -1, 1};
    assert_memory_equal(annfeed_table_column(obs, 0)->categories.data, categories,
                        sizeof categories);
    assert_memory_equal(annfeed_frame_column(frame, 0).data, joined, sizeof joined);
    assert_memory_equal(annfeed_frame_index(frame).data, "abcabc", 6);
    annfeed_frame_free(frame);
    annfeed_source_free(source);
}

static void columns_that_do_not_fit_are_refused(void **state)
{
    (void)state;
    annfeed_dataset *dataset = new_dataset();
    annfeed_values too_few = NAMES;
    too_few.length = 2;
    assert_int_equal(set_column(dataset, (annfeed_column){.name = "a"}, too_few),
                     ANNFEED_ERROR_ARGUMENT);
    assert_int_equal(set_column(dataset, (annfeed_column){0}, NAMES), ANNFEED_ERROR_ARGUMENT);
    assert_int_equal(set_column(dataset, doses((int64_t[]){1, 2}), NAMES), ANNFEED_ERROR_ARGUMENT);
    assert_int_equal(annfeed_dataset_set_obs(dataset, &(annfeed_obs){.label = "mine"}, &error),
                     ANNFEED_ERROR_ARGUMENT);
    annfeed_dataset_free(dataset);
}

static void no_obs_is_made_up_for_a_dataset_without_one(void **state)
{
    (void)state;
    annfeed_dataset *datasets[] = {new_dataset(), new_dataset()};
    assert_succeeds(set_column(datasets[0], (annfeed_column){.name = "a"}, NAMES));
    annfeed_source *source;
    assert_fails_with(annfeed_source_create(datasets, 2, NULL, &source, &error),
                      ANNFEED_ERROR_MISMATCH, "give obs for all or none");
    annfeed_dataset_free(datasets[0]);
    annfeed_dataset_free(datasets[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_source_keeps_the_copy_that_it_joined),
        cmocka_unit_test(columns_that_do_not_fit_are_refused),
        cmocka_unit_test(no_obs_is_made_up_for_a_dataset_without_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
