/* Opening paths as a source, and streaming them to nowhere. */
#ifndef CLI_MEASURE_STREAM_H
#define CLI_MEASURE_STREAM_H

#include "annfeed/annfeed.h"
#include "arguments/options.h"
#include "output/text.h"

enum {
    CLI_DEFAULT_BATCH_SIZE = 4096
};

cli_option cli_x_option(const char **x);
cli_option cli_batch_size_option(int64_t *batch_size);

/* Failure ends the program, as does a lack of rows. */
annfeed_source *cli_open_source(cli_paths paths, annfeed_dataset_options options,
                                const annfeed_source_options *joining);

/* Shows each batch to `take`, until the epoch ends or that returns false. */
annfeed_status cli_stream_epoch(annfeed_loader *loader, const annfeed_plan_options *options,
                                bool (*take)(void *context, const annfeed_batch *batch),
                                void *context, annfeed_error *error);

#endif
