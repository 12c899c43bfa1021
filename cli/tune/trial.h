/* Times one setting. Each trial has a process of its own, so it inherits neither decoded chunks nor
 * touched buffers from the one before, and its peak memory is its own. */
#ifndef CLI_TUNE_TRIAL_H
#define CLI_TUNE_TRIAL_H

#include "measure/stream.h"
#include "tune/search.h"
#include "tune/time_limit.h"

typedef struct {
    annfeed_source *source;
    int64_t row_count; /* this many of the first rows take part */
    int64_t batch_size;
    cli_setting setting;
    uint64_t seed;
    bool in_order;
    bool one_epoch;
    bool direct_io;
    double timed_seconds; /* how long to measure, once the rate is steady */

    /* These start as zero, and are kept up to date since the trial may be stopped. */
    int64_t rows_done;
    cli_outcome outcome;
} cli_trial;

void cli_trial_run(cli_trial *trial, double most_seconds);

#endif
