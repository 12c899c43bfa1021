/* A shuffle whose tasks are done by workers gives the bytes of a plain one, however they run. */
#include <pthread.h>
#include <unistd.h>

#include "base/random.h"
#include "interposer/disk_faults.h"
#include "store/disk.h"
#include "support/shuffle_runs.h"

enum {
    MAX_TASKS = 32,
    WORKERS = 2
};

static annfeed_error error;

typedef struct cluster {
    shuffle_run run;
    annfeed_status (*perform)(struct cluster *self, int64_t task, annfeed_error *failure);
    size_t stop_at; /* the number of reports after which it cancels; 0 for never */
    int repeats;    /* of each report */

    uint8_t ticket_bytes[4096];
    annfeed_ticket ticket;
    annfeed_shuffle_worker *workers[WORKERS];
    int64_t tasks[MAX_TASKS]; /* all that were handed out */
    size_t task_count;
    int64_t queue[MAX_TASKS];
    size_t queued;
    size_t reports;
} cluster;

static annfeed_status open_worker(const cluster *self, annfeed_shuffle_worker **worker)
{
    return annfeed_shuffle_worker_open(self->run.inputs, self->run.count, OUTPUT,
                                       &self->run.options, self->ticket, worker, &error);
}

/* The workers have another working folder, and another number of threads. */
static void hire(cluster *self, annfeed_ticket ticket)
{
    assert_in_range(ticket.size, 1, sizeof self->ticket_bytes);
    self->ticket =
        (annfeed_ticket){memcpy(self->ticket_bytes, ticket.bytes, ticket.size), ticket.size};
    assert_int_equal(chdir("place"), 0);
    for (int i = 0; i < WORKERS; i++) {
        self->run.options.threads = i + 1;
        assert_succeeds(open_worker(self, &self->workers[i]));
    }
    assert_int_equal(chdir(".."), 0);
}

static annfeed_status start(void *context, annfeed_ticket ticket, const int64_t *tasks,
                            size_t count, annfeed_error *failure)
{
    (void)failure;
    cluster *self = context;
    if (!self->workers[0])
        hire(self, ticket);
    for (size_t i = 0; i < count; i++) {
        self->tasks[self->task_count++] = tasks[i];
        for (int repeat = 0; repeat <= self->repeats; repeat++)
            self->queue[self->queued++] = tasks[i];
    }
    return ANNFEED_OK;
}

/* The last task first. */
static annfeed_status run_next(void *context, int64_t *task, annfeed_error *failure)
{
    cluster *self = context;
    if (self->stop_at > 0 && self->reports == self->stop_at)
        return af_fail(failure, ANNFEED_ERROR_CANCELLED, "stopped");
    assert_true(self->queued > 0);
    self->reports++;
    *task = self->queue[--self->queued];
    return self->perform(self, *task, failure);
}

static annfeed_status run_on(cluster *self)
{
    self->run.options.runner = (annfeed_task_runner){start, run_next, self};
    return run_shuffle(&self->run, &error);
}

static void disband(cluster *self)
{
    for (int i = 0; i < WORKERS; i++)
        annfeed_shuffle_worker_free(self->workers[i]);
}

static uint64_t plain_digest(shuffle_run (*plan)(void))
{
    shuffle_run run = plan();
    assert_succeeds(run_shuffle(&run, &error));
    uint64_t expected = digest(OUTPUT);
    scratch_remove(OUTPUT);
    return expected;
}

static annfeed_status once(cluster *self, int64_t task, annfeed_error *failure)
{
    return annfeed_shuffle_worker_run(self->workers[self->reports % WORKERS], task, failure);
}

static void assert_as_plain(cluster like)
{
    shuffle_run (*plans[])(void) = {plan_creation, plan_append};
    for (size_t i = 0; i < AF_COUNT(plans); i++) {
        uint64_t expected = plain_digest(plans[i]);
        cluster self = like;
        self.run = plans[i]();
        assert_succeeds(run_on(&self));
        assert_true(self.task_count >= 5); /* a transposition, segments, and two datasets */
        assert_int_equal(digest(OUTPUT), expected);
        disband(&self);
        scratch_remove(OUTPUT);
    }
}

static void tasks_may_run_in_reverse(void **state)
{
    (void)state;
    assert_as_plain((cluster){.perform = once});
}

