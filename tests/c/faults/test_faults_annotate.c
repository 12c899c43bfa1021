/* Stops the replacement of two columns at each change to a disk and each request to a store. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "annfeed/annfeed.h"
#include "interposer/disk_faults.h"
#include "support/served_store.h"
#include "support/shuffle_runs.h"

enum {
    MAX_ROWS = 4096,
    OLD = 1,
    NEW = 2,
    RIVAL = 3,
};

static int64_t row_count;

typedef struct {
    const char *names[2];
    int32_t values[MAX_ROWS];
    annfeed_column columns[3];
    annfeed_values lists[3];
    bool is_given;
} constant_columns;

static annfeed_status next_block(void *reader, annfeed_row_block *block, annfeed_error *error)
{
    (void)error;
    constant_columns *self = reader;
    for (size_t i = 1; i < 3; i++) {
        self->columns[i].name = self->names[i - 1];
        self->lists[i] = (annfeed_values){ANNFEED_INT32, row_count, .data = self->values};
    }
    if (!self->is_given)
        *block = (annfeed_row_block){"obs", .column_count = self->names[1] ? 3 : 2,
                                     .columns = self->columns, .values = self->lists};
    self->is_given = true;
    return ANNFEED_OK;
}

static annfeed_status fill(const char *first, const char *second, int32_t value,
                           annfeed_annotate_options options, annfeed_error *error)
{
    constant_columns given = {.names = {first, second}};
    for (int64_t i = 0; i < row_count; i++)
        given.values[i] = value;
    options.overwrite = true;
    annfeed_row_stream stream = {"columns", .next = next_block, .context = &given};
    return annfeed_annotate(OUTPUT, &stream, &options, error);
}

static annfeed_status fill_both(int32_t value, annfeed_annotate_options options)
{
    return fill("one", "two", value, options, &(annfeed_error){0});
}

/* The one value that all rows have in both columns. */
static int32_t value_seen(void)
{
    annfeed_error error;
    annfeed_file *file;
    annfeed_table *table;
    annfeed_frame *frame;
    annfeed_selection both = {true, (const char *[]){"one", "two"}, 2};
    assert_succeeds(annfeed_file_open(OUTPUT, &file, &error));
    assert_succeeds(annfeed_file_open_obs(file, both, &table, &error));
    assert_succeeds(annfeed_table_read(table, 0, row_count, &frame, &error));
    int32_t value = *(const int32_t *)annfeed_frame_column(frame, 0).data;
    for (int64_t i = 0; i < 2 * row_count; i++)
        assert_int_equal(((const int32_t *)annfeed_frame_column(frame, i % 2 == 0).data)[i / 2],
                         value);
    annfeed_frame_free(frame);
    annfeed_table_free(table);
    annfeed_file_free(file);
    return value;
}

static void assert_sound(void)
{
    annfeed_error error;
    annfeed_verify_summary summary;
    assert_succeeds(
        annfeed_verify(OUTPUT, &(annfeed_verify_options){.threads = 1}, &summary, &error));
    assert_int_equal(summary.problems, 0);
}

static void prepare(annfeed_annotate_options options)
{
    shuffle_run run = plan_creation();
    run.options.append = true;
    annfeed_error error;
    assert_succeeds(run_shuffle(&run, &error));
    assert_true((row_count = run.summary.rows) <= MAX_ROWS);
    assert_succeeds(fill("one", "two", OLD, options, &error));
    link_tree("place", "start");
}

/* The next writer, who adds something else, must keep what readers saw. Returns that. */
static int32_t check_recovery(annfeed_annotate_options options)
{
    annfeed_error error;
    int32_t value = value_seen();
    assert_true(value == OLD || value == NEW);
    assert_sound();
    assert_succeeds(fill("three", NULL, 0, options, &error));
    assert_int_equal(value_seen(), value);
    return value;
}

