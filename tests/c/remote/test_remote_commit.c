/* Shuffles into a store. Its objects lie at OUTPUT, where local readers and writers see them too.
 */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "collection/commit/output_lock.h"
#include "collection/commit/root.h"
#include "support/served_store.h"
#include "support/shuffle_runs.h"

#define remote_test(test) cmocka_unit_test_setup_teardown(test, enter, leave)
#define TMP "tmp"

/* Only the requests for datasets run side by side, so the search for races samples the others. */
#ifdef __SANITIZE_THREAD__
#define REQUEST_STRIDE 4
#else
#define REQUEST_STRIDE 1
#endif

static served_store *served;

static int enter(void **state)
{
    int failure = shuffle_enter(state);
    if (!failure)
        served = served_store_open(OUTPUT, true);
    return failure;
}

static int leave(void **state)
{
    served_store_close(served);
    return scratch_leave(state);
}

static annfeed_status run_remotely(shuffle_run *run, store_plan plan, annfeed_error *error)
{
    served_store_plan(served, plan);
    run->options.store = served_store_handle(served);
    run->options.tmp_dir = TMP;
    return run_shuffle(run, error);
}

/* Of the datasets that a reader sees, whatever their numbers; 0 without a collection. */
static uint64_t digest_datasets(void)
{
    if (!exists(OUTPUT "/zarr.json"))
        return 0;
    annfeed_error error;
    annfeed_file *file;
    uint64_t hash = 0;
    assert_succeeds(annfeed_file_open(OUTPUT, &file, &error));
    for (size_t i = 0; i < annfeed_file_dataset_count(file); i++) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, OUTPUT "/%s", annfeed_file_dataset_name(file, i));
        hash = af_random(hash, digest(path));
    }
    annfeed_file_free(file);
    return hash;
}

/* The root lists all datasets that the store holds, and no temporary file is left. */
static void assert_tidy(bool may_hold_claims)
{
    annfeed_error error;
    af_root root = {0};
    assert_succeeds(af_root_read(OUTPUT, &root, &error));
    assert_true(root.is_consolidated);
    assert_int_equal(root.entries.count,
                     root.members.count + 1 + (may_hold_claims && exists(OUTPUT "/.annfeed")));
    af_root_free(&root);
    assert_int_equal(rmdir(TMP), 0);
}

typedef struct {
    shuffle_run run;
    uint64_t before;
    uint64_t after;
} rehearsal;

/* Runs it locally for reference. The store as it was is kept in "before", and put back. */
static rehearsal rehearse(bool appends)
{
    annfeed_error error;
    scratch_remove(OUTPUT);
    rehearsal known = {.run = appends ? plan_append() : plan_creation()};
    known.run.options.memory = 0;
    assert_succeeds(af_disk_make_folder(OUTPUT, "", &error));
    known.before = digest_datasets();
    link_tree(OUTPUT, "before");
    shuffle_run local = known.run;
    local.options.append = true;
    assert_succeeds(run_shuffle(&local, &error));
    known.after = digest_datasets();
    link_tree("before", OUTPUT);
    return known;
}

static void datasets_equal_those_of_a_local_run(void **state)
{
    (void)state;
    annfeed_error error;
    for (int i = 0; i < 4; i++) {
        rehearsal known = rehearse(i % 2);
        store_plan plan = {.fault = i < 2 ? SERVE_WELL : REPEAT_PUTS, .key = "zarr.json"};
        assert_succeeds(run_remotely(&known.run, plan, &error));
        assert_int_equal(digest_datasets(), known.after);
        assert_tidy(false);
    }
}

