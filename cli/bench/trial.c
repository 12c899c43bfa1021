#include "bench/trial.h"

#include "common/progress.h"
#include "common/system.h"

typedef struct {
    const cli_trial *trial;
    cli_measurement *measurement;
    annfeed_loader *loader;
    int64_t row_count;
    int64_t rows_done;
    double epoch_started;
    cli_progress progress;
} trial_state;

static cli_exit open_loader(trial_state *state)
{
    const annfeed_loader_options options = {.threads = (int)state->trial->threads,
                                            .direct_io = state->trial->direct_io};
    double started = cli_now();
    annfeed_source *source = NULL;
    cli_exit result =
        cli_open_source(state->trial->paths, state->trial->x, state->trial->allowed, &source);
    if (result != CLI_SUCCESS)
        return result;
    state->row_count = annfeed_source_matrix(source).shape[0];
    annfeed_error error;
    annfeed_status status = annfeed_loader_create(source, &options, &state->loader, &error);
    annfeed_source_free(source);
    state->measurement->open_seconds = cli_now() - started;
    return status == ANNFEED_OK ? CLI_SUCCESS : cli_report_error(&error);
}

static bool count_batch(void *context, const annfeed_batch *batch)
{
    trial_state *state = context;
    if (state->rows_done == 0)
        state->measurement->first_batch_seconds =
            state->measurement->open_seconds + cli_now() - state->epoch_started;
    state->rows_done += annfeed_batch_matrix(batch)->shape[0];
    cli_progress_update(&state->progress, state->rows_done);
    return true;
}

static cli_exit stream_epochs(trial_state *state)
{
    const cli_trial *trial = state->trial;
    annfeed_plan_options plan = {
        .end_row = state->row_count,
        .batch_size = trial->batch_size,
        .chunk_size = trial->chunk_size,
        .preload_nchunks = trial->preload_nchunks,
        .shuffle = true,
    };
    state->progress = cli_progress_begin((double)state->row_count * (double)trial->epochs);
    for (; plan.epoch < (uint64_t)trial->epochs; plan.epoch++) {
        if (plan.epoch > 0 && trial->cold && !cli_evict_paths(trial->paths))
            return CLI_FAILURE;
        annfeed_error error;
        state->epoch_started = cli_now();
        annfeed_status status = cli_stream_epoch(state->loader, &plan, count_batch, state, &error);
        state->measurement->stream_seconds += cli_now() - state->epoch_started;
        cli_progress_end(&state->progress);
        if (status != ANNFEED_OK)
            return cli_report_error(&error);
    }
    state->measurement->stats = annfeed_loader_stats(state->loader);
    return CLI_SUCCESS;
}

cli_exit cli_trial_run(const cli_trial *trial, cli_measurement *measurement)
{
    *measurement = (cli_measurement){0};
    trial_state state = {.trial = trial, .measurement = measurement};
    if (trial->cold && !cli_evict_paths(trial->paths))
        return CLI_FAILURE;
    cli_exit result = open_loader(&state);
    if (result == CLI_SUCCESS)
        result = stream_epochs(&state);
    annfeed_loader_free(state.loader);
    return result;
}
