#include "shuffle/inputs.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text);
    return length >= strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

static bool has_file(const char *folder, const char *pattern)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, pattern);
    glob_t found;
    bool has = glob(path, GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return has;
}

static bool is_parquet(const char *path)
{
    return ends_with(path, ".parquet") || ends_with(path, ".pq") ||
           (has_file(path, "*.{parquet,pq}") && !has_file(path, "{zarr.json,.zgroup}"));
}

typedef struct {
    annfeed_shuffle_input *items;
    size_t count;
} input_list;

static annfeed_shuffle_input *add_inputs(input_list *list, size_t count)
{
    list->count += count;
    list->items = cli_allocated(realloc(list->items, list->count * sizeof *list->items));
    return list->items + list->count - count;
}

static void add_files(const cli_shuffle_request *request, size_t first, size_t count,
                      input_list *list)
{
    annfeed_error error;
    annfeed_store **stores = cli_lasting(calloc(count, sizeof(annfeed_store *)));
    cli_require(cli_open_stores(cli_some_paths(request->paths, first, count), stores, &error),
                &error);
    annfeed_shuffle_input *added = add_inputs(list, count);
    for (size_t i = 0; i < count; i++) {
        added[i] = request->inputs[first + i];
        added[i].store = stores[i];
    }
}

static void add_parquet(const cli_shuffle_request *request, size_t first, size_t count,
                        input_list *list)
{
    const cli_services *package = cli_package("Parquet", "parquet");
    cli_paths paths = cli_some_paths(request->paths, first, count);
    if (!request->parquet.names)
        CLI_REFUSE("%s: Parquet needs its table of genes; name that with --parquet-names",
                   paths.items[0]);
    cli_parquet_file *files;
    size_t file_count;
    annfeed_error error;
    cli_require(package->open_parquet((cli_texts){paths.given, count}, paths.storage_options,
                                      &request->parquet, &request->options, &files, &file_count,
                                      &error),
                &error);
    annfeed_shuffle_input *added = add_inputs(list, file_count);
    for (size_t i = 0; i < file_count; i++) {
        added[i] = request->inputs[first + files[i].path];
        added[i].stream = files[i].stream;
        added[i].label = files[i].stream->name;
        added[i].path = NULL;
    }
}

void cli_shuffle_open_inputs(cli_shuffle_request *request)
{
    input_list list = {0};
    const char *const *paths = request->paths.items;
    /* Neighbours of one kind are opened together. */
    for (size_t first = 0, end = 1; first < request->input_count; first = end++) {
        bool are_parquet = is_parquet(paths[first]);
        while (end < request->input_count && is_parquet(paths[end]) == are_parquet)
            end++;
        (are_parquet ? add_parquet : add_files)(request, first, end - first, &list);
    }
    free(request->inputs);
    request->inputs = list.items;
    request->input_count = list.count;
    annfeed_error error;
    cli_require(cli_open_stores(request->output_place, &request->options.store, &error), &error);
}
