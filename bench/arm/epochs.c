/* Streams shuffled epochs on one thread and does nothing with them, so that the instructions which
 * an emulator counts are the loader's.
 *
 *     bench_epochs PATH EPOCHS sparse|dense */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <annfeed/annfeed.h>

static annfeed_error error;

static void check(annfeed_status status)
{
    if (status != ANNFEED_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static void run_epoch(annfeed_loader *loader, const annfeed_plan *plan)
{
    annfeed_epoch *epoch;
    check(annfeed_epoch_begin(loader, plan, &epoch, &error));
    annfeed_batch *batch = NULL;
    do {
        annfeed_batch_free(batch);
        check(annfeed_epoch_next(epoch, &batch, &error));
    } while (batch);
    annfeed_epoch_free(epoch);
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: bench_epochs PATH EPOCHS sparse|dense\n", stderr);
        return 2;
    }
    bool dense = strcmp(argv[3], "dense") == 0;
    const annfeed_loader_options options = {
        .threads = 1, .normalize_total = dense ? 1e4 : 0, .log1p = dense, .dense = dense};
    annfeed_source *source;
    annfeed_plan *plan;
    annfeed_loader *loader;
    check(annfeed_source_open((const char *const *)argv + 1, 1, NULL, NULL, &source, &error));
    const annfeed_plan_options order = {
        .end_row = annfeed_source_matrix(source).shape[0], .batch_size = 256, .shuffle = true};
    check(annfeed_plan_create(&order, &plan, &error));
    check(annfeed_loader_create(source, &options, &loader, &error));
    for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
        run_epoch(loader, plan);
    annfeed_loader_free(loader);
    annfeed_plan_free(plan);
    annfeed_source_free(source);
    return 0;
}
