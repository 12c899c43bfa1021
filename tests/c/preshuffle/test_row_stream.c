/* Streams of rows as inputs of a shuffle. */
#include <unistd.h>

#include "anndata/matrix.h"
#include "annfeed/annfeed.h"
#include "array/scatter.h"
#include "store/disk.h"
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

static annfeed_status shuffle_blocks(const annfeed_row_block *blocks)
{
    annfeed_row_stream stream = {"mine", .next = next_block, .context = (void *)&blocks};
    annfeed_shuffle_options options = {.keep_order = true};
    return annfeed_shuffle(&(annfeed_shuffle_input){.stream = &stream}, 1, "out", &options, NULL,
                           &error);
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
    assert_succeeds(shuffle_blocks(blocks));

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
        assert_int_not_equal(shuffle_blocks((annfeed_row_block[]){x, obs, cases[i].block, {0}}),
                             ANNFEED_OK);
        assert_non_null(strstr(error.message, cases[i].message));
        assert_int_not_equal(access("out", F_OK), 0);
    }
}

enum {
    STREAMS = 3,
    BLOCKS = 7,
    BLOCK_ROWS = 900,
    ROWS = BLOCKS * BLOCK_ROWS,
    WIDTH = 50
};

/* Makes a dense X that counts up from `first`, in memory that each block uses again. */
typedef struct {
    annfeed_row_stream stream;
    int32_t first;
    int opened, closed, given;
    int32_t items[BLOCK_ROWS * WIDTH];
    annfeed_values names;
} counter;

static annfeed_status open_counter(void *context, void **reader, annfeed_error *failure)
{
    (void)failure;
    counter *self = *reader = context;
    self->opened++;
    self->given = 0;
    return ANNFEED_OK;
}

static annfeed_status next_count(void *reader, annfeed_row_block *block, annfeed_error *failure)
{
    (void)failure;
    static const annfeed_column index = {0};
    counter *self = reader;
    int number = self->given++;
    bool is_var = number == 2 * BLOCKS;
    for (int i = 0; i < BLOCK_ROWS * WIDTH; i++)
        self->items[i] = is_var ? i : self->first + number / 2 * BLOCK_ROWS * WIDTH + i;
    self->names = (annfeed_values){ANNFEED_INT32, is_var ? WIDTH : BLOCK_ROWS, .data = self->items};
    if (number <= 2 * BLOCKS && number % 2 == 0)
        *block =
            (annfeed_row_block){is_var ? "var" : "obs", .column_count = 1, &index, &self->names};
    else if (number < 2 * BLOCKS)
        *block = (annfeed_row_block){
            "X", .matrix = {
                     ANNFEED_DENSE, ANNFEED_INT32, 2, {BLOCK_ROWS, WIDTH}, .values = self->items}};
    return ANNFEED_OK;
}

static void close_counter(void *reader)
{
    ((counter *)reader)->closed++;
}

typedef struct {
    counter counters[STREAMS];
    annfeed_shuffle_input inputs[STREAMS];
    annfeed_shuffle_options options;
    annfeed_shuffle_summary summary;
    const char *last_stage; /* at which it is cancelled */
    uint64_t set_aside;     /* bytes */
} counting;

static counting run;

static bool watch(void *context, const annfeed_progress *progress)
{
    (void)context;
    af_disk_usage usage;
    assert_succeeds(af_disk_measure("out/.annfeed/streams", "", &usage, &error));
    run.set_aside = usage.bytes;
    return !run.last_stage || strcmp(progress->stage, run.last_stage) != 0;
}

static void set_up(uint64_t memory, const char *version)
{
    memset(&run, 0, sizeof run);
    run.options =
        (annfeed_shuffle_options){.keep_order = true, .memory = memory, .observer.progress = watch};
    for (int i = 0; i < STREAMS; i++) {
        counter *each = &run.counters[i];
        each->stream = (annfeed_row_stream){"count",       open_counter, next_count,
                                            close_counter, each,         .version = version};
        each->first = i * ROWS * WIDTH;
        run.inputs[i].stream = &each->stream;
    }
}

static annfeed_status count_until(const char *stage)
{
    run.last_stage = stage;
    return annfeed_shuffle(run.inputs, STREAMS, "out", &run.options, &run.summary, &error);
}

