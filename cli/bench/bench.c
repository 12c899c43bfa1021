/* annfeed bench: how fast some files stream on this machine. */
#include "arguments/command.h"
#include "measure/stream.h"
#include "measure/system.h"
#include "output/grid.h"
#include "output/json.h"
#include "output/progress.h"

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
    bool buffered_io;

    annfeed_loader *loader;
    int64_t row_count;
    int64_t rows_done;
    double epoch_started;
    cli_progress progress;

    annfeed_stats stats;
    double open_seconds;
    double first_batch_seconds; /* from the start of opening */
    double stream_seconds;      /* all epochs */
} benchmark;

static void open_loader(benchmark *bench)
{
    const annfeed_loader_options options = {.threads = (int)bench->threads,
                                            .direct_io = bench->direct_io,
                                            .buffered_io = bench->buffered_io};
    double started = cli_now();
    annfeed_source *source = cli_open_source(
        bench->paths, (annfeed_dataset_options){bench->x, .allow_files = bench->allowed}, NULL);
    bench->row_count = annfeed_source_matrix(source).shape[0];
    annfeed_error error;
    cli_require(annfeed_loader_create(source, &options, &bench->loader, &error), &error);
    annfeed_source_free(source);
    bench->open_seconds = cli_now() - started;
}

static bool count_batch(void *context, const annfeed_batch *batch)
{
    benchmark *bench = context;
    if (bench->rows_done == 0)
        bench->first_batch_seconds = bench->open_seconds + cli_now() - bench->epoch_started;
    bench->rows_done += annfeed_batch_matrix(batch)->shape[0];
    double done = (double)bench->rows_done;
    cli_progress_draw(&bench->progress, NULL,
                      done / (double)bench->row_count / (double)bench->epochs,
                      done / (cli_now() - bench->progress.started));
    return true;
}

static void stream_epochs(benchmark *bench)
{
    annfeed_plan_options plan = {
        .end_row = bench->row_count,
        .batch_size = bench->batch_size,
        .chunk_size = bench->chunk_size,
        .preload_nchunks = bench->preload_nchunks,
        .shuffle = true,
    };
    bench->progress = cli_progress_begin();
    for (; plan.epoch < (uint64_t)bench->epochs; plan.epoch++) {
        if (plan.epoch > 0 && bench->cold)
            cli_evict_paths(bench->paths);
        annfeed_error error;
        bench->epoch_started = cli_now();
        annfeed_status status = cli_stream_epoch(bench->loader, &plan, count_batch, bench, &error);
        bench->stream_seconds += cli_now() - bench->epoch_started;
        cli_progress_end(&bench->progress);
        cli_require(status, &error);
    }
    bench->stats = annfeed_loader_stats(bench->loader);
}

static double samples_per_second(const benchmark *bench)
{
    return (double)bench->stats.rows / bench->stream_seconds;
}

static double megabytes_per_second(const benchmark *bench)
{
    return (double)bench->stats.bytes_read / 1e6 / bench->stream_seconds;
}

static void print_text(const benchmark *bench)
{
    const annfeed_stats *stats = &bench->stats;
    printf("%s rows, shuffled, in batches of %s from %s chunks of %s\n",
           cli_count(stats->rows / bench->epochs).text, cli_count(bench->batch_size).text,
           cli_count(bench->preload_nchunks).text, cli_count(bench->chunk_size).text);
    cli_grid grid = {.alignment = "ll"};
    cli_grid_add_pair(&grid, "samples/s", "%s", cli_count((int64_t)samples_per_second(bench)).text);
    cli_grid_add_pair(&grid, "epoch time", "%s%s",
                      cli_seconds(bench->stream_seconds / (double)bench->epochs).text,
                      bench->epochs > 1 ? " on average" : "");
    cli_grid_add_pair(&grid, "read", "%.1f MB/s (%s in all, %s)", megabytes_per_second(bench),
                      cli_bytes(stats->bytes_read).text,
                      stats->direct_io ? "direct"
                      : bench->cold    ? "cold"
                                       : "page cache as it was");
    cli_grid_add_pair(&grid, "first batch", "%s (%s of it opening)",
                      cli_seconds(bench->first_batch_seconds).text,
                      cli_seconds(bench->open_seconds).text);
    cli_grid_add_pair(&grid, "peak memory", "%s", cli_bytes(cli_peak_memory()).text);
    cli_grid_add_pair(&grid, "limited by", "%s", stats->limited_by);
    cli_grid_add_pair(&grid, "threads", "%d (%s kernels)", stats->threads, annfeed_kernels());
    cli_grid_flush(&grid);
}

