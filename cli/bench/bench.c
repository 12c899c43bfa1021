/* annfeed bench: how fast some files stream on this machine. */
#include "bench/trial.h"
#include "command.h"
#include "common/grid.h"
#include "common/json.h"
#include "common/system.h"

static double samples_per_second(const cli_measurement *measured)
{
    return (double)measured->stats.rows / measured->stream_seconds;
}

static double megabytes_per_second(const cli_measurement *measured)
{
    return (double)measured->stats.bytes_read / 1e6 / measured->stream_seconds;
}

static void print_text(const cli_trial *trial, const cli_measurement *measured)
{
    const annfeed_stats *stats = &measured->stats;
    printf("%s rows, shuffled, in batches of %s from %s chunks of %s\n",
           cli_count(stats->rows / trial->epochs).text, cli_count(trial->batch_size).text,
           cli_count(trial->preload_nchunks).text, cli_count(trial->chunk_size).text);
    cli_grid grid = {.alignment = "ll"};
    cli_grid_add_pair(&grid, "samples/s", "%s",
                      cli_count((int64_t)samples_per_second(measured)).text);
    cli_grid_add_pair(&grid, "epoch time", "%s%s",
                      cli_seconds(measured->stream_seconds / (double)trial->epochs).text,
                      trial->epochs > 1 ? " on average" : "");
    cli_grid_add_pair(&grid, "read", "%.1f MB/s (%s in all, %s)", megabytes_per_second(measured),
                      cli_bytes(stats->bytes_read).text,
                      trial->direct_io ? "direct"
                      : trial->cold    ? "cold"
                                       : "page cache as it was");
    cli_grid_add_pair(&grid, "first batch", "%s (%s of it opening)",
                      cli_seconds(measured->first_batch_seconds).text,
                      cli_seconds(measured->open_seconds).text);
    cli_grid_add_pair(&grid, "peak memory", "%s", cli_bytes(cli_peak_memory()).text);
    cli_grid_add_pair(&grid, "limited by", "%s", stats->limited_by);
    cli_grid_add_pair(&grid, "threads", "%d (%s kernels)", stats->threads, annfeed_kernels());
    cli_grid_flush(&grid);
}

static void print_json(const cli_trial *trial, const cli_measurement *measured)
{
    const annfeed_stats *stats = &measured->stats;
    cli_json json = {0};
    cli_json_open(&json, NULL, '{');
    cli_json_string(&json, "x", trial->x);
    cli_json_integer(&json, "batch_size", trial->batch_size);
    cli_json_integer(&json, "chunk_size", trial->chunk_size);
    cli_json_integer(&json, "preload_nchunks", trial->preload_nchunks);
    cli_json_integer(&json, "threads", stats->threads);
    cli_json_string(&json, "kernels", annfeed_kernels());
    cli_json_bool(&json, "cold", trial->cold);
    cli_json_bool(&json, "direct_io", trial->direct_io);
    cli_json_integer(&json, "epochs", trial->epochs);
    cli_json_integer(&json, "samples", stats->rows);
    cli_json_integer(&json, "batches", stats->batches);
    cli_json_integer(&json, "bytes_read", stats->bytes_read);
    cli_json_real(&json, "samples_per_second", samples_per_second(measured));
    cli_json_real(&json, "epoch_seconds", measured->stream_seconds / (double)trial->epochs);
    cli_json_real(&json, "megabytes_per_second", megabytes_per_second(measured));
    cli_json_real(&json, "open_seconds", measured->open_seconds);
    cli_json_real(&json, "first_batch_seconds", measured->first_batch_seconds);
    cli_json_integer(&json, "peak_memory_bytes", cli_peak_memory());
    cli_json_string(&json, "limited_by", stats->limited_by);
    cli_json_close(&json, '}');
}

static cli_exit run(char **arguments)
{
    cli_trial trial = {
        .x = "X",
        .batch_size = CLI_DEFAULT_BATCH_SIZE,
        .chunk_size = 512,
        .preload_nchunks = 32,
        .threads = annfeed_default_threads(),
        .epochs = 1,
    };
    bool as_json = false;
    const cli_option options[] = {
        cli_x_option(&trial.x),
        cli_batch_size_option(&trial.batch_size),
        {"--chunk-size", "N", "neighbouring rows read together", .count = &trial.chunk_size,
         INT32_MAX},
        {"--preload-nchunks", "N", "chunks whose rows are mixed", .count = &trial.preload_nchunks,
         INT32_MAX},
        {"--threads", "N", "threads that read and decode", .count = &trial.threads, 1024},
        {"--epochs", "N", "passes over the rows", .count = &trial.epochs, INT32_MAX},
        {"--cold", NULL, "drop the files from the page cache before each epoch",
         .flag = &trial.cold},
        {"--direct-io", NULL, "read the matrix past the page cache", .flag = &trial.direct_io},
        cli_allow_files_option(&trial.allowed),
        {"--json", NULL, "print a JSON object", .flag = &as_json},
        {0},
    };
    cli_exit result;
    if (!cli_parse(&cli_bench, options, arguments, &trial.paths, &result))
        return result;
    cli_measurement measured;
    result = cli_trial_run(&trial, &measured);
    if (result == CLI_SUCCESS)
        (as_json ? print_json : print_text)(&trial, &measured);
    return result;
}

const cli_command cli_bench = {
    .name = "bench",
    .summary = "measure how fast the paths stream, shuffled",
    .description = "Streams the rows of all the paths with their obs, shuffled, as fast as they\n"
                   "come. Shows samples/s, epoch time, MB/s read, time to the first batch, peak\n"
                   "memory and what limited the rate.",
    .run = run,
};
