/* Streams shuffled epochs with nothing consuming them, and measures that. */
#ifndef CLI_TRIAL_H
#define CLI_TRIAL_H

#include "annfeed/annfeed.h"
#include "options.h"

enum {
    CLI_DEFAULT_BATCH_SIZE = 4096
};

cli_option cli_x_option(const char **x);
cli_option cli_batch_size_option(int64_t *batch_size);

/* Complains, and returns how the command should end. */
cli_exit cli_report_error(const annfeed_error *error);

/* These two complain when they fail, as opening does where there are no rows. */
cli_exit cli_open_source(cli_paths paths, const char *x, annfeed_source **source);
bool cli_evict_paths(cli_paths paths);

/* Shows each batch to `take`, until the epoch ends or that returns false. */
annfeed_status cli_stream_epoch(annfeed_loader *loader, const annfeed_plan_options *options,
                                bool (*take)(void *context, const annfeed_batch *batch),
                                void *context, annfeed_error *error);

typedef struct {
    cli_paths paths;
    const char *x;
    int64_t batch_size;
    int64_t chunk_size;
    int64_t preload_nchunks;
    int64_t threads;
    int64_t epochs;
    bool cold; /* drop the paths from the page cache before each epoch */
    bool direct_io;
} cli_trial;

typedef struct {
    annfeed_stats stats;
    double open_seconds;
    double first_batch_seconds; /* from the start of opening */
    double stream_seconds;      /* all epochs */
} cli_measurement;

/* Complains when it fails. */
cli_exit cli_trial_run(const cli_trial *trial, cli_measurement *measurement);

#endif
