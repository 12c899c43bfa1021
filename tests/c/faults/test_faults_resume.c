/* What a shuffle does with an interrupted run's work, and which outputs it refuses. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "interposer/disk_faults.h"
#include "support/shuffle_runs.h"

#define WORK OUTPUT "/.annfeed"
#define GROUP(attributes)                                                                          \
    "{\"zarr_format\":3,\"node_type\":\"group\",\"attributes\":{" attributes "}}"
#define COLLECTION "\"encoding-type\":\"annbatch-preshuffled\",\"encoding-version\":\"0.1.0\""

static void write_text(const char *path, const char *text)
{
    scratch_write(path, text, strlen(text));
}

/* The digest of "place" after the run, which is then undone. */
static uint64_t uninterrupted(shuffle_run run)
{
    annfeed_error error;
    link_tree("place", "start");
    assert_succeeds(run_shuffle(&run, &error));
    uint64_t result = digest("place");
    link_tree("start", "place");
    return result;
}

static void assert_ends_as(shuffle_run *run, uint64_t expected, bool resumed)
{
    annfeed_error error;
    assert_succeeds(run_shuffle(run, &error));
    assert_int_equal(run->summary.resumed, resumed);
    assert_int_equal(digest("place"), expected);
}

static void keep_notice(void *context, const char *message, bool is_warning)
{
    if (is_warning)
        (void)snprintf(context, 512, "%s", message);
}

static void resuming_takes_the_saved_seed_and_skips_finished_work(void **state)
{
    (void)state;
    shuffle_run run = plan_creation();
    uint64_t expected = uninterrupted(run);
    assert_true(kill_shuffle(&run, 5, "dataset_1"));
    char *log;
    size_t size;
    disk_faults.log = open_memstream(&log, &size);
    run.options.has_seed = false;
    run.options.seed = 0;
    assert_ends_as(&run, expected, true);
    assert_int_equal(fclose(disk_faults.log), 0);
    disk_faults.log = NULL;
    int writes = 0;
    for (char *rest = log; *rest;) {
        const char *line = strsep(&rest, "\n");
        if (strncmp(line, "write", strlen("write")) != 0)
            continue;
        assert_null(strstr(line, "/scratch/"));
        assert_null(strstr(line, "/dataset_0/"));
        writes++;
    }
    assert_true(writes > 0);
    free(log);
}

static void rows_that_fit_the_budget_are_not_spilled_and_are_read_again(void **state)
{
    (void)state;
    shuffle_run run = plan_creation();
    uint64_t expected = uninterrupted(run);
    run.options.memory = 4 * AF_MIB;
    assert_false(kill_shuffle(&run, 1, "/rows-"));
    assert_int_equal(digest("place"), expected);
    scratch_remove(OUTPUT);
    assert_true(kill_shuffle(&run, 5, "dataset_1"));
    assert_ends_as(&run, expected, true);
}

static void a_committed_run_leaves_no_seed_behind(void **state)
{
    (void)state;
    annfeed_error error;
    shuffle_run run = plan_creation();
    run.count = 1;
    assert_true(kill_shuffle(&run, 1, "/lock") && exists(WORK));
    for (long step = 1; !exists(OUTPUT "/zarr.json"); step++) {
        scratch_remove(OUTPUT);
        assert_true(kill_shuffle(&run, step, "/journal.json"));
    }
    assert_true(exists(WORK "/journal.json"));
    run.inputs[0] = run.inputs[1];
    run.options.append = true;
    run.options.has_seed = false;
    assert_succeeds(run_shuffle(&run, &error));
    assert_false(run.summary.resumed);
    assert_int_not_equal(run.summary.seed, 7);
    assert_false(exists(WORK));
}

static void flip_byte(const char *path, off_t offset)
{
    int descriptor = open(path, O_RDWR);
    uint8_t byte;
    assert_int_equal(pread(descriptor, &byte, 1, offset), 1);
    byte ^= 1;
    assert_int_equal(pwrite(descriptor, &byte, 1, offset), 1);
    assert_int_equal(close(descriptor), 0);
}

