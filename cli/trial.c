#include "trial.h"

#include "progress.h"
#include "system.h"
#include "text.h"

typedef struct {
    const cli_trial *trial;
    cli_measurement *measurement;
    annfeed_loader *loader;
    int64_t row_count;
    int64_t rows_done;
    cli_progress progress;
    annfeed_error error;
} trial_state;

static bool make_cold(const cli_trial *trial)
{
    for (size_t i = 0; trial->cold && i < trial->paths.count; i++)
        if (!cli_evict(trial->paths.items[i]))
            return false;
    return true;
}

static annfeed_status open_loader(trial_state *state)
{
    const cli_trial *trial = state->trial;
    const annfeed_dataset_options dataset_options = {.x = trial->x};
    const annfeed_loader_options loader_options = {.threads = (int)trial->threads};
    double started = cli_now();
    annfeed_source *source = NULL;
    annfeed_status status = annfeed_source_open(trial->paths.items, trial->paths.count,
                                                &dataset_options, NULL, &source, &state->error);
    if (status != ANNFEED_OK)
        return status;
    state->row_count = annfeed_source_matrix(source).shape[0];
    for (size_t i = 0; i < annfeed_source_warning_count(source); i++)
        cli_complain("warning: %s", annfeed_source_warning(source, i));
    status = annfeed_loader_create(source, &loader_options, &state->loader, &state->error);
    annfeed_source_free(source);
    state->measurement->open_seconds = cli_now() - started;
    return status;
}

static annfeed_status take_batches(trial_state *state, annfeed_epoch *epoch, double started)
{
    for (;;) {
        annfeed_batch *batch = NULL;
        annfeed_status status = annfeed_epoch_next(epoch, &batch, &state->error);
        if (!batch)
            return status;
        if (state->rows_done == 0)
            state->measurement->first_batch_seconds =
                state->measurement->open_seconds + cli_now() - started;
        state->rows_done += annfeed_batch_matrix(batch)->shape[0];
        annfeed_batch_free(batch);
        cli_progress_update(&state->progress, state->rows_done);
    }
}

static annfeed_status stream_epoch(trial_state *state, int64_t number)
{
    const annfeed_plan_options options = {
        .end_row = state->row_count,
        .batch_size = state->trial->batch_size,
        .chunk_size = state->trial->chunk_size,
        .preload_nchunks = state->trial->preload_nchunks,
        .shuffle = true,
        .epoch = (uint64_t)number,
    };
    double started = cli_now();
    annfeed_plan *plan = NULL;
    annfeed_epoch *epoch = NULL;
    annfeed_status status = annfeed_plan_create(&options, &plan, &state->error);
    if (status == ANNFEED_OK)
        status = annfeed_epoch_begin(state->loader, plan, &epoch, &state->error);
    if (status == ANNFEED_OK)
        status = take_batches(state, epoch, started);
    annfeed_epoch_free(epoch);
    annfeed_plan_free(plan);
    state->measurement->stream_seconds += cli_now() - started;
    return status;
}

static cli_exit report_error(const annfeed_error *error)
{
    cli_complain("%s", error->message);
    return cli_exit_after(error);
}

static cli_exit stream_epochs(trial_state *state)
{
    if (state->row_count == 0) {
        cli_complain("%s: there are no rows to stream", state->trial->paths.items[0]);
        return CLI_FAILURE;
    }
    state->progress = cli_progress_begin((double)state->row_count * (double)state->trial->epochs);
    for (int64_t number = 0; number < state->trial->epochs; number++) {
        if (number > 0 && !make_cold(state->trial))
            return CLI_FAILURE;
        annfeed_status status = stream_epoch(state, number);
        cli_progress_end(&state->progress);
        if (status != ANNFEED_OK)
            return report_error(&state->error);
    }
    state->measurement->stats = annfeed_loader_stats(state->loader);
    return CLI_SUCCESS;
}

cli_exit cli_trial_run(const cli_trial *trial, cli_measurement *measurement)
{
    *measurement = (cli_measurement){0};
    trial_state state = {.trial = trial, .measurement = measurement};
    if (!make_cold(trial))
        return CLI_FAILURE;
    if (open_loader(&state) != ANNFEED_OK)
        return report_error(&state.error);
    cli_exit result = stream_epochs(&state);
    annfeed_loader_free(state.loader);
    return result;
}