/* Calls `check` for each request about such keys, or for `samples` of them if that is not 0. */
static void at_requests(const rehearsal *known, store_plan plan, long samples,
                        void (*check)(rehearsal known, store_plan plan))
{
    annfeed_error error;
    shuffle_run run = known->run;
    link_tree("before", OUTPUT);
    assert_succeeds(run_remotely(&run, (store_plan){.key = plan.key}, &error));
    long total = served_store_tally(served).requests;
    assert_true(total > samples);
    long stride = samples ? total / samples + 1 : REQUEST_STRIDE;
    for (plan.step = total; plan.step > 0; plan.step -= stride) {
        link_tree("before", OUTPUT);
        check(*known, plan);
    }
}

static void check_failure(rehearsal known, store_plan plan)
{
    annfeed_error error;
    annfeed_status status = run_remotely(&known.run, plan, &error);
    served_store_plan(served, (store_plan){0});
    bool is_new = digest_datasets() == known.after;
    assert_true(is_new || (status != ANNFEED_OK && digest_datasets() == known.before));
    if (status != ANNFEED_OK)
        assert_non_null(strstr(error.message, "the server is down"));
    assert_int_equal(run_remotely(&known.run, (store_plan){0}, &error),
                     is_new ? ANNFEED_ERROR_REFUSED : ANNFEED_OK);
    assert_int_equal(digest_datasets(), known.after);
    assert_tidy(false);
}

/* Datasets move side by side, so which of their requests fails is chance, and a few stand for all.
 */
static void check_failure_at_each_request(bool appends, store_fault fault)
{
    rehearsal known = rehearse(appends);
    at_requests(&known, (store_plan){fault, .key = "zarr.json"}, 0, check_failure);
    at_requests(&known, (store_plan){fault, .key = AF_WORK_FOLDER "/"}, 0, check_failure);
    at_requests(&known, (store_plan){fault, .key = "dataset_"}, 3, check_failure);
}

static void a_creation_survives_a_failure_of_any_request(void **state)
{
    (void)state;
    check_failure_at_each_request(false, FAIL_ONCE);
}

static void an_append_survives_death_at_any_request(void **state)
{
    (void)state;
    check_failure_at_each_request(true, DIE_AFTER);
}

static void stop_in_second_dataset(shuffle_run *run)
{
    annfeed_error error;
    assert_fails_with(run_remotely(run, (store_plan){DIE_AFTER, 2, .key = "dataset_1/"}, &error),
                      ANNFEED_ERROR_IO, "test://atlas: cannot write dataset_1/");
    served_store_plan(served, (store_plan){0});
}

static void a_finished_dataset_is_uploaded_again_only_if_it_lost_something(void **state)
{
    (void)state;
    annfeed_error error;
    for (int loses = 0; loses <= 1; loses++) {
        rehearsal known = rehearse(false);
        stop_in_second_dataset(&known.run);
        if (loses)
            scratch_remove(OUTPUT "/dataset_0/X/data/c");
        assert_succeeds(run_remotely(&known.run, (store_plan){.key = "dataset_0"}, &error));
        assert_true(known.run.summary.resumed);
        assert_int_equal(served_store_tally(served).puts > 0, loses);
        assert_int_equal(digest_datasets(), known.after);
    }
}

static void work_is_not_taken_up_with_other_settings_or_in_another_store(void **state)
{
    (void)state;
    annfeed_error error;
    for (int is_another = 0; is_another <= 1; is_another++) {
        rehearsal known = rehearse(false);
        shuffle_run first = known.run;
        first.options.seed += !is_another;
        stop_in_second_dataset(&first);
        if (is_another)
            link_tree("before", OUTPUT);
        assert_succeeds(run_remotely(&known.run, (store_plan){0}, &error));
        assert_false(known.run.summary.resumed);
        assert_int_equal(digest_datasets(), known.after);
        assert_tidy(false);
    }
}

typedef struct {
    shuffle_run run;
    annfeed_status status;
} rival;

static void run_rival(void *context)
{
    rival *other = context;
    other->status = run_shuffle(&other->run, NULL);
}

static rival make_rival(shuffle_run run, const served_store *store)
{
    run.options.store = served_store_handle(store);
    run.options.tmp_dir = "elsewhere";
    return (rival){.run = run};
}

