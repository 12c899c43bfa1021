#include "tune/report.h"

#include <inttypes.h>

#include "output/grid.h"
#include "output/json.h"

enum {
    MOST_ADVICE = 7
};

typedef struct {
    const char *lines[MOST_ADVICE];
    size_t count;
} advice;

static const char *const cache_reasons[] = {
    [CLI_WARM] = "the data fits in memory, as it will after the first epoch",
    [CLI_COLD_AS_ASKED] = "as --cold asks",
    [CLI_COLD_TOO_LARGE] = "the data is too large to stay in memory",
    [CLI_COLD_TOO_SLOW] = "the data fits in memory, but took too long to read in",
    [CLI_COLD_REMOTE] = "it does not hold data at a URL",
};

static const char *limit_of(const cli_outcome *outcome)
{
    return outcome->limited_by_reading ? "reading" : "decoding";
}

static advice advise(const cli_data *data, const cli_search *search, const cli_tried *choice)
{
    advice list = {0};
    /* Some file systems bypass the page cache; threads beyond the cores pay only by waiting. */
    bool waits_for_disk =
        choice->outcome.limited_by_reading &&
        (data->cache != CLI_WARM || choice->setting.threads > search->space.cores);
    if (waits_for_disk)
        list.lines[list.count++] = "A faster disk, or a copy on a local one, would be faster.";
    else if (choice->setting.threads >= search->space.cores)
        list.lines[list.count++] = "More cores would be faster.";
    if (cli_search_favours_direct(search))
        list.lines[list.count++] =
            "Add direct_io=True, unless much of the data stays in memory between epochs.";
    if (!data->is_packed && (waits_for_disk || !choice->outcome.limited_by_reading))
        list.lines[list.count++] = "Counts and other whole numbers are smaller, and decode faster, "
                                   "after 'annfeed shuffle --encoding packed'.";
    if (!data->is_collection && choice->setting.chunk_size > 1 &&
        !cli_setting_mixes_all(&search->space, choice->setting))
        list.lines[list.count++] = "If neighbouring rows are alike, run 'annfeed shuffle' first: "
                                   "then chunks of any size mix well.";
    if (cli_setting_needs_more_memory(&search->space, choice->setting))
        list.lines[list.count++] = "More --memory would allow a window of more chunks.";
    if (!choice->outcome.steady)
        list.lines[list.count++] = "The trial ended before its rate was steady; allow more "
                                   "--seconds.";
    if (data->partly_evicted)
        list.lines[list.count++] = "There were too many files to drop them all from the page cache "
                                   "in time, so training may be slower than this.";
    return list;
}

static void print_trials(const cli_search *search, const cli_tried *choice)
{
    static const char *const headings[] = {"chunk_size", "preload_nchunks", "threads",
                                           "samples/s",  "memory",          ""};
    cli_grid grid = {.alignment = "rrrrrl"};
    cli_grid_add_row(&grid, headings);
    for (const cli_tried *at = search->tried; at < search->tried + search->count; at++) {
        cli_grid_add(&grid, "%" PRId64, at->setting.chunk_size);
        cli_grid_add(&grid, "%" PRId64, at->setting.preload_nchunks);
        cli_grid_add(&grid, "%" PRId64, at->setting.threads);
        cli_grid_add(&grid, "%s", cli_count((int64_t)at->outcome.rate).text);
        cli_grid_add(&grid, "%s", cli_bytes(at->outcome.peak_memory).text);
        bool is_over = (double)at->outcome.peak_memory > search->space.memory;
        const char *flaw = at->outcome.steady ? "" : "cut short";
        cli_grid_add(&grid, "%s", at == choice ? "chosen" : is_over ? "over the limit" : flaw);
    }
    cli_grid_flush(&grid);
}

