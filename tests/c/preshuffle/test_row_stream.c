/* A stream of rows, saved and then shuffled. */
#include <unistd.h>

#include "anndata/matrix.h"
#include "annfeed/annfeed.h"
#include "array/scatter.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"

static annfeed_error error;

/* One letter for each string. */
static annfeed_values letters(const char *text)
{
    static const int64_t offsets[] = {0, 1, 2, 3};
    return (annfeed_values){ANNFEED_STRING, (int64_t)strlen(text), text, offsets, NULL};
}

typedef struct {
    annfeed_column columns[2];
    annfeed_values values[2];
} labelled_rows;

static annfeed_row_block obs_block(labelled_rows *rows, const char *names, const char *categories,
                                   const int8_t *codes)
{
    rows->columns[0] = (annfeed_column){0};
    rows->columns[1] =
        (annfeed_column){"donor", ANNFEED_COLUMN_CATEGORICAL, .categories = letters(categories)};
    rows->values[0] = letters(names);
    rows->values[1] = (annfeed_values){ANNFEED_INT8, rows->values[0].length, .data = codes};
    return (annfeed_row_block){"obs", .column_count = 2, rows->columns, rows->values};
}

static annfeed_row_block x_block(int64_t rows, void *indptr, void *indices, void *values)
{
    return (annfeed_row_block){"X", .matrix = {ANNFEED_CSR,
                                               ANNFEED_INT16,
                                               2,
                                               {rows, 3},
                                               values,
                                               ((const int32_t *)indptr)[rows],
                                               ANNFEED_UINT8,
                                               ANNFEED_INT32,
                                               indices,
                                               indptr,
                                               false}};
}

static annfeed_status next_block(void *context, annfeed_row_block *block, annfeed_error *failure)
{
    const annfeed_row_block **rest = context;
    *block = *(*rest)++;
    if (!block->element || *block->element)
        return ANNFEED_OK;
    *failure = (annfeed_error){ANNFEED_ERROR_CORRUPT, "the source is cut"};
    return failure->status;
}

static annfeed_status save(const annfeed_row_block *blocks)
{
    return annfeed_row_stream_save(&(annfeed_row_stream){"mine", next_block, (void *)&blocks},
                                   "saved", &error);
}

static void blocks_become_one_input(void **state)
{
    (void)state;
    labelled_rows rows[3];
    annfeed_values genes = letters("uvw");
    annfeed_row_block blocks[] = {
        obs_block(&rows[0], "ab", "qp", (int8_t[]){1, -1}),
        x_block(2, (int32_t[]){0, 2, 2}, (uint8_t[]){0, 2}, (int16_t[]){1, 2}),
        {"var", .column_count = 1, &(annfeed_column){0}, &genes},
        obs_block(&rows[1], "", "", (int8_t[]){0}),
        x_block(0, (int32_t[]){0}, (uint8_t[]){0}, (int16_t[]){0}),
        x_block(3, (int32_t[]){0, 1, 1, 3}, (uint8_t[]){1, 0, 1}, (int16_t[]){3, 4, 5}),
        obs_block(&rows[2], "cde", "rpq", (int8_t[]){0, 1, 2}),
        {0},
    };
    assert_succeeds(save(blocks));
    assert_fails_with(save(blocks), ANNFEED_ERROR_REFUSED, "saved: it exists");
    annfeed_shuffle_input input = {.path = "saved", .label = "mine"};
    annfeed_shuffle_options options = {.keep_order = true};
    assert_succeeds(annfeed_shuffle(&input, 1, "out", &options, NULL, &error));

    annfeed_file *file;
    annfeed_table *obs;
    annfeed_frame *frame;
    assert_succeeds(annfeed_file_open("out", &file, &error));
    assert_succeeds(annfeed_file_open_obs(file, (annfeed_selection){0}, &obs, &error));
    assert_succeeds(annfeed_table_read(obs, 0, 5, &frame, &error));
    const int32_t codes[] = {1, -1, 2, 1, 0};
    assert_memory_equal(annfeed_frame_index(frame).data, "abcde", 5);
    assert_memory_equal(annfeed_table_column(obs, 0)->categories.data, "qpr", 3);
    assert_memory_equal(annfeed_frame_column(frame, 0).data, codes, sizeof codes);
    annfeed_frame_free(frame);
    annfeed_table_free(obs);
    annfeed_file_free(file);

    af_tree *tree;
    af_matrix x;
    af_reader reader = {0};
    assert_succeeds(af_tree_open("out/dataset_0", &tree, &error));
    assert_succeeds(af_matrix_open(tree, "X", &x, &error));
    af_array *arrays[] = {x.indptr, x.indices, x.values};
    const int64_t expected[][6] = {{0, 2, 2, 3, 3, 5}, {0, 2, 1, 0, 1}, {1, 2, 3, 4, 5}};
    for (int i = 0; i < 3; i++) {
        int64_t found[6] = {0};
        assert_succeeds(
            af_read_items(&reader, arrays[i], 0, 5 + (i == 0), ANNFEED_INT64, found, &error));
        assert_memory_equal(found, expected[i], sizeof found);
    }
    af_reader_free(&reader);
    af_matrix_free(&x);
    af_tree_release(tree);
}

static void bad_blocks_are_refused_and_leave_nothing(void **state)
{
    (void)state;
    labelled_rows rows[3];
    annfeed_row_block x = x_block(1, (int32_t[]){0, 1}, (uint8_t[]){0}, (int16_t[]){1});
    annfeed_row_block wider = x, other_type = x, shifted = x, outside = x;
    wider.matrix.shape[1]++;
    other_type.matrix.dtype = ANNFEED_UINT16;
    shifted.matrix.indptr = (int32_t[]){1, 1};
    outside.element = "layers/../../X";
    annfeed_row_block obs = obs_block(&rows[0], "a", "p", (int8_t[]){0});
    annfeed_row_block renamed = obs_block(&rows[1], "b", "p", (int8_t[]){0});
    rows[1].columns[1].name = "site";
    const struct {
        annfeed_row_block block;
        const char *message;
    } cases[] = {
        {wider, "mine: X: all its blocks"},
        {other_type, "mine: X: all its blocks"},
        {shifted, "mine: X: indptr must start at 0"},
        {outside, "mine: layers/../../X: "},
        {renamed, "mine: obs: all its blocks"},
        {obs_block(&rows[2], "b", "p", (int8_t[]){1}), "mine: obs: column \"donor\": each code"},
        {{.element = "var"}, "mine: var: it must be a matrix or a data frame"},
        {{.element = ""}, "the source is cut"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_not_equal(save((annfeed_row_block[]){x, obs, cases[i].block, {0}}), ANNFEED_OK);
        assert_non_null(strstr(error.message, cases[i].message));
        assert_int_not_equal(access("saved", F_OK), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(blocks_become_one_input),
        scratch_test(bad_blocks_are_refused_and_leave_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