static void tasks_may_run_and_be_reported_twice(void **state)
{
    (void)state;
    assert_as_plain((cluster){.perform = once, .repeats = 1});
}

typedef struct {
    annfeed_shuffle_worker *worker;
    int64_t task;
    annfeed_status status;
} rival;

static void *compete(void *context)
{
    rival *self = context;
    self->status = annfeed_shuffle_worker_run(self->worker, self->task, NULL);
    return NULL;
}

static annfeed_status at_once(cluster *self, int64_t task, annfeed_error *failure)
{
    rival rivals[WORKERS];
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        rivals[i] = (rival){.worker = self->workers[i], .task = task};
        assert_int_equal(pthread_create(&threads[i], NULL, compete, &rivals[i]), 0);
    }
    annfeed_status status = once(self, task, failure);
    for (int i = 0; i < WORKERS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (int i = 0; i < WORKERS; i++)
        assert_int_equal(rivals[i].status, ANNFEED_OK);
    return status;
}

static void a_task_may_run_on_several_threads_at_once(void **state)
{
    (void)state;
    assert_as_plain((cluster){.perform = at_once});
}

static annfeed_status after_all_earlier(cluster *self, int64_t task, annfeed_error *failure)
{
    for (size_t i = 0; i < self->task_count; i++)
        assert_succeeds(once(self, self->tasks[i], &error));
    return once(self, task, failure);
}

static void tasks_may_run_again_in_a_later_phase(void **state)
{
    (void)state;
    assert_as_plain((cluster){.perform = after_all_earlier});
}

static annfeed_status after_a_failed_attempt(cluster *self, int64_t task, annfeed_error *failure)
{
    disk_faults = (disk_fault_plan){.step = 3};
    assert_fails_with(once(self, task, &error), ANNFEED_ERROR_IO, "free some space");
    disk_faults = (disk_fault_plan){0};
    return once(self, task, failure);
}

static void a_failed_task_may_be_tried_again(void **state)
{
    (void)state;
    assert_as_plain((cluster){.perform = after_a_failed_attempt});
}

static void assert_shut_out(const cluster *old)
{
    uint64_t before = digest("place");
    for (size_t i = 0; i < old->task_count; i++)
        assert_fails_with(annfeed_shuffle_worker_run(old->workers[0], old->tasks[i], &error),
                          ANNFEED_ERROR_CANCELLED, "the shuffle has ended");
    annfeed_shuffle_worker *late;
    assert_fails_with(open_worker(old, &late), ANNFEED_ERROR_NOT_FOUND, "cannot see this folder");
    assert_null(late);
    assert_int_equal(digest("place"), before);
}

static void a_task_after_the_commit_changes_nothing(void **state)
{
    (void)state;
    cluster self = {.run = plan_creation(), .perform = once};
    self.run.options.tmp_dir = "place/tmp";
    assert_succeeds(run_on(&self));
    assert_shut_out(&self);
    assert_int_equal(rmdir("place/tmp"), 0);
    disband(&self);
}

static void a_granted_folder_is_not_made_again_by_writing_below_it(void **state)
{
    (void)state;
    assert_succeeds(af_disk_make_folder("place/a/b" AF_DISK_GRANT, "", &error));
    assert_succeeds(af_disk_make_folder("place/a/b" AF_DISK_GRANT "/c", "d/e", &error));
    scratch_remove("place/a");
    assert_fails_with(af_disk_make_folder("place/a/b" AF_DISK_GRANT "/c", "d/e", &error),
                      ANNFEED_ERROR_NOT_FOUND, "cannot make the folder");
    assert_false(exists("place/a"));
}

static const cluster *earlier;

static annfeed_status beside_an_earlier_run(cluster *self, int64_t task, annfeed_error *failure)
{
    assert_shut_out(earlier);
    return once(self, task, failure);
}

static void a_stopped_run_is_taken_up_with_or_without_workers(void **state)
{
    (void)state;
    uint64_t expected = plain_digest(plan_creation);
    for (size_t stop_at = 1;; stop_at++) {
        cluster first = {.run = plan_creation(), .perform = once, .stop_at = stop_at};
        bool is_whole = run_on(&first) == ANNFEED_OK;
        cluster next = {.run = plan_creation(), .perform = beside_an_earlier_run};
        earlier = &first;
        if (!is_whole) {
            assert_succeeds(stop_at % 2 ? run_on(&next) : run_shuffle(&next.run, &error));
            assert_true(next.run.summary.resumed);
        }
        assert_int_equal(digest(OUTPUT), expected);
        disband(&first);
        disband(&next);
        scratch_remove(OUTPUT);
        if (is_whole)
            break;
    }
}