static void print_figures(const cli_data *data, const cli_search *search, const cli_tried *choice)
{
    const cli_outcome *outcome = &choice->outcome;
    cli_grid grid = {.alignment = "ll"};
    cli_grid_add_pair(&grid, "samples/s", "%s%s (the fastest trial gave %s)",
                      outcome->steady ? "" : "at least ", cli_count((int64_t)outcome->rate).text,
                      cli_count((int64_t)cli_search_fastest(search)->outcome.rate).text);
    cli_grid_add_pair(&grid, "epoch time", "%s",
                      cli_seconds((double)search->space.rows / outcome->rate).text);
    cli_grid_add_pair(&grid, "memory", "%s (allow %s for a full cache and the batch in use)",
                      cli_bytes(outcome->peak_memory).text,
                      cli_bytes((int64_t)cli_setting_memory(&search->space, choice->setting)).text);
    cli_grid_add_pair(&grid, "read", "%.1f MB/s", outcome->rate * outcome->read_per_row / 1e6);
    cli_grid_add_pair(&grid, "page cache", "%s: %s", data->cache == CLI_WARM ? "warm" : "cold",
                      cache_reasons[data->cache]);
    cli_grid_add_pair(&grid, "limited by", "%s", limit_of(outcome));
    if (search->direct.rate > 0)
        cli_grid_add_pair(&grid, "with direct_io", "%s samples/s in %s",
                          cli_count((int64_t)search->direct.rate).text,
                          cli_bytes(search->direct.peak_memory).text);
    cli_grid_flush(&grid);
}

void cli_tune_print_text(const cli_data *data, const cli_search *search)
{
    const cli_tried *choice = cli_search_choice(search);
    printf("Trials on %s of %s rows\n", cli_count(data->trial_rows).text,
           cli_count(search->space.rows).text);
    print_trials(search, choice);
    printf("\nThe best-mixed setting within %d%% of the fastest\n", CLI_NOISE_PERCENT);
    print_figures(data, search, choice);
    advice list = advise(data, search, choice);
    for (size_t i = 0; i < list.count; i++)
        printf("%s%s\n", i ? "" : "\n", list.lines[i]);
    printf("\nannfeed.Loader(batch_size=%" PRId64 ", chunk_size=%" PRId64
           ", preload_nchunks=%" PRId64 ", threads=%" PRId64 ", shuffle=True)\n",
           search->space.batch_size, choice->setting.chunk_size, choice->setting.preload_nchunks,
           choice->setting.threads);
}

static void write_setting(cli_json *json, cli_setting setting)
{
    cli_json_integer(json, "chunk_size", setting.chunk_size);
    cli_json_integer(json, "preload_nchunks", setting.preload_nchunks);
    cli_json_integer(json, "threads", setting.threads);
}

static void write_figures(cli_json *json, const cli_space *space, const cli_tried *tried)
{
    const cli_outcome *outcome = &tried->outcome;
    cli_json_real(json, "samples_per_second", outcome->rate);
    cli_json_bool(json, "steady", outcome->steady);
    cli_json_real(json, "megabytes_per_second", outcome->rate * outcome->read_per_row / 1e6);
    cli_json_integer(json, "peak_memory_bytes", outcome->peak_memory);
    cli_json_integer(json, "allow_memory_bytes",
                     (int64_t)cli_setting_memory(space, tried->setting));
    cli_json_string(json, "limited_by", outcome->rate > 0 ? limit_of(outcome) : NULL);
}

void cli_tune_print_json(const cli_data *data, const cli_search *search)
{
    const cli_tried *choice = cli_search_choice(search);
    cli_json json = {0};
    cli_json_open(&json, NULL, '{');
    cli_json_open(&json, "arguments", '{');
    cli_json_integer(&json, "batch_size", search->space.batch_size);
    write_setting(&json, choice->setting);
    cli_json_bool(&json, "shuffle", true);
    cli_json_close(&json, '}');
    write_figures(&json, &search->space, choice);
    if (search->direct.rate > 0)
        cli_json_real(&json, "samples_per_second_with_direct_io", search->direct.rate);
    cli_json_string(&json, "x", data->x);
    cli_json_integer(&json, "rows", search->space.rows);
    cli_json_integer(&json, "trial_rows", data->trial_rows);
    cli_json_integer(&json, "stored_chunk_rows", search->space.stored_chunk_rows);
    cli_json_bool(&json, "cold", data->cache != CLI_WARM);
    cli_json_string(&json, "cache_reason", cache_reasons[data->cache]);
    advice list = advise(data, search, choice);
    cli_json_open(&json, "advice", '[');
    for (size_t i = 0; i < list.count; i++)
        cli_json_string(&json, NULL, list.lines[i]);
    cli_json_close(&json, ']');
    cli_json_open(&json, "trials", '[');
    for (size_t i = 0; i < search->count; i++) {
        cli_json_open(&json, NULL, '{');
        write_setting(&json, search->tried[i].setting);
        write_figures(&json, &search->space, &search->tried[i]);
        cli_json_close(&json, '}');
    }
    cli_json_close(&json, ']');
    cli_json_close(&json, '}');
}
