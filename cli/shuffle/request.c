#include "shuffle/request.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "arguments/quantity.h"
#include "output/text.h"

static bool parse_merge(const char *name, const char *value, void *merge)
{
    static const char *const ways[] = {
        [ANNFEED_MERGE_SAME] = "same",
        [ANNFEED_MERGE_UNIQUE] = "unique",
        [ANNFEED_MERGE_FIRST] = "first",
        [ANNFEED_MERGE_ONLY] = "only",
    };
    for (annfeed_merge way = ANNFEED_MERGE_SAME; way <= ANNFEED_MERGE_ONLY; way++) {
        if (strcmp(value, ways[way]) == 0) {
            *(annfeed_merge *)merge = way;
            return true;
        }
    }
    cli_complain("%s takes same, unique, first or only, not '%s'", name, value);
    return false;
}

static bool parse_encoding(const char *name, const char *value, void *encoding)
{
    bool is_packed = strcmp(value, "packed") == 0;
    if (!is_packed && strcmp(value, "portable") != 0) {
        cli_complain("%s takes portable or packed, not '%s'", name, value);
        return false;
    }
    *(annfeed_encoding *)encoding = is_packed ? ANNFEED_ENCODING_PACKED : ANNFEED_ENCODING_PORTABLE;
    return true;
}

/* An empty name adds nothing, which is the way to choose none. */
static annfeed_selection as_selection(cli_list *list)
{
    annfeed_selection selection = {.only = list->count > 0, .names = list->items};
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i][0] != '\0')
            list->items[selection.count++] = list->items[i];
    return selection;
}

