/* Stops a shuffle at the calls that change the disk, and checks the order of its syncs. It takes
 * each call with ANNFEED_EVERY_FAULT=1, as in `make faults`, and else a sample and those around the
 * commit. */
#include "base/arithmetic.h"
#include "base/dictionary.h"
#include "base/names.h"
#include "base/system.h"
#include "interposer/disk_faults.h"
#include "support/shuffle_runs.h"

enum {
    SAMPLE_STRIDE = STRIDE > 1 ? STRIDE : 11,
    AROUND_COMMIT = STRIDE > 1 ? 0 : 12
};

#define PLAIN_ROOT                                                                                 \
    "{\"zarr_format\":3,\"node_type\":\"group\",\"attributes\":{\"encoding-type\":"                \
    "\"annbatch-preshuffled\",\"encoding-version\":\"0.1.0\"}}"

/* Onto a collection as annbatch leaves it, and with the temporary files elsewhere. */
static shuffle_run plan_foreign_append(void)
{
    shuffle_run run = plan_append();
    scratch_write(OUTPUT "/zarr.json", PLAIN_ROOT, strlen(PLAIN_ROOT));
    run.options.tmp_dir = "place/tmp";
    run.options.memory *= 16; /* fewer steps in the spill, which the other sweeps cover */
    return run;
}

/* Only the finished run's record names b. */
static bool is_committed(void)
{
    FILE *root = fopen(OUTPUT "/zarr.json", "r");
    char start[4096] = "";
    if (root) {
        assert_true(fread(start, 1, sizeof start - 1, root) > 0);
        assert_int_equal(fclose(root), 0);
    }
    return strstr(start, "b.zarr") != NULL;
}

/* False if the run has fewer steps. */
static bool fail_step(shuffle_run *run, long step)
{
    annfeed_error error;
    disk_faults = (disk_fault_plan){.step = step};
    annfeed_status status = run_shuffle(run, &error);
    bool was_reached = disk_faults.steps_taken >= step;
    disk_faults = (disk_fault_plan){0};
    if (status != ANNFEED_OK && (status != ANNFEED_ERROR_IO || !strstr(error.message, "free some")))
        fail_msg("step %ld: %s", step, error.message);
    assert_int_equal(is_committed(), status == ANNFEED_OK);
    return was_reached;
}

typedef struct {
    shuffle_run run;
    uint64_t old; /* digests of the collection */
    uint64_t new;
    uint64_t finished;   /* of all files after an uninterrupted run */
    af_dictionary tried; /* of all files after a stop */
    long before_commit;
    long after_commit;
    bool has_committed; /* at the latest stop */
} sweep;

static void check_recovery(sweep *test, long step)
{
    annfeed_error error;
    uint64_t files = digest("place");
    af_bytes key = {(const uint8_t *)&files, sizeof files};
    if (af_dictionary_find(&test->tried, key) >= 0)
        return;
    assert_succeeds(af_dictionary_add(&test->tried, key, NULL, &error));
    uint64_t found = digest_collection();
    if (found != test->old && found != test->new)
        fail_msg("step %ld left neither the old collection nor the new one", step);
    annfeed_status again = run_shuffle(&test->run, &error);
    if (again != (found == test->old ? ANNFEED_OK : ANNFEED_ERROR_REFUSED))
        fail_msg("after step %ld: %s", step, again ? error.message : "rows were added twice");
    if (digest("place") != test->finished)
        fail_msg("after step %ld, the files differ from an uninterrupted run's", step);
    ++*(found == test->old ? &test->before_commit : &test->after_commit);
}

/* False if the run has fewer steps. */
static bool stop_and_recover(sweep *test, bool kills, long step)
{
    link_tree("start", "place");
    bool stopped = kills ? kill_shuffle(&test->run, step, NULL) : fail_step(&test->run, step);
    test->has_committed = is_committed();
    check_recovery(test, step);
    return stopped;
}

static void stop_at_each_step(shuffle_run run)
{
    annfeed_error error;
    link_tree("place", "start");
    sweep test = {run, .old = digest_collection(), .tried.keys.dtype = ANNFEED_UINT64};
    assert_succeeds(run_shuffle(&run, &error));
    assert_int_equal(run.summary.datasets, 2);
    assert_false(exists(OUTPUT "/.annfeed"));
    test.new = digest_collection();
    test.finished = digest("place");
    long stride = af_environment_count("ANNFEED_EVERY_FAULT", 0) ? 1 : SAMPLE_STRIDE;
    for (int kills = 0; kills <= 1; kills++) {
        long commit = 0;
        long gap = kills ? stride * KILL_STRIDE : stride;
        for (long step = 1; stop_and_recover(&test, kills, step); step += gap)
            commit = test.has_committed ? commit : step;
        for (long step = af_max(commit - AROUND_COMMIT, 1); step < commit + AROUND_COMMIT; step++)
            stop_and_recover(&test, kills, step);
    }
    print_message("%ld states before the commit, %ld after it\n", test.before_commit,
                  test.after_commit);
    assert_true(test.before_commit > 100 / stride && test.after_commit > 3 / stride);
    af_dictionary_free(&test.tried);
}

