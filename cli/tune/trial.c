#include "tune/trial.h"

#include "measure/system.h"
#include "output/progress.h"

/* Small data is measured well enough by a few epochs that take this long together. */
#define SHORTEST_SECONDS 0.1
#define ENOUGH_EPOCHS 4

typedef struct {
    cli_trial *trial;
    annfeed_loader *loader;
    int64_t memory_before;
    double started;
    int64_t windows;
    double timed_from;
    annfeed_stats untimed; /* as they stood at that moment */
    bool enough;
} stopwatch;

static void take_readings(stopwatch *watch, annfeed_stats since, double seconds, bool steady)
{
    annfeed_stats now = annfeed_loader_stats(watch->loader);
    double rows = (double)(now.rows - since.rows);
    watch->trial->outcome = (cli_outcome){
        .rate = rows / seconds,
        .steady = steady,
        .limited_by_reading =
            now.read_seconds - since.read_seconds > now.decode_seconds - since.decode_seconds,
        .peak_memory = cli_peak_memory() - watch->memory_before,
        .read_per_row = (double)(now.bytes_read - since.bytes_read) / rows,
    };
}

/* A window's batches come all at once, so only the time between whole windows gives a rate. */
static void end_window(stopwatch *watch)
{
    const cli_trial *trial = watch->trial;
    double now = cli_now();
    if (++watch->windows == CLI_UNTIMED_WINDOWS) {
        watch->timed_from = now;
        watch->untimed = annfeed_loader_stats(watch->loader);
    }
    if (watch->windows < CLI_UNTIMED_WINDOWS + CLI_TIMED_WINDOWS) {
        take_readings(watch, (annfeed_stats){0}, now - watch->started, false);
        return;
    }
    double seconds = now - watch->timed_from;
    bool is_repeating = trial->rows_done / trial->row_count >= ENOUGH_EPOCHS;
    watch->enough =
        seconds >= trial->timed_seconds || (is_repeating && seconds >= SHORTEST_SECONDS);
    /* Readings take time, which would count against small windows. */
    bool is_due = (watch->windows & (watch->windows - 1)) == 0 || !trial->outcome.steady;
    if (watch->enough || is_due)
        take_readings(watch, watch->untimed, seconds, true);
}

static bool take_batch(void *context, const annfeed_batch *batch)
{
    stopwatch *watch = context;
    annfeed_window window = annfeed_batch_window(batch);
    int64_t rows = annfeed_batch_matrix(batch)->shape[0];
    watch->trial->rows_done += rows;
    if (window.offset + rows == window.row_count)
        end_window(watch);
    return !watch->enough;
}

static void stream(stopwatch *watch)
{
    const cli_trial *trial = watch->trial;
    annfeed_plan_options plan = {
        .end_row = trial->row_count,
        .batch_size = trial->batch_size,
        .chunk_size = trial->setting.chunk_size,
        .preload_nchunks = trial->setting.preload_nchunks,
        .shuffle = !trial->in_order,
        .seed = trial->seed,
    };
    annfeed_error error;
    do {
        cli_require(cli_stream_epoch(watch->loader, &plan, take_batch, watch, &error), &error);
        plan.epoch++;
    } while (!watch->enough && !trial->one_epoch);
    /* A whole epoch needs no estimate. */
    if (!watch->enough)
        take_readings(watch, (annfeed_stats){0}, cli_now() - watch->started, true);
}

static void run(void *state)
{
    stopwatch watch = {.trial = state, .memory_before = cli_peak_memory(), .started = cli_now()};
    const annfeed_loader_options options = {.threads = (int)watch.trial->setting.threads,
                                            .direct_io = watch.trial->direct_io,
                                            .buffered_io = !watch.trial->direct_io};
    annfeed_error error;
    cli_require(annfeed_loader_create(watch.trial->source, &options, &watch.loader, &error),
                &error);
    stream(&watch);
    annfeed_loader_free(watch.loader);
}

void cli_trial_run(cli_trial *trial, double most_seconds)
{
    cli_run_limited(run, trial, sizeof *trial, most_seconds);
}