static void assert_counted_and_remove(void)
{
    static int32_t found[WIDTH];
    af_tree *tree;
    af_matrix x;
    af_reader reader = {0};
    af_names entries = {0};
    assert_succeeds(af_disk_list("out", &entries, &error));
    assert_int_equal(entries.count, 2);
    assert_succeeds(
        af_tree_open_member("out", entries.items[0], (annfeed_folders){0}, &tree, &error));
    assert_succeeds(af_matrix_open(tree, "X", &x, &error));
    assert_int_equal(x.about.shape[0], STREAMS * ROWS);
    for (int64_t row = 0; row < (int64_t)STREAMS * ROWS; row += 7) {
        assert_succeeds(af_scatter_rows(&reader, x.values, &row, (void *[]){found}, 1,
                                        (af_output){.dtype = ANNFEED_INT32}, &error));
        for (int i = 0; i < WIDTH; i++)
            assert_int_equal(found[i], run.counters[row / ROWS].first + row % ROWS * WIDTH + i);
    }
    for (int i = 0; i < STREAMS; i++)
        assert_int_equal(run.counters[i].opened, run.counters[i].closed);
    af_names_free(&entries);
    af_reader_free(&reader);
    af_matrix_free(&x);
    af_tree_release(tree);
    assert_succeeds(af_disk_remove("out", "", &error));
}

static void only_what_exceeds_the_budget_is_set_aside(void **state)
{
    (void)state;
    const uint64_t megabytes[] = {64, 8, 1};
    uint64_t before = 0;
    for (size_t i = 0; i < AF_COUNT(megabytes); i++) {
        set_up(megabytes[i] * AF_MIB, NULL);
        assert_succeeds(count_until(NULL));
        assert_true(i == 0 ? run.set_aside == 0 : run.set_aside > before);
        before = run.set_aside;
        assert_counted_and_remove();
    }
}

static void a_stream_without_a_version_resumes_only_with_the_same_content(void **state)
{
    (void)state;
    for (int change = 0; change < 2; change++) {
        set_up(4 * AF_MIB, NULL);
        run.inputs[1].label = "second";
        assert_int_equal(count_until("finishing"), ANNFEED_ERROR_CANCELLED);
        assert_int_not_equal(access("out/.annfeed/streams", F_OK), 0);
        run.counters[1].first += change;
        assert_succeeds(count_until(NULL));
        assert_int_equal(run.summary.resumed, !change);
        assert_int_equal(run.counters[0].opened, 2);
        assert_counted_and_remove();
    }
}

static void a_finished_stream_with_a_version_is_not_read_again(void **state)
{
    (void)state;
    set_up(64 * AF_MIB, "first");
    run.options.tmp_dir = "tmp";
    assert_int_equal(count_until("reading"), ANNFEED_ERROR_CANCELLED);
    run.counters[1].stream.version = "second";
    run.counters[1].first++;
    assert_succeeds(count_until(NULL));
    for (int i = 0; i < STREAMS; i++)
        assert_int_equal(run.counters[i].opened, 1 + (i == 1));
    assert_int_equal(rmdir("tmp"), 0);
    assert_counted_and_remove();
}

static void what_was_set_aside_and_damaged_is_read_again(void **state)
{
    (void)state;
    set_up(64 * AF_MIB, "first");
    assert_int_equal(count_until("checking names"), ANNFEED_ERROR_CANCELLED);
    assert_int_equal(truncate("out/.annfeed/streams/stream-0", 5000), 0);
    af_disk_file file;
    assert_succeeds(af_disk_open("out/.annfeed/streams", "stream-1", false, &file, &error));
    assert_succeeds(af_disk_write(&file, 2000, af_text_bytes("damage"), &error));
    assert_succeeds(af_disk_close(&file, &error));
    assert_fails_with(count_until(NULL), ANNFEED_ERROR_CORRUPT, "crc32c");
    assert_int_equal(run.counters[0].opened, 2);
    assert_succeeds(count_until(NULL));
    assert_counted_and_remove();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(blocks_become_one_input),
        scratch_test(bad_blocks_are_refused_and_leave_nothing),
        scratch_test(only_what_exceeds_the_budget_is_set_aside),
        scratch_test(a_stream_without_a_version_resumes_only_with_the_same_content),
        scratch_test(a_finished_stream_with_a_version_is_not_read_again),
        scratch_test(what_was_set_aside_and_damaged_is_read_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
