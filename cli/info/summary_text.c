/* A summary as aligned tables. */
#include <string.h>

#include "info/summary.h"
#include "output/grid.h"

enum {
    CATEGORIES_SHOWN = 5,
    LABEL_BYTES = 32, /* the rest is cut off between two characters */
};

static void print_overview(const cli_summary *summary)
{
    bool collection = annfeed_file_is_collection(summary->file);
    cli_grid grid = {.alignment = "ll"};
    cli_grid_add_pair(&grid, "format", "%s%s", annfeed_file_format(summary->file),
                      collection ? " collection" : "");
    if (collection)
        cli_grid_add_pair(&grid, "datasets", "%zu", annfeed_file_dataset_count(summary->file));
    cli_grid_add_pair(&grid, "rows", "%s", cli_count(annfeed_table_row_count(summary->obs)).text);
    cli_grid_flush(&grid);
}

static const char *or_mixed(const char *name)
{
    return name ? name : "mixed";
}

static void add_matrix(cli_grid *grid, const cli_matrix_summary *matrix, size_t datasets)
{
    if (matrix->datasets == datasets)
        cli_grid_add(grid, "%s", matrix->element);
    else
        cli_grid_add(grid, "%s (in %zu of %zu)", matrix->element, matrix->datasets, datasets);
    cli_grid_add(grid, "%s", or_mixed(cli_summary_layout(matrix)));

    cli_grid_add(grid, "%s%s", cli_count(matrix->matrix.shape[0]).text,
                 matrix->shapes_differ ? " x mixed" : "");
    for (int axis = 1; !matrix->shapes_differ && axis < matrix->matrix.ndim; axis++)
        cli_grid_extend(grid, " x ", cli_count(matrix->matrix.shape[axis]).text);

    cli_grid_add(grid, "%s", or_mixed(cli_summary_dtype(matrix)));
    cli_grid_add(grid, "%s",
                 cli_summary_counts_nonzeros(matrix) ? cli_count(matrix->matrix.nnz).text : "");
    cli_grid_add(grid, "%s%s", matrix->storage, matrix->storage_differs ? " (varies)" : "");
}

static void print_matrices(const cli_summary *summary)
{
    static const char *const headings[] = {"matrix", "layout",    "shape",
                                           "dtype",  "non-zeros", "storage"};
    cli_grid readable = {.alignment = "llllrl"};
    cli_grid unreadable = {.alignment = "ll"};
    for (size_t i = 0; i < summary->matrix_count; i++) {
        const cli_matrix_summary *matrix = &summary->matrices[i];
        if (matrix->problem) {
            if (unreadable.count == 0)
                cli_grid_add_pair(&unreadable, "unreadable", "why");
            cli_grid_add_pair(&unreadable, matrix->element, "%s", matrix->problem);
        } else {
            if (readable.count == 0)
                cli_grid_add_row(&readable, headings);
            add_matrix(&readable, matrix, annfeed_file_dataset_count(summary->file));
        }
    }
    fputs(readable.count > 0 ? "\n" : "\n  no readable matrix\n", stdout);
    cli_grid_flush(&readable);
    fputs(unreadable.count > 0 ? "\n" : "", stdout);
    cli_grid_flush(&unreadable);
}

cli_figure cli_summary_label(const annfeed_values *values, int64_t index)
{
    if (values->dtype != ANNFEED_STRING)
        return cli_summary_number(values, index);
    const char *text = (const char *)values->data + values->offsets[index];
    size_t size = (size_t)(values->offsets[index + 1] - values->offsets[index]);
    cli_figure label;
    _Static_assert(sizeof label.text >= LABEL_BYTES * sizeof "\\x00", "room for escapes");
    char *end = label.text;
    size_t at = 0;
    while (at < size && at < LABEL_BYTES) {
        cli_character character = cli_first_character(text + at, size - at);
        end = character.code == 0 ? stpcpy(end, "\\x00") : stpncpy(end, text + at, character.size);
        at += character.size;
    }
    (void)stpcpy(end, at < size ? "..." : "");
    return label;
}

static void add_categories(cli_grid *grid, const annfeed_column *column)
{
    const annfeed_values *categories = &column->categories;
    const char *separator = column->ordered ? " < " : ", ";
    cli_grid_add_pair(grid, "categorical", "%s", cli_count(categories->length).text);
    for (int64_t i = 0; i < categories->length && i < CATEGORIES_SHOWN; i++)
        cli_grid_extend(grid, i == 0 ? ": " : separator, cli_summary_label(categories, i).text);
    if (categories->length > CATEGORIES_SHOWN)
        cli_grid_extend(grid, separator, "...");
}

static void print_obs(const annfeed_table *obs)
{
    static const char *const headings[] = {"obs column", "type", "categories"};
    if (annfeed_table_column_count(obs) == 0) {
        puts("\n  no obs columns");
        return;
    }
    cli_grid grid = {.alignment = "lll"};
    cli_grid_add_row(&grid, headings);
    for (size_t i = 0; i < annfeed_table_column_count(obs); i++) {
        const annfeed_column *column = annfeed_table_column(obs, i);
        cli_grid_add(&grid, "%s", column->name);
        if (column->kind == ANNFEED_COLUMN_CATEGORICAL) {
            add_categories(&grid, column);
        } else {
            cli_grid_add(&grid, "%s%s", column->kind == ANNFEED_COLUMN_NULLABLE ? "nullable " : "",
                         annfeed_dtype_name(column->dtype));
            cli_grid_add(&grid, "%s", "");
        }
    }
    putchar('\n');
    cli_grid_flush(&grid);
}

void cli_summary_print_text(const cli_summary *summary)
{
    cli_print_escaped(stdout, summary->path);
    putchar('\n');
    print_overview(summary);
    print_matrices(summary);
    print_obs(summary->obs);
}