static bool is_same_file(const char *a, const char *b)
{
    char first_path[PATH_MAX];
    char second_path[PATH_MAX];
    struct stat first;
    struct stat second;
    /* By name first, as a FUSE mount may give one file two numbers. */
    if (strcmp(a, b) == 0 || (realpath(a, first_path) && realpath(b, second_path) &&
                              strcmp(first_path, second_path) == 0))
        return true;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool set_x(const char **x, const char *element, const char *whose)
{
    if (*element == '\0') {
        cli_complain("--x names no matrix for %s", whose);
        return false;
    }
    if (*x && strcmp(*x, element) != 0) {
        cli_complain("--x names both '%s' and '%s' for %s", *x, element, whose);
        return false;
    }
    *x = element;
    return true;
}

/* Both sides of FILE=ELEMENT may hold a '=' of their own, so each is tried as the divider. */
static bool choose_for_file(cli_shuffle_request *request, const char *choice)
{
    for (const char *sign = strchr(choice, '='); sign; sign = strchr(sign + 1, '=')) {
        char *file = cli_allocated(strndup(choice, (size_t)(sign - choice)));
        bool found = false;
        bool valid = true;
        for (size_t i = 0; valid && i < request->input_count; i++) {
            annfeed_shuffle_input *input = &request->inputs[i];
            if (is_same_file(file, input->path)) {
                found = true;
                valid = set_x(&input->x, sign + 1, input->path);
            }
        }
        free(file);
        if (found)
            return valid;
    }
    cli_complain("--x %s: '%.*s' is not one of the inputs", choice,
                 (int)(strrchr(choice, '=') - choice), choice);
    return false;
}

static bool list_inputs(cli_shuffle_request *request, cli_paths paths)
{
    request->inputs = cli_allocated(calloc(paths.count, sizeof *request->inputs));
    request->input_count = paths.count;
    for (size_t i = 0; i < paths.count; i++)
        request->inputs[i].path = paths.items[i];
    const char *general = NULL;
    for (size_t i = 0; i < request->x.count; i++) {
        const char *choice = request->x.items[i];
        if (strchr(choice, '=') ? !choose_for_file(request, choice)
                                : !set_x(&general, choice, "the inputs"))
            return false;
    }
    for (size_t i = 0; i < paths.count; i++)
        if (!request->inputs[i].x)
            request->inputs[i].x = general;
    return true;
}

static bool is_complete(const cli_shuffle_request *request)
{
    if (!request->output || request->output[0] == '\0')
        cli_complain("name the collection to write with -o, as in -o shuffled.zarr");
    else if (request->gene_column && !request->gene_file)
        cli_complain("--genes-column needs a file; name it with --genes");
    else
        return true;
    return false;
}

bool cli_shuffle_request_parse(char **arguments, cli_shuffle_request *request, cli_exit *result)
{
    *request = (cli_shuffle_request){0};
    annfeed_shuffle_options *settings = &request->options;
    cli_seed seed = {0};
    cli_extent shard = {0};
    cli_extent dataset = {0};
    int64_t threads = annfeed_default_threads();
    const cli_option options[] = {
        {"--output", "PATH", "the collection to write", .text = &request->output,
         .short_name = "-o"},
        {"--append", NULL, "add to an existing collection, and shuffle all of it",
         .flag = &settings->append},
        {"--allow-repeats", NULL, "take an input whose rows are already there",
         .flag = &settings->allow_repeats},
        {"--seed", "N", "fixes the order (default: a fresh one)", .parse = cli_parse_seed,
         .into = &seed},
        {"--keep-order", NULL, "join the inputs without shuffling", .flag = &settings->keep_order},
        {"--groupby", "COLUMN", "+ sort each dataset by this obs column; '' for none",
         .list = &request->groupby},
        {"--x", "[FILE=]ELEMENT", "+ the matrix, such as raw/X, of all inputs or of one",
         .list = &request->x},
        {"--genes", "FILE", "keep the genes listed in this text or CSV file",
         .text = &request->gene_file},
        {"--genes-column", "COLUMN", "the heading or number of their column in that file",
         .text = &request->gene_column},
        {"--obs", "COLUMN", "+ keep only this obs column; '' for none", .list = &request->obs},
        {"--array", "ELEMENT", "+ keep only layers/NAME, obsm/NAME or raw; '' for none",
         .list = &request->arrays},
        {"--merge", "WAY", "var columns to keep: same, unique, first or only", .parse = parse_merge,
         .into = &settings->merge},
        {"--memory", "SIZE", "the most to hold (default: 4GB, or half of all)",
         .parse = cli_parse_size, .into = &settings->memory},
        {"--threads", "N", "threads that do the work", .count = &threads, 1024},
        {"--tmp-dir", "DIR", "for temporary files (default: in the output)",
         .text = &settings->tmp_dir},
        {"--encoding", "NAME", "portable (default), or packed: needs annfeed to open",
         .parse = parse_encoding, .into = &settings->encoding},
        {"--chunk-rows", "N", "rows compressed together (default: 64, fewer if wide)",
         .count = &settings->chunk_rows, INT32_MAX},
        {"--shard-size", "ROWS|SIZE", "of one file, decoded (default: 1GB)",
         .parse = cli_parse_extent, .into = &shard},
        {"--dataset-size", "ROWS|SIZE", "of one dataset, decoded (default: 20GB)",
         .parse = cli_parse_extent, .into = &dataset},
        cli_allow_files_option(&settings->allow_files),
        {"--json", NULL, "print the summary as a JSON object", .flag = &request->as_json},
        {0},
    };
    cli_paths paths;
    if (!cli_parse(&cli_shuffle, options, arguments, &paths, result))
        return false;
    settings->has_seed = seed.given;
    settings->seed = seed.value;
    settings->groupby = as_selection(&request->groupby);
    settings->obs = as_selection(&request->obs);
    settings->arrays = as_selection(&request->arrays);
    settings->shard_rows = shard.rows;
    settings->shard_bytes = shard.bytes;
    settings->dataset_rows = dataset.rows;
    settings->dataset_bytes = dataset.bytes;
    settings->threads = (int)threads;
    if (is_complete(request) && list_inputs(request, paths))
        return true;
    *result = cli_wrong_usage(&cli_shuffle);
    return false;
}

void cli_shuffle_request_free(cli_shuffle_request *request)
{
    free(request->inputs);
    free(request->x.items);
    free(request->groupby.items);
    free(request->obs.items);
    free(request->arrays.items);
}