static void check_race(rehearsal known, store_plan plan)
{
    annfeed_error error;
    served_store *second = served_store_open(OUTPUT, true);
    rival other = make_rival(known.run, second);
    known.run.options.seed++;
    plan.meanwhile = run_rival;
    plan.context = &other;
    bool has_won = run_remotely(&known.run, plan, &error) == ANNFEED_OK;
    served_store_close(second);
    assert_int_equal(other.status, has_won ? ANNFEED_ERROR_REFUSED : ANNFEED_OK);
    assert_int_equal(digest_datasets() == known.after, !has_won);
    /* One that fails to read a deleted dataset learns the rest in its next run. */
    if (!has_won && error.status != ANNFEED_ERROR_REFUSED)
        assert_int_equal(run_remotely(&known.run, (store_plan){0}, &error), ANNFEED_ERROR_REFUSED);
    assert_tidy(false);
}

static void of_two_writers_the_later_gives_way(void **state)
{
    (void)state;
    rehearsal known = rehearse(false);
    at_requests(&known, (store_plan){.key = "zarr.json"}, 0, check_race);
    known = rehearse(true);
    at_requests(&known, (store_plan){.key = AF_WORK_FOLDER "/"}, 0, check_race);
}

static void numbers_that_were_just_claimed_are_passed_over(void **state)
{
    (void)state;
    annfeed_error error;
    shuffle_run run = plan_creation();
    served_store *second = served_store_open(OUTPUT, true);
    served_store_plan(second, (store_plan){DIE_AFTER, 1, .key = "dataset_0/"});
    rival other = make_rival(run, second);
    store_plan plan = {.step = 1, .key = AF_WORK_FOLDER "/", run_rival, &other};
    assert_succeeds(run_remotely(&run, plan, &error));
    served_store_close(second);
    assert_int_equal(other.status, ANNFEED_ERROR_IO);
    assert_true(exists(OUTPUT "/dataset_2"));
    assert_tidy(false);
}

static void a_beaten_writer_keeps_its_numbers_but_not_its_datasets(void **state)
{
    (void)state;
    annfeed_error error;
    shuffle_run run = plan_creation();
    run.count = 1;
    stop_in_second_dataset(&run);
    shuffle_run later = run;
    later.options.tmp_dir = "elsewhere";
    served_store_plan(served, (store_plan){DIE_AFTER, 2, .key = "dataset_3/"});
    assert_fails_with(run_shuffle(&later, &error), ANNFEED_ERROR_IO, "cannot write dataset_3/");
    assert_succeeds(run_remotely(&run, (store_plan){0}, &error));
    assert_true(exists(OUTPUT "/dataset_0") && exists(OUTPUT "/.annfeed/dataset_2.claim"));
    assert_tidy(true);
    run.inputs[0] = run.inputs[1];
    run.options.append = true;
    assert_succeeds(run_remotely(&run, (store_plan){0}, &error));
    assert_true(exists(OUTPUT "/dataset_4"));
    assert_tidy(false);
}

static bool go_on_until_stalled(void *context, const annfeed_progress *progress)
{
    double *fraction = context;
    assert_true(progress->fraction >= *fraction);
    *fraction = progress->fraction;
    return served_store_tally(served).requests == 0;
}

static void an_upload_that_hangs_can_be_cancelled(void **state)
{
    (void)state;
    annfeed_error error;
    double fraction = 0;
    shuffle_run run = plan_creation();
    run.options.observer = (annfeed_observer){go_on_until_stalled, .context = &fraction};
    assert_fails_with(run_remotely(&run, (store_plan){STALL, .key = "dataset_0/"}, &error),
                      ANNFEED_ERROR_CANCELLED, "interrupted");
}