static void a_changed_input_starts_the_work_afresh(void **state)
{
    (void)state;
    annfeed_error error;
    char notice[512] = "";
    shuffle_run run = plan_append();
    link_tree("place", "base");
    assert_true(kill_shuffle(&run, 5, "dataset_3"));
    flip_byte("b.zarr/X/data/0", 6);
    run.options.observer = (annfeed_observer){.notice = keep_notice, .context = notice};
    assert_succeeds(run_shuffle(&run, &error));
    assert_non_null(strstr(notice, "starts afresh"));
    uint64_t restarted = digest("place");
    link_tree("base", "place");
    assert_ends_as(&run, restarted, false);
}

static void another_encoding_starts_the_work_afresh(void **state)
{
    (void)state;
    shuffle_run portable = plan_creation();
    shuffle_run packed = portable;
    packed.options.encoding = ANNFEED_ENCODING_PACKED;
    uint64_t expected = uninterrupted(packed);
    assert_true(kill_shuffle(&portable, 5, "dataset_1"));
    assert_ends_as(&packed, expected, false);
    scratch_remove(OUTPUT);
    assert_true(kill_shuffle(&packed, 5, "dataset_1"));
    assert_ends_as(&packed, expected, true);
}

static void a_kill_while_old_work_is_discarded_leaves_none_to_trust(void **state)
{
    (void)state;
    annfeed_error error;
    shuffle_run run = plan_creation();
    shuffle_run other = run;
    other.options.seed++;
    uint64_t expected = uninterrupted(run);
    for (long step = 1; step < 200; step += 9L * KILL_STRIDE) {
        assert_true(kill_shuffle(&run, 5, "dataset_1"));
        assert_true(kill_shuffle(&other, step, NULL));
        assert_succeeds(run_shuffle(&run, &error));
        assert_int_equal(digest("place"), expected);
        scratch_remove(OUTPUT);
    }
}

static void a_finished_dataset_that_lost_a_file_is_written_again(void **state)
{
    (void)state;
    shuffle_run run = plan_creation();
    uint64_t expected = uninterrupted(run);
    assert_true(kill_shuffle(&run, 5, "dataset_1"));
    scratch_remove(OUTPUT "/dataset_0/X/data/c/0");
    assert_ends_as(&run, expected, true);
}

static void a_damaged_spill_is_reported_and_then_written_again(void **state)
{
    (void)state;
    annfeed_error error;
    shuffle_run run = plan_creation();
    uint64_t expected = uninterrupted(run);
    assert_true(kill_shuffle(&run, 1, "dataset_0"));
    flip_byte(WORK "/scratch/rows-0", 100);
    assert_fails_with(run_shuffle(&run, &error), ANNFEED_ERROR_IO, "temporary file is damaged");
    assert_int_equal(digest_collection(), 0);
    assert_ends_as(&run, expected, true);
}

static void temporary_files_are_removed_from_a_tmp_dir_that_is_no_longer_named(void **state)
{
    (void)state;
    shuffle_run run = plan_creation();
    uint64_t expected = uninterrupted(run);
    run.options.tmp_dir = "first";
    assert_true(kill_shuffle(&run, 5, "dataset_1"));
    assert_int_not_equal(rmdir("first"), 0);
    run.options.tmp_dir = "second";
    assert_ends_as(&run, expected, true);
    assert_int_equal(rmdir("first"), 0);
    assert_int_equal(rmdir("second"), 0);
}

static void temporary_files_of_a_deleted_output_are_not_taken_up(void **state)
{
    (void)state;
    shuffle_run run = plan_creation();
    run.options.tmp_dir = "tmp";
    shuffle_run other = run;
    other.options.seed++;
    uint64_t expected = uninterrupted(run);
    assert_true(kill_shuffle(&other, 1, "dataset_0"));
    scratch_remove(OUTPUT);
    assert_ends_as(&run, expected, false);
}

static bool count_down(void *context, const annfeed_progress *progress)
{
    (void)progress;
    return --*(int *)context > 0;
}

static void cancelling_at_any_phase_leaves_the_old_collection(void **state)
{
    (void)state;
    annfeed_error error;
    shuffle_run run = plan_append();
    uint64_t old = digest_collection();
    uint64_t expected = uninterrupted(run);
    int reports = 1;
    for (;; reports++) {
        int left = reports;
        shuffle_run watched = run;
        watched.options.observer = (annfeed_observer){.progress = count_down, .context = &left};
        annfeed_status status = run_shuffle(&watched, &error);
        if (status == ANNFEED_OK)
            break;
        assert_int_equal(status, ANNFEED_ERROR_CANCELLED);
        assert_int_equal(digest_collection(), old);
        assert_succeeds(run_shuffle(&run, &error));
        assert_int_equal(digest("place"), expected);
        link_tree("start", "place");
    }
    assert_true(reports > 4);
}

