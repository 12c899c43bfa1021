/* Streams shuffled epochs with nothing consuming them, and measures that. */
#ifndef CLI_BENCH_TRIAL_H
#define CLI_BENCH_TRIAL_H

#include "common/stream.h"

typedef struct {
    cli_paths paths;
    const char *x;
    annfeed_folders allowed;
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