static void a_place_that_holds_something_else_is_left_alone(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{OUTPUT "/notes.txt", "neither empty nor a collection"},
                                           {OUTPUT "/.zgroup", "Zarr v2"},
                                           {OUTPUT "/dataset_0/zarr.json", "never finished"},
                                           {OUTPUT "/zarr.json", "not a Zarr v3 group"}};
    annfeed_error error;
    shuffle_run run = plan_creation();
    run.options.append = true;
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        scratch_remove(OUTPUT);
        scratch_write(cases[i][0], "{}", 2);
        uint64_t before = digest(OUTPUT);
        assert_fails_with(run_remotely(&run, (store_plan){0}, &error), ANNFEED_ERROR_REFUSED,
                          cases[i][1]);
        assert_int_equal(digest(OUTPUT), before);
        assert_int_equal(rmdir(TMP), 0);
    }
    served_store *unlisted = served_store_open(OUTPUT, false);
    run.options.store = served_store_handle(unlisted);
    assert_fails_with(run_shuffle(&run, &error), ANNFEED_ERROR_REFUSED, "cannot be listed");
    served_store_close(unlisted);
}

static void an_empty_group_becomes_a_collection_that_keeps_other_members(void **state)
{
    (void)state;
    static const char group[] = "{\"zarr_format\":3,\"node_type\":\"group\"}";
    annfeed_error error;
    scratch_write(OUTPUT "/zarr.json", group, strlen(group));
    shuffle_run run = plan_creation();
    run.count = 1;
    assert_fails_with(run_remotely(&run, (store_plan){0}, &error), ANNFEED_ERROR_REFUSED,
                      "exists already");
    run.options.append = true;
    assert_succeeds(run_remotely(&run, (store_plan){0}, &error));
    af_root root = {0};
    assert_succeeds(af_root_read(OUTPUT, &root, &error));
    assert_succeeds(af_disk_make_folder(OUTPUT, AF_WORK_FOLDER, &error));
    assert_succeeds(af_root_write(OUTPUT, &root, NULL, &error));
    af_root_free(&root);
    scratch_write(OUTPUT "/notes/zarr.json", group, strlen(group));
    run.inputs[0] = run.inputs[1];
    assert_succeeds(run_remotely(&run, (store_plan){0}, &error));
    assert_true(exists(OUTPUT "/notes/zarr.json"));
    assert_tidy(false);
}

static void a_local_folder_that_others_could_fill_is_refused(void **state)
{
    (void)state;
    annfeed_error error;
    char *folder;
    shuffle_run run = plan_creation();
    assert_succeeds(af_output_lock_make_stand_in("test://atlas", TMP, &folder, &error));
    assert_int_equal(chmod(folder, 0777), 0);
    assert_fails_with(run_remotely(&run, (store_plan){0}, &error), ANNFEED_ERROR_REFUSED,
                      "give another tmp_dir");
    assert_int_equal(rmdir(folder), 0);
    assert_int_equal(symlink("../a.zarr", folder), 0);
    assert_fails_with(run_remotely(&run, (store_plan){0}, &error), ANNFEED_ERROR_REFUSED,
                      "give another tmp_dir");
    free(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        remote_test(datasets_equal_those_of_a_local_run),
        remote_test(a_creation_survives_a_failure_of_any_request),
        remote_test(an_append_survives_death_at_any_request),
        remote_test(a_finished_dataset_is_uploaded_again_only_if_it_lost_something),
        remote_test(work_is_not_taken_up_with_other_settings_or_in_another_store),
        remote_test(of_two_writers_the_later_gives_way),
        remote_test(numbers_that_were_just_claimed_are_passed_over),
        remote_test(a_beaten_writer_keeps_its_numbers_but_not_its_datasets),
        remote_test(an_upload_that_hangs_can_be_cancelled),
        remote_test(a_place_that_holds_something_else_is_left_alone),
        remote_test(an_empty_group_becomes_a_collection_that_keeps_other_members),
        remote_test(a_local_folder_that_others_could_fill_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