static void workers_do_only_what_a_killed_plain_run_left(void **state)
{
    (void)state;
    uint64_t expected = plain_digest(plan_creation);
    cluster self = {.run = plan_creation(), .perform = once};
    assert_true(kill_shuffle(&self.run, 3, "dataset_1"));
    assert_succeeds(run_on(&self));
    assert_int_equal(self.task_count, 1);
    assert_int_equal(digest(OUTPUT), expected);
    disband(&self);
}

static annfeed_status after_damage(cluster *self, int64_t task, annfeed_error *failure)
{
    FILE *spill = fopen(OUTPUT "/.annfeed/scratch/rows-0", "r+b");
    if (spill) {
        /* In the rows; the file begins with fingerprints, which no worker reads. */
        assert_int_equal(fseek(spill, 0, SEEK_END), 0);
        assert_int_equal(fseek(spill, ftell(spill) / 2, SEEK_SET), 0);
        assert_true(fputs("damage", spill) >= 0);
        assert_int_equal(fclose(spill), 0);
    }
    return once(self, task, failure);
}

static void damage_that_a_worker_finds_is_gone_in_the_next_run(void **state)
{
    (void)state;
    uint64_t expected = plain_digest(plan_creation);
    cluster first = {.run = plan_creation(), .perform = after_damage};
    assert_fails_with(run_on(&first), ANNFEED_ERROR_IO, "a temporary file is damaged");
    cluster next = {.run = plan_creation(), .perform = once};
    assert_succeeds(run_on(&next));
    assert_int_equal(digest(OUTPUT), expected);
    disband(&first);
    disband(&next);
}

static annfeed_status after_wrong_openings(cluster *self, int64_t task, annfeed_error *failure)
{
    annfeed_shuffle_worker *worker;
    cluster other = *self;
    other.run.options.keep_order = true;
    assert_fails_with(open_worker(&other, &worker), ANNFEED_ERROR_REFUSED, "other inputs or");
    other.run = self->run;
    other.run.inputs[0].path = "gone.zarr";
    assert_fails_with(open_worker(&other, &worker), ANNFEED_ERROR_NOT_FOUND, "on a worker");
    other.run = self->run;
    for (other.ticket.size = 0; other.ticket.size < self->ticket.size; other.ticket.size++)
        assert_fails_with(open_worker(&other, &worker), ANNFEED_ERROR_ARGUMENT, "damaged");

    other.ticket.bytes = other.ticket_bytes;
    other.ticket_bytes[0] = 'x';
    size_t size = other.ticket.size - sizeof(uint64_t);
    uint64_t hash = af_hash(0, (af_bytes){other.ticket_bytes, size});
    memcpy(other.ticket_bytes + size, &hash, sizeof hash);
    assert_fails_with(open_worker(&other, &worker), ANNFEED_ERROR_REFUSED, "the same version");
    assert_fails_with(once(self, -1, &error), ANNFEED_ERROR_ARGUMENT, "no task -1");
    assert_fails_with(once(self, 1000, &error), ANNFEED_ERROR_ARGUMENT, "no task 1000");
    return once(self, task, failure);
}

static void a_wrong_ticket_job_or_task_is_refused(void **state)
{
    (void)state;
    cluster self = {.run = plan_creation(), .perform = after_wrong_openings};
    assert_succeeds(run_on(&self));
    disband(&self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shuffle_test(tasks_may_run_in_reverse),
        shuffle_test(tasks_may_run_and_be_reported_twice),
        shuffle_test(a_task_may_run_on_several_threads_at_once),
        shuffle_test(tasks_may_run_again_in_a_later_phase),
        shuffle_test(a_failed_task_may_be_tried_again),
        shuffle_test(a_task_after_the_commit_changes_nothing),
        shuffle_test(a_granted_folder_is_not_made_again_by_writing_below_it),
        shuffle_test(a_stopped_run_is_taken_up_with_or_without_workers),
        shuffle_test(workers_do_only_what_a_killed_plain_run_left),
        shuffle_test(damage_that_a_worker_finds_is_gone_in_the_next_run),
        shuffle_test(a_wrong_ticket_job_or_task_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
