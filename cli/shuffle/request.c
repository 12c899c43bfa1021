#include "shuffle/request.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "arguments/quantity.h"
#include "output/text.h"

/* The value's place among the ways, which end with NULL. */
static unsigned find_way(const char *name, const char *value, const char *const *ways,
                         const char *listed)
{
    for (unsigned way = 0; ways[way]; way++) {
        if (strcmp(value, ways[way]) == 0)
            return way;
    }
    CLI_REFUSE("%s takes %s, not '%s'", name, listed, value);
}

static void parse_merge(const char *name, const char *value, void *merge)
{
    static const char *const ways[] = {"same", "unique", "first", "only", NULL};
    *(annfeed_merge *)merge =
        ANNFEED_MERGE_SAME + find_way(name, value, ways, "same, unique, first or only");
}

static void parse_gene_order(const char *name, const char *value, void *order)
{
    find_way(name, value, (const char *const[]){"frequency", NULL}, "frequency");
    *(annfeed_gene_order *)order = ANNFEED_GENE_ORDER_FREQUENCY;
}

static void parse_repeated_genes(const char *name, const char *value, void *repeats)
{
    static const char *const ways[] = {"sum", "first", "unique", NULL};
    *(annfeed_repeated_genes *)repeats =
        ANNFEED_REPEATED_GENES_SUM + find_way(name, value, ways, "sum, first or unique");
}

static void parse_new_genes(const char *name, const char *value, void *adds)
{
    find_way(name, value, (const char *const[]){"add", NULL}, "add");
    *(bool *)adds = true;
}