static bool write_too(void *context, const annfeed_progress *progress)
{
    (void)progress;
    annfeed_error error;
    shuffle_run second = plan_creation();
    second.options.append = true;
    assert_fails_with(run_shuffle(&second, &error), ANNFEED_ERROR_REFUSED, "another shuffle");
    ++*(int *)context;
    return true;
}

static void a_second_writer_is_refused_and_does_no_harm(void **state)
{
    (void)state;
    int attempts = 0;
    shuffle_run run = plan_creation();
    uint64_t expected = uninterrupted(run);
    run.options.observer = (annfeed_observer){.progress = write_too, .context = &attempts};
    assert_ends_as(&run, expected, false);
    assert_true(attempts > 3);
}

static void so_it_is_on_a_file_system_without_locks(void **state)
{
    (void)state;
    shuffle_run run = plan_creation();
    uint64_t expected = uninterrupted(run);
    disk_faults.lacks_locks = true;
    assert_true(kill_shuffle(&run, 1, "/journal") && exists(WORK));
    int attempts = 0;
    run.options.observer = (annfeed_observer){.progress = write_too, .context = &attempts};
    assert_ends_as(&run, expected, false);
    assert_true(attempts > 3);
}

static void assert_untouched(shuffle_run run, annfeed_status status, const char *words)
{
    annfeed_error error;
    uint64_t before = digest("place");
    assert_fails_with(run_shuffle(&run, &error), status, words);
    assert_int_equal(digest("place"), before);
}

static void too_little_space_is_found_before_anything_is_written(void **state)
{
    (void)state;
    disk_faults.free_bytes = 1500;
    assert_untouched(plan_creation(), ANNFEED_ERROR_IO, "and 1.5 kB is free");
    disk_faults.free_bytes = 0;
    shuffle_run run = plan_append();
    disk_faults.free_bytes = 1500;
    assert_untouched(run, ANNFEED_ERROR_IO, "tmp_dir");
}

static void a_resumed_run_needs_space_only_for_what_is_left(void **state)
{
    (void)state;
    annfeed_error error;
    shuffle_run run = plan_creation();
    disk_faults.free_bytes = 1;
    assert_fails_with(run_shuffle(&run, &error), ANNFEED_ERROR_IO, " kB is needed");
    double needed = strtod(strstr(error.message, "about ") + strlen("about "), NULL) * 1000;
    disk_faults.free_bytes = (uint64_t)needed - 5000;
    assert_untouched(run, ANNFEED_ERROR_IO, "too little space");
    assert_true(kill_shuffle(&run, 5, "dataset_1"));
    assert_succeeds(run_shuffle(&run, &error));
}

static void a_bad_input_leaves_the_output_as_it_was(void **state)
{
    (void)state;
    shuffle_run run = plan_creation();
    run.inputs[1].path = "missing.h5ad";
    assert_untouched(run, ANNFEED_ERROR_NOT_FOUND, "missing.h5ad");
    run = plan_append();
    run.inputs[0].path = "missing.h5ad";
    assert_untouched(run, ANNFEED_ERROR_NOT_FOUND, "missing.h5ad");
}

static void outputs_that_are_no_collection_are_refused_untouched(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {OUTPUT, "text", "not a folder"},
        {OUTPUT "/thesis.tex", "text", "neither empty nor a collection"},
        {OUTPUT "/zarr.json", GROUP("\"encoding-type\":\"anndata\""), "it is AnnData"},
        {OUTPUT "/zarr.json", "{\"zarr_format\":3,\"node_type\":\"array\"}", "not a Zarr v3 group"},
        {OUTPUT "/dataset_0/zarr.json", GROUP(""), "never finished"},
        {OUTPUT "/.zgroup", "{\"zarr_format\":2}", "Zarr v2"},
        {OUTPUT "/dataset_0.h5ad", "text", "h5ad files"},
        {OUTPUT "/zarr.json", GROUP(COLLECTION ",\"annfeed\":{\"format_version\":3}"), "upgrade"},
    };
    shuffle_run run = plan_creation();
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        write_text(cases[i][0], cases[i][1]);
        run.options.append = false;
        assert_untouched(run, ANNFEED_ERROR_REFUSED, "exists already");
        run.options.append = true;
        assert_untouched(run, ANNFEED_ERROR_REFUSED, cases[i][2]);
        scratch_remove(OUTPUT);
    }
}