static bool is_killed_at(long step)
{
    pid_t child = fork();
    if (child == 0) {
        disk_faults = (disk_fault_plan){.step = step, .kills = true};
        _exit((int)fill_both(NEW, (annfeed_annotate_options){0}));
    }
    int outcome;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_true(outcome == 0 || (WIFSIGNALED(outcome) && WTERMSIG(outcome) == SIGKILL));
    return outcome != 0;
}

static bool is_failed_at(long step)
{
    disk_faults = (disk_fault_plan){.step = step};
    annfeed_status status = fill_both(NEW, (annfeed_annotate_options){0});
    bool was_reached = disk_faults.steps_taken >= step;
    disk_faults = (disk_fault_plan){0};
    assert_int_equal(value_seen(), status == ANNFEED_OK ? NEW : OLD);
    return was_reached;
}

static void survives_a_kill_or_a_full_disk_at_each_step(void **state)
{
    (void)state;
    prepare((annfeed_annotate_options){0});
    for (int kills = 0; kills <= 1; kills++) {
        long seen[NEW + 1] = {0};
        bool stopped = true;
        for (long step = 1; stopped; step += (kills ? 1L : 7L) * STRIDE) {
            link_tree("start", "place");
            stopped = kills ? is_killed_at(step) : is_failed_at(step);
            seen[check_recovery((annfeed_annotate_options){0})]++;
            assert_false(exists(OUTPUT "/.annfeed"));
        }
        assert_true(seen[OLD] > 0 && seen[NEW] > 0);
    }
}

static void survives_a_store_that_stops_answering(void **state)
{
    (void)state;
    served_store *served = served_store_open(OUTPUT, true);
    annfeed_annotate_options options = {.store = served_store_handle(served), .tmp_dir = "tmp"};
    prepare(options);
    served_store_plan(served, (store_plan){0});
    assert_int_equal(fill_both(NEW, options), ANNFEED_OK);
    long requests = served_store_tally(served).requests;
    long seen[NEW + 1] = {0};
    for (long step = 1; step < requests; step += requests / (STRIDE > 1 ? 6 : 16)) {
        link_tree("start", "place");
        served_store_plan(served, (store_plan){DIE_AFTER, .step = step});
        bool succeeded = fill_both(NEW, options) == ANNFEED_OK;
        served_store_plan(served, (store_plan){0});
        int32_t value = check_recovery(options);
        assert_true(value == NEW || !succeeded);
        seen[value]++;
    }
    assert_true(seen[OLD] > 0 && seen[NEW] > 0);
    served_store_close(served);
}

static void write_as_rival(void *succeeded)
{
    served_store *served = served_store_open(OUTPUT, true);
    annfeed_annotate_options options = {.store = served_store_handle(served), .tmp_dir = "other"};
    *(bool *)succeeded = fill_both(RIVAL, options) == ANNFEED_OK;
    served_store_close(served);
}

static void a_writer_on_another_machine_never_mixes_with_this_one(void **state)
{
    (void)state;
    served_store *served = served_store_open(OUTPUT, true);
    annfeed_annotate_options options = {.store = served_store_handle(served), .tmp_dir = "tmp"};
    prepare(options);
    long refusals = 0;
    bool has_run = true;
    for (long step = 1; has_run; step += 3L * STRIDE) {
        link_tree("start", "place");
        has_run = false;
        served_store_plan(served, (store_plan){.step = step,
                                               .key = "zarr.json",
                                               .meanwhile = write_as_rival,
                                               .context = &has_run});
        annfeed_status status = fill_both(NEW, options);
        served_store_plan(served, (store_plan){0});
        int32_t value = value_seen();
        assert_true(value == RIVAL || (value == NEW && status == ANNFEED_OK));
        assert_sound();
        refusals += status == ANNFEED_ERROR_REFUSED;
    }
    assert_true(refusals > 0 || STRIDE > 1);
    served_store_close(served);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shuffle_test(survives_a_kill_or_a_full_disk_at_each_step),
        shuffle_test(survives_a_store_that_stops_answering),
        shuffle_test(a_writer_on_another_machine_never_mixes_with_this_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
