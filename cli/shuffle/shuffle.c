/* annfeed shuffle: any number of files into one shuffled collection. */
#include <inttypes.h>
#include <signal.h>

#include "measure/system.h"
#include "output/grid.h"
#include "output/json.h"
#include "output/progress.h"
#include "shuffle/inputs.h"

static void print_text(const cli_shuffle_request *request, const annfeed_shuffle_summary *summary,
                       double seconds)
{
    cli_print_escaped(stdout, request->output);
    putchar('\n');
    cli_grid grid = {.alignment = "ll"};
    cli_grid_add_pair(&grid, "rows", "%s", cli_count(summary->rows).text);
    if (summary->added_rows != summary->rows)
        cli_grid_add_pair(&grid, "added", "%s", cli_count(summary->added_rows).text);
    for (size_t i = 0; i < summary->dropped_count; i++)
        cli_grid_add_pair(&grid, i ? "" : "dropped", "%s from %s, by %s",
                          cli_count(summary->dropped[i].rows).text, summary->dropped[i].input,
                          summary->dropped[i].rule);
    if (summary->renamed_rows > 0)
        cli_grid_add_pair(&grid, "renamed", "%s, whose names were repeats",
                          cli_count(summary->renamed_rows).text);
    cli_grid_add_pair(&grid, "genes", "%s", cli_count(summary->genes).text);
    cli_grid_add_pair(&grid, "datasets", "%s", cli_count(summary->datasets).text);
    cli_grid_add_pair(&grid, "size", "%s", cli_bytes((int64_t)summary->bytes).text);
    if (!request->options.keep_order)
        cli_grid_add_pair(&grid, "seed", "%" PRIu64, summary->seed);
    if (summary->resumed)
        cli_grid_add_pair(&grid, "time", "%s (resumed an interrupted run)",
                          cli_seconds(seconds).text);
    else
        cli_grid_add_pair(&grid, "time", "%s (%s rows/s)", cli_seconds(seconds).text,
                          cli_count((int64_t)((double)summary->rows / seconds)).text);
    cli_grid_flush(&grid);
}

static void print_json(const cli_shuffle_request *request, const annfeed_shuffle_summary *summary,
                       double seconds)
{
    cli_json json = {0};
    cli_json_open(&json, NULL, '{');
    cli_json_string(&json, "path", request->output);
    cli_json_integer(&json, "rows", summary->rows);
    cli_json_integer(&json, "added_rows", summary->added_rows);
    cli_json_integer(&json, "renamed_rows", summary->renamed_rows);
    cli_json_open(&json, "dropped", '[');
    for (size_t i = 0; i < summary->dropped_count; i++) {
        cli_json_open(&json, NULL, '{');
        cli_json_string(&json, "input", summary->dropped[i].input);
        cli_json_string(&json, "rule", summary->dropped[i].rule);
        cli_json_integer(&json, "rows", summary->dropped[i].rows);
        cli_json_close(&json, '}');
    }
    cli_json_close(&json, ']');
    cli_json_integer(&json, "genes", summary->genes);
    cli_json_integer(&json, "datasets", summary->datasets);
    cli_json_integer(&json, "bytes", (int64_t)summary->bytes);
    cli_json_literal(&json, "seed", cli_format("%" PRIu64, summary->seed).text);
    cli_json_bool(&json, "resumed", summary->resumed);
    cli_json_real(&json, "seconds", seconds);
    cli_json_real(&json, "rows_per_second", (double)summary->rows / seconds);
    cli_json_integer(&json, "peak_memory_bytes", cli_peak_memory());
    cli_json_close(&json, '}');
}

static void shuffle(const cli_shuffle_request *request, const annfeed_values *genes)
{
    /* A limit on file size is then an error that the library reports and cleans up after. */
    signal(SIGXFSZ, SIG_IGN);
    double started = cli_now();
    cli_progress bar;
    annfeed_shuffle_options options = request->options;
    options.genes = genes;
    options.observer = cli_progress_observe(&bar);
    annfeed_error error;
    annfeed_shuffle_summary summary;
    annfeed_status status = annfeed_shuffle(request->inputs, request->input_count, request->output,
                                            &options, &summary, &error);
    cli_progress_end(&bar);
    if (status == ANNFEED_ERROR_CANCELLED)
        CLI_FAIL("interrupted; run the same command again to resume");
    cli_require(status, &error);
    (request->as_json ? print_json : print_text)(request, &summary, cli_now() - started);
    annfeed_shuffle_summary_free(&summary);
}

static void shuffle_listed_genes(const cli_shuffle_request *request)
{
    annfeed_gene_file *file = cli_read_gene_file(request->gene_file, request->gene_column);
    annfeed_values genes = annfeed_gene_file_names(file);
    shuffle(request, &genes);
    annfeed_gene_file_free(file);
}

static cli_exit run(char **arguments)
{
    cli_shuffle_request request;
    cli_shuffle_request_parse(arguments, &request);
    cli_shuffle_open_inputs(&request);
    if (request.gene_file)
        shuffle_listed_genes(&request);
    else
        shuffle(&request, NULL);
    cli_shuffle_request_free(&request);
    return CLI_SUCCESS;
}

const cli_command cli_shuffle = {
    .name = "shuffle",
    .summary = "write the rows of all the paths as one shuffled collection",
    .description =
        "Joins the paths by gene name and writes their rows in a uniformly random order:\n\n"
        "  annfeed shuffle a.h5ad b.zarr -o atlas.zarr\n\n"
        "The paths are only read. After an interruption, the same command resumes.\n"
        "Options marked + may be repeated. Sizes are binary: 1GB is 1,024 MB.",
    .run = run,
};