static void only_append_takes_an_empty_folder_or_an_interrupted_append(void **state)
{
    (void)state;
    annfeed_error error;
    shuffle_run run = plan_creation();
    assert_int_equal(mkdir(OUTPUT, 0700), 0);
    assert_untouched(run, ANNFEED_ERROR_REFUSED, "exists already");
    run.options.append = true;
    assert_succeeds(run_shuffle(&run, &error));
    scratch_remove(OUTPUT);
    run = plan_append();
    assert_true(kill_shuffle(&run, 5, "dataset_3"));
    run.options.append = false;
    assert_untouched(run, ANNFEED_ERROR_REFUSED, "exists already");
}

static void a_damaged_journal_is_refused_untouched(void **state)
{
    (void)state;
    shuffle_run run = plan_append();
    assert_true(kill_shuffle(&run, 5, "dataset_3"));
    write_text(WORK "/journal.json", "{\"format_version\":1,\"first\":2,\"sizes\":[");
    assert_untouched(run, ANNFEED_ERROR_REFUSED, "journal.json is damaged");
    write_text(WORK "/journal.json",
               "{\"format_version\":1,\"first\":0,\"sizes\":[1],\"old\":[\"../../a.zarr\"]}");
    assert_untouched(run, ANNFEED_ERROR_REFUSED, "journal.json is damaged");
}

static void unfinished_datasets_that_another_tool_exposed_are_not_taken_for_old_rows(void **state)
{
    (void)state;
    shuffle_run run = plan_append();
    assert_true(kill_shuffle(&run, 1, "dataset_3"));
    write_text(OUTPUT "/zarr.json", GROUP(COLLECTION));
    assert_untouched(run, ANNFEED_ERROR_REFUSED, "remove dataset_2 to dataset_3");
}

static void readers_report_a_lost_dataset_and_a_newer_format(void **state)
{
    (void)state;
    annfeed_error error;
    annfeed_file *file;
    shuffle_run run = plan_append();
    scratch_remove(OUTPUT "/dataset_1");
    assert_fails_with(annfeed_file_open(OUTPUT, &file, &error), ANNFEED_ERROR_CORRUPT,
                      "lost dataset_1");
    assert_untouched(run, ANNFEED_ERROR_CORRUPT, "lost dataset_1");
    write_text(OUTPUT "/zarr.json", GROUP(COLLECTION ",\"annfeed\":{\"format_version\":3}"));
    assert_fails_with(annfeed_file_open(OUTPUT, &file, &error), ANNFEED_ERROR_FORMAT, "upgrade");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shuffle_test(resuming_takes_the_saved_seed_and_skips_finished_work),
        shuffle_test(rows_that_fit_the_budget_are_not_spilled_and_are_read_again),
        shuffle_test(a_committed_run_leaves_no_seed_behind),
        shuffle_test(a_changed_input_starts_the_work_afresh),
        shuffle_test(another_encoding_starts_the_work_afresh),
        shuffle_test(a_kill_while_old_work_is_discarded_leaves_none_to_trust),
        shuffle_test(a_finished_dataset_that_lost_a_file_is_written_again),
        shuffle_test(a_damaged_spill_is_reported_and_then_written_again),
        shuffle_test(temporary_files_are_removed_from_a_tmp_dir_that_is_no_longer_named),
        shuffle_test(temporary_files_of_a_deleted_output_are_not_taken_up),
        shuffle_test(cancelling_at_any_phase_leaves_the_old_collection),
        shuffle_test(a_second_writer_is_refused_and_does_no_harm),
        shuffle_test(so_it_is_on_a_file_system_without_locks),
        shuffle_test(too_little_space_is_found_before_anything_is_written),
        shuffle_test(a_resumed_run_needs_space_only_for_what_is_left),
        shuffle_test(a_bad_input_leaves_the_output_as_it_was),
        shuffle_test(outputs_that_are_no_collection_are_refused_untouched),
        shuffle_test(only_append_takes_an_empty_folder_or_an_interrupted_append),
        shuffle_test(a_damaged_journal_is_refused_untouched),
        shuffle_test(unfinished_datasets_that_another_tool_exposed_are_not_taken_for_old_rows),
        shuffle_test(readers_report_a_lost_dataset_and_a_newer_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