static void creation_survives_a_kill_or_a_full_disk_at_each_step(void **state)
{
    (void)state;
    stop_at_each_step(plan_creation());
}

static void append_survives_a_kill_or_a_full_disk_at_each_step(void **state)
{
    (void)state;
    stop_at_each_step(plan_append());
}

static void append_without_our_record_survives_the_same(void **state)
{
    (void)state;
    stop_at_each_step(plan_foreign_append());
}

/* What a power cut could still undo: files by their contents, and names by their folder's. */
typedef struct {
    af_names contents;
    af_names entries;
    int root_replacements;
} unsynced;

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static void settle(af_names *paths, const char *synced, bool by_folder)
{
    for (size_t i = paths->count; i-- > 0;) {
        char *path = paths->items[i];
        size_t size = by_folder ? (size_t)(strrchr(path, '/') - path) : strlen(path);
        if (size == strlen(synced) && memcmp(path, synced, size) == 0) {
            free(path);
            paths->items[i] = paths->items[--paths->count];
        }
    }
}

static void assert_settled(const unsynced *disk, const char *part, const char *before)
{
    const af_names *lists[] = {&disk->contents, &disk->entries};
    for (size_t list = 0; list < AF_COUNT(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            if (strstr(lists[list]->items[i], part))
                fail_msg("%s was not synced before %s changed", lists[list]->items[i], before);
        }
    }
}

static void replay(unsynced *disk, const char *verb, const char *path, const char *source)
{
    annfeed_error error;
    if (strcmp(verb, "sync") == 0) {
        settle(&disk->contents, path, false);
        settle(&disk->entries, path, true);
        return;
    }
    bool is_root = ends_with(path, OUTPUT "/zarr.json");
    if (is_root || ends_with(path, "/journal.json")) {
        assert_true(!is_root || strcmp(verb, "rename") == 0);
        assert_true(af_names_find(&disk->contents, source) < 0);
        assert_settled(disk, "/dataset_", path);
        disk->root_replacements += is_root;
    } else if (strstr(path, "/dataset_")) {
        assert_settled(disk, OUTPUT "/zarr.json", path);
        assert_settled(disk, "/journal.json", path);
    }
    if (strcmp(verb, "write") == 0) {
        assert_succeeds(af_names_include(&disk->contents, path, &error));
    } else if (strchr(path, '/')) {
        /* A folder that is removed takes with it what was pending inside. */
        if (strcmp(verb, "remove") == 0)
            settle(&disk->entries, path, true);
        assert_succeeds(af_names_include(&disk->entries, path, &error));
    }
}

static void check_syncs(shuffle_run run, int root_replacements)
{
    annfeed_error error;
    char *log;
    size_t size;
    disk_faults.log = open_memstream(&log, &size);
    assert_succeeds(run_shuffle(&run, &error));
    assert_int_equal(fclose(disk_faults.log), 0);
    disk_faults.log = NULL;
    assert_non_null(strstr(log, "/rows-1"));
    assert_non_null(strstr(log, "/place\t")); /* the sync of the output's own name */
    unsynced disk = {0};
    for (char *rest = log; *rest;) {
        const char *verb = strsep(&rest, "\t");
        const char *path = strsep(&rest, "\t");
        replay(&disk, verb, path, strsep(&rest, "\n"));
    }
    assert_int_equal(disk.root_replacements, root_replacements);
    assert_settled(&disk, OUTPUT "/zarr.json", "nothing more");
    af_names_free(&disk.contents);
    af_names_free(&disk.entries);
    free(log);
}

static void creation_syncs_all_data_before_it_commits(void **state)
{
    (void)state;
    check_syncs(plan_creation(), 1);
}

static void append_syncs_each_phase_before_the_next(void **state)
{
    (void)state;
    check_syncs(plan_append(), 3);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        shuffle_test(creation_syncs_all_data_before_it_commits),
        shuffle_test(append_syncs_each_phase_before_the_next),
        shuffle_test(creation_survives_a_kill_or_a_full_disk_at_each_step),
        shuffle_test(append_survives_a_kill_or_a_full_disk_at_each_step),
        shuffle_test(append_without_our_record_survives_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
