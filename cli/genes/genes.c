/* annfeed genes: statistics of each gene, or the variable ones, as CSV. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "genes/csv.h"
#include "measure/stream.h"
#include "output/progress.h"
#include "package/services.h"
#include "shuffle/choices.h"

typedef struct {
    cli_paths paths;
    const char *output;
    const char *gene_file, *gene_column;
    annfeed_dataset_options reading;
    int64_t threads;
    cli_choices choices;
    annfeed_row_filter filter;
    cli_list by;
    annfeed_gene_stats_options statistics;
    annfeed_variable_genes_options variable;
    bool as_list;
} request;

static void parse_missing_value(const char *name, const char *value, void *number)
{
    char *end;
    *(double *)number = strtod(value, &end);
    if (*end || *(double *)number == 0)
        CLI_REFUSE("%s takes a number other than 0, such as -1, not '%s'", name, value);
}

static void check(const request *self)
{
    const annfeed_variable_genes_options *variable = &self->variable;
    if (!variable->n_top_genes && (variable->flavor || variable->span != 0 || self->as_list))
        CLI_REFUSE("--flavor, --span and --list are for variable genes; add --variable N");
    if (variable->n_top_genes && (self->statistics.log1p || self->statistics.median_nonzero))
        CLI_REFUSE("--variable takes counts, and goes with neither --log1p nor --median-nonzero");
    if (variable->n_top_genes && self->statistics.missing_value != 0)
        CLI_REFUSE("--variable takes counts, and does not go with --missing-value");
    if (self->gene_column && !self->gene_file)
        CLI_REFUSE("--genes-column needs a file; name it with --genes");
    for (size_t i = 0; self->output && i < self->paths.count; i++) {
        if (cli_is_same_file(self->output, self->paths.items[i]))
            CLI_REFUSE("%s is an input; give -o another name", self->output);
    }
}

static void parse(char **arguments, request *self)
{
    const cli_option options[] = {
        {"--output", "FILE", "the file to write (default: the standard output)",
         .text = &self->output, .short_name = "-o"},
        cli_x_option(&self->reading.x),
        {"--genes", "FILE", "only the genes listed in this text or CSV file",
         .text = &self->gene_file},
        {"--genes-column", "COLUMN", "the heading or number of their column in that file",
         .text = &self->gene_column},
        {"--where", "CONDITION", "+ count rows with COLUMN=VALUE, >=START or <STOP",
         .list = &self->choices.where},
        {"--exclude", "CONDITION", "+ leave out such rows; & joins several columns",
         .list = &self->choices.exclude},
        {"--by", "COLUMN", "+ an obs column that makes the groups, or batches", .list = &self->by},
        {"--normalize-total", "SUM", "scale each row to this sum first",
         .parse = cli_parse_threshold, .into = &self->statistics.normalize_total},
        {"--log1p", NULL, "then take log(1 + x)", .flag = &self->statistics.log1p},
        {"--median-nonzero", NULL, "add the median of the non-zero values, within 1%",
         .flag = &self->statistics.median_nonzero},
        {"--missing-value", "NUMBER", "count this value, such as -1, as not measured",
         .parse = parse_missing_value, .into = &self->statistics.missing_value},
        {"--variable", "N", "find the N most variable genes instead",
         .count = &self->variable.n_top_genes, INT32_MAX},
        {"--flavor", "NAME", "seurat_v3, seurat_v3_paper, seurat or cell_ranger",
         .text = &self->variable.flavor},
        {"--span", "SHARE", "of the genes in each loess fit (default: 0.3)",
         .parse = cli_parse_threshold, .into = &self->variable.span},
        {"--list", NULL, "write only the names of the variable genes", .flag = &self->as_list},
        {"--threads", "N", "threads that do the work (default: by the cores)",
         .count = &self->threads, 1024},
        cli_allow_files_option(&self->reading.allow_files),
        {0},
    };
    self->paths = cli_parse(&cli_genes, options, arguments);
    check(self);
    annfeed_shuffle_options chosen = {0};
    cli_choices_apply(&self->choices, &(cli_input_index){0}, &chosen);
    self->filter = chosen.filter;
    self->variable.normalize_total = self->statistics.normalize_total;
    self->variable.loess = cli_loess();
}

static void list_columns(annfeed_conditions conditions, cli_list *columns)
{
    for (size_t i = 0; i < conditions.count; i++) {
        for (size_t j = 0; j < conditions.items[i].column_count; j++)
            cli_list_add(columns, conditions.items[i].columns[j]);
    }
}

static annfeed_source *open_source(const request *self)
{
    cli_list columns = {0};
    list_columns(self->filter.where, &columns);
    list_columns(self->filter.exclude, &columns);
    annfeed_dataset_options reading = self->reading;
    reading.obs = (annfeed_selection){true, columns.items, columns.count};
    annfeed_source_options joining = {ANNFEED_GENES_UNION,
                                      .codes = {true, self->by.items, self->by.count}};
    annfeed_gene_file *file = NULL;
    if (self->gene_file) {
        file = cli_read_gene_file(self->gene_file, self->gene_column);
        joining.join = ANNFEED_GENES_LISTED;
        joining.genes = annfeed_gene_file_names(file);
    }
    annfeed_source *source = cli_open_source(self->paths, reading, &joining);
    annfeed_gene_file_free(file);
    free((void *)columns.items);
    return source;
}

static annfeed_statistics *compute(const request *self, annfeed_source *source)
{
    annfeed_error error;
    uint8_t *mask = NULL;
    if (self->filter.where.count + self->filter.exclude.count > 0) {
        mask = cli_lasting(malloc((size_t)annfeed_source_matrix(source).shape[0]));
        cli_require(annfeed_table_mask(annfeed_source_obs(source), self->filter, mask, &error),
                    &error);
    }
    cli_progress bar;
    annfeed_stats_options options = {mask, (int)self->threads,
                                     .observer = cli_progress_observe(&bar)};
    annfeed_statistics *found;
    annfeed_status status =
        self->variable.n_top_genes
            ? annfeed_variable_genes(source, &options, &self->variable, &found, &error)
            : annfeed_gene_stats(source, &options, &self->statistics, &found, &error);
    cli_progress_end(&bar);
    if (status == ANNFEED_ERROR_CANCELLED)
        cli_explain_loess(&error);
    cli_require(status, &error);
    return found;
}

static void write_results(const request *self, const annfeed_source *source,
                          const annfeed_statistics *found)
{
    FILE *stream = self->output ? fopen(self->output, "we") : stdout;
    if (!stream)
        CLI_FAIL("%s: cannot write it: %s", self->output, strerror(errno));
    if (self->as_list)
        cli_write_chosen(stream, source, found);
    else
        cli_write_statistics(stream, source, found, self->by.count && !self->variable.n_top_genes);
    if (self->output && (ferror(stream) | fclose(stream)))
        CLI_FAIL("%s: cannot write it: %s", self->output, strerror(errno));
}

static cli_exit run(char **arguments)
{
    request self = {0};
    parse(arguments, &self);
    annfeed_source *source = open_source(&self);
    annfeed_statistics *found = compute(&self, source);
    write_results(&self, source, found);
    annfeed_statistics_free(found);
    annfeed_source_free(source);
    cli_choices_free(&self.choices);
    free((void *)self.by.items);
    return CLI_SUCCESS;
}

const cli_command cli_genes = {
    .name = "genes",
    .summary = "write statistics of each gene, or the most variable ones",
    .description =
        "Joins the paths by gene name, and writes each gene's counts, sum, mean and variance\n"
        "as CSV. Or it lists variable genes, for 'annfeed shuffle --genes':\n\n"
        "  annfeed genes atlas.zarr --variable 2000 --by donor --list -o genes.csv\n\n"
        "The default flavor is seurat_v3. Options marked + may be repeated.",
    .run = run,
};
