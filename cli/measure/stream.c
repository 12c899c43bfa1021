#include "measure/stream.h"

#include <stdlib.h>

cli_option cli_x_option(const char **x)
{
    return (cli_option){"--x", "ELEMENT", "the matrix, such as raw/X or layers/counts", .text = x};
}

cli_option cli_batch_size_option(int64_t *batch_size)
{
    return (cli_option){"--batch-size", "N", "rows in a batch", .count = batch_size, INT32_MAX};
}

annfeed_source *cli_open_source(cli_paths paths, annfeed_dataset_options options,
                                const annfeed_source_options *joining)
{
    annfeed_store **stores = cli_lasting(calloc(paths.count, sizeof(annfeed_store *)));
    options.stores = stores;
    annfeed_source *source;
    annfeed_error error;
    cli_require(cli_open_stores(paths, stores, &error), &error);
    cli_require(annfeed_source_open(paths.items, paths.count, &options, joining, &source, &error),
                &error);
    for (size_t i = 0; i < annfeed_source_warning_count(source); i++)
        cli_complain("warning: %s", annfeed_source_warning(source, i));
    if (annfeed_source_matrix(source).shape[0] > 0)
        return source;
    annfeed_source_free(source);
    CLI_FAIL("%s: there are no rows to stream", paths.items[0]);
}

annfeed_status cli_stream_epoch(annfeed_loader *loader, const annfeed_plan_options *options,
                                bool (*take)(void *context, const annfeed_batch *batch),
                                void *context, annfeed_error *error)
{
    annfeed_plan *plan = NULL;
    annfeed_epoch *epoch = NULL;
    annfeed_status status = annfeed_plan_create(options, &plan, error);
    if (status == ANNFEED_OK)
        status = annfeed_epoch_begin(loader, plan, &epoch, error);
    for (bool going = status == ANNFEED_OK; going;) {
        annfeed_batch *batch = NULL;
        status = annfeed_epoch_next(epoch, &batch, error);
        going = batch && take(context, batch);
        annfeed_batch_free(batch);
    }
    annfeed_epoch_free(epoch);
    annfeed_plan_free(plan);
    return status;
}