static void parse_encoding(const char *name, const char *value, void *encoding)
{
    bool is_packed = strcmp(value, "packed") == 0;
    if (!is_packed && strcmp(value, "portable") != 0)
        CLI_REFUSE("%s takes portable or packed, not '%s'", name, value);
    *(annfeed_encoding *)encoding = is_packed ? ANNFEED_ENCODING_PACKED : ANNFEED_ENCODING_PORTABLE;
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

/* An option that names something for all inputs, or as FILE=NAME for one. */
typedef struct {
    const char *flag;
    const char *noun;
    const cli_list *values;
    size_t offset; /* of its text in an input */
} input_option;

static const char **text_in(annfeed_shuffle_input *input, input_option option)
{
    return (const char **)((char *)input + option.offset);
}

static void set_name(input_option option, const char **text, const char *name, const char *whose)
{
    if (*name == '\0')
        CLI_REFUSE("%s names no %s for %s", option.flag, option.noun, whose);
    if (*text && strcmp(*text, name) != 0)
        CLI_REFUSE("%s names both '%s' and '%s' for %s", option.flag, *text, name, whose);
    *text = name;
}

/* Both sides of FILE=NAME may hold a '=' of their own, so each is tried as the divider. */
static void choose_for_file(cli_input_index *index, input_option option, const char *choice)
{
    bool found = false;
    for (const char *sign = strchr(choice, '='); sign && !found; sign = strchr(sign + 1, '=')) {
        char file[PATH_MAX + 1];
        snprintf(file, sizeof file, "%.*s", (int)(sign - choice), choice);
        size_t count;
        const cli_named_input *named = cli_find_inputs(index, file, &count);
        for (size_t i = 0; i < count; i++)
            set_name(option, text_in(named[i].input, option), sign + 1, named[i].input->path);
        found = count > 0;
    }
    if (!found)
        CLI_REFUSE("%s %s: '%.*s' is not one of the inputs", option.flag, choice,
                   (int)(strrchr(choice, '=') - choice), choice);
}

static void choose_for_inputs(cli_input_index *index, input_option option)
{
    const char *general = NULL;
    for (size_t i = 0; i < option.values->count; i++) {
        const char *choice = option.values->items[i];
        if (strchr(choice, '='))
            choose_for_file(index, option, choice);
        else
            set_name(option, &general, choice, "the inputs");
    }
    for (size_t i = 0; i < index->count; i++)
        if (!*text_in(&index->inputs[i], option))
            *text_in(&index->inputs[i], option) = general;
}

static void list_inputs(cli_shuffle_request *request, cli_paths paths)
{
    request->inputs = cli_allocated(calloc(paths.count, sizeof *request->inputs));
    request->input_count = paths.count;
    for (size_t i = 0; i < paths.count; i++)
        request->inputs[i].path = paths.items[i];
    cli_input_index index = {request->inputs, .count = paths.count};
    choose_for_inputs(
        &index, (input_option){"--x", "matrix", &request->x, offsetof(annfeed_shuffle_input, x)});
    choose_for_inputs(&index, (input_option){"--var-names", "column", &request->var_names,
                                             offsetof(annfeed_shuffle_input, var_names)});
    cli_choices_apply(&request->choices, &index, &request->options);
    cli_input_index_free(&index);
}

void cli_shuffle_request_parse(char **arguments, cli_shuffle_request *request)
{
    *request = (cli_shuffle_request){0};
    annfeed_shuffle_options *settings = &request->options;
    static const char *output;
    static cli_list output_options;
    cli_parquet *parquet = &request->parquet;
    cli_seed seed = {0};
    cli_extent shard = {0};
    cli_extent dataset = {0};
    int64_t threads = 0;
    const cli_option options[] = {
        {"--output", "PATH", "the collection to write", .text = &output, .short_name = "-o"},
        {"--output-storage-option", "KEY=VALUE", "+ for its URL, in place of --storage-option",
         .parse = cli_parse_storage_option, .into = &output_options},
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
        {"--var-names", "[FILE=]COLUMN", "+ the var column that names the genes",
         .list = &request->var_names},
        {"--repeated-genes", "WAY", "for genes with one name: sum, first or unique",
         .parse = parse_repeated_genes, .into = &settings->repeated_genes},
        {"--new-genes", "add", "on an append, keep genes that the collection lacks",
         .parse = parse_new_genes, .into = &settings->add_new_genes},
        {"--dtype", "TYPE", "of X and the layers, such as float32", .text = &settings->dtype},
        {"--gene-order", "frequency", "put the commonest genes first, which saves space",
         .parse = parse_gene_order, .into = &settings->gene_order},
        {"--obs", "COLUMN", "+ keep only this obs column; '' for none", .list = &request->obs},
        {"--array", "ELEMENT", "+ keep only this, as layers/NAME or mod/NAME/X; '' for none",
         .list = &request->arrays},
        {"--rename-obs", "OLD=NEW", "+ rename an obs column, before all else",
         .list = &request->choices.renames},
        {"--assign", "[FILE:]COLUMN=VALUE", "+ a constant obs column",
         .list = &request->choices.constants},
        {"--where", "CONDITION", "+ keep rows with COLUMN=VALUE, >=START or <STOP",
         .list = &request->choices.where},
        {"--exclude", "CONDITION", "+ drop such rows; & joins several columns",
         .list = &request->choices.exclude},
        {"--min-genes", "N", "drop rows with fewer genes above zero", .count = &settings->min_genes,
         INT32_MAX},
        {"--min-counts", "N", "drop rows whose values add up to less", .parse = cli_parse_threshold,
         .into = &settings->min_counts},
        {"--parquet-names", "FILE", "the Parquet table of genes, which Parquet inputs need",
         .text = &parquet->names},
        {"--parquet-names-column", "COLUMN", "the names in it (default: ensembl_id)",
         .text = &parquet->names_column},
        {"--parquet-token-column", "COLUMN", "the tokens in it (default: token_id)",
         .text = &parquet->token_column},
        {"--parquet-genes", "COLUMN", "each cell's list of tokens (default: genes)",
         .text = &parquet->genes},
        {"--parquet-values", "COLUMN", "its list of values (default: expressions)",
         .text = &parquet->values},
        {"--parquet-obs-names", "COLUMN", "the names of the cells", .text = &parquet->obs_names},
        {"--merge", "WAY", "var columns to keep: same, unique, first or only", .parse = parse_merge,
         .into = &settings->merge},
        {"--memory", "SIZE", "the most to hold (default: 4GB, or half of all)",
         .parse = cli_parse_size, .into = &settings->memory},
        {"--threads", "N", "threads that do the work (default: by the cores)", .count = &threads,
         1024},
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
    cli_paths paths = cli_parse(&cli_shuffle, options, arguments);
    if (!output || output[0] == '\0')
        CLI_REFUSE("name the collection to write with -o, as in -o shuffled.zarr");
    if (request->gene_column && !request->gene_file)
        CLI_REFUSE("--genes-column needs a file; name it with --genes");
    request->paths = paths;
    request->output_place =
        cli_paths_of((cli_texts){&output, 1},
                     output_options.count ? (cli_texts){output_options.items, output_options.count}
                                          : paths.storage_options);
    request->output = request->output_place.items[0];
    list_inputs(request, paths);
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
}

void cli_shuffle_request_free(cli_shuffle_request *request)
{
    free(request->inputs);
    free(request->x.items);
    free(request->var_names.items);
    free(request->groupby.items);
    free(request->obs.items);
    free(request->arrays.items);
    cli_choices_free(&request->choices);
}