static void print_json(const benchmark *bench)
{
    const annfeed_stats *stats = &bench->stats;
    cli_json json = {0};
    cli_json_open(&json, NULL, '{');
    cli_json_string(&json, "x", bench->x);
    cli_json_integer(&json, "batch_size", bench->batch_size);
    cli_json_integer(&json, "chunk_size", bench->chunk_size);
    cli_json_integer(&json, "preload_nchunks", bench->preload_nchunks);
    cli_json_integer(&json, "threads", stats->threads);
    cli_json_string(&json, "kernels", annfeed_kernels());
    cli_json_bool(&json, "cold", bench->cold);
    cli_json_bool(&json, "direct_io", stats->direct_io);
    cli_json_integer(&json, "epochs", bench->epochs);
    cli_json_integer(&json, "samples", stats->rows);
    cli_json_integer(&json, "batches", stats->batches);
    cli_json_integer(&json, "bytes_read", stats->bytes_read);
    cli_json_real(&json, "samples_per_second", samples_per_second(bench));
    cli_json_real(&json, "epoch_seconds", bench->stream_seconds / (double)bench->epochs);
    cli_json_real(&json, "megabytes_per_second", megabytes_per_second(bench));
    cli_json_real(&json, "open_seconds", bench->open_seconds);
    cli_json_real(&json, "first_batch_seconds", bench->first_batch_seconds);
    cli_json_integer(&json, "peak_memory_bytes", cli_peak_memory());
    cli_json_string(&json, "limited_by", stats->limited_by);
    cli_json_close(&json, '}');
}

static cli_exit run(char **arguments)
{
    benchmark bench = {
        .x = "X",
        .batch_size = CLI_DEFAULT_BATCH_SIZE,
        .chunk_size = 512,
        .preload_nchunks = 32,
        .threads = annfeed_default_threads(),
        .epochs = 1,
    };
    bool as_json = false;
    const cli_option options[] = {
        cli_x_option(&bench.x),
        cli_batch_size_option(&bench.batch_size),
        {"--chunk-size", "N", "neighbouring rows read together", .count = &bench.chunk_size,
         INT32_MAX},
        {"--preload-nchunks", "N", "chunks whose rows are mixed", .count = &bench.preload_nchunks,
         INT32_MAX},
        {"--threads", "N", "threads that read and decode", .count = &bench.threads, 1024},
        {"--epochs", "N", "passes over the rows", .count = &bench.epochs, INT32_MAX},
        {"--cold", NULL, "drop the files from the page cache before each epoch",
         .flag = &bench.cold},
        {"--direct-io", NULL, "always read the matrix past the page cache",
         .flag = &bench.direct_io},
        {"--no-direct-io", NULL, "never do so", .flag = &bench.buffered_io},
        cli_allow_files_option(&bench.allowed),
        {"--json", NULL, "print a JSON object", .flag = &as_json},
        {0},
    };
    bench.paths = cli_parse(&cli_bench, options, arguments);
    if (bench.cold)
        cli_evict_paths(bench.paths);
    open_loader(&bench);
    stream_epochs(&bench);
    annfeed_loader_free(bench.loader);
    (as_json ? print_json : print_text)(&bench);
    return CLI_SUCCESS;
}

const cli_command cli_bench = {
    .name = "bench",
    .summary = "measure how fast the paths stream, shuffled",
    .description = "Streams the rows of all the paths with their obs, shuffled, as fast as they\n"
                   "come. Shows samples/s, epoch time, MB/s read, time to the first batch, peak\n"
                   "memory and what limited the rate.",
    .run = run,
};
