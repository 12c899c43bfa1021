/* A summary as aligned tables. */
#include <stdlib.h>

#include "common/grid.h"
#include "info/summary.h"

enum {
    CATEGORIES_SHOWN = 5,
    CATEGORY_BYTES_SHOWN = 32
};

/* A cell that is written in pieces. */
typedef struct {
    FILE *stream;
    char *text;
    size_t size;
} draft;

static FILE *begin_draft(draft *cell)
{
    cell->stream = cli_allocated(open_memstream(&cell->text, &cell->size));
    return cell->stream;
}

static void add_draft(cli_grid *grid, draft *cell)
{
    fclose(cell->stream);
    cli_grid_add(grid, "%s", (char *)cli_allocated(cell->text));
    free(cell->text);
}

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

    draft shape;
    fputs(cli_count(matrix->matrix.shape[0]).text, begin_draft(&shape));
    if (matrix->shapes_differ)
        fputs(" x mixed", shape.stream);
    for (int axis = 1; !matrix->shapes_differ && axis < matrix->matrix.ndim; axis++)
        fprintf(shape.stream, " x %s", cli_count(matrix->matrix.shape[axis]).text);
    add_draft(grid, &shape);

    cli_grid_add(grid, "%s", or_mixed(cli_summary_dtype(matrix)));
    cli_grid_add(grid, "%s",
                 cli_summary_counts_nonzeros(matrix) ? cli_count(matrix->matrix.nnz).text : "");
    cli_grid_add(grid, "%s%s", matrix->storage, matrix->storage_differs ? " (varies)" : "");
}

static void add_headings(cli_grid *grid, const char *const *headings)
{
    for (size_t i = 0; headings[i]; i++)
        cli_grid_add(grid, "%s", headings[i]);
}

static void print_matrices(const cli_summary *summary)
{
    static const char *const headings[] = {"matrix",    "layout",  "shape", "dtype",
                                           "non-zeros", "storage", NULL};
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
                add_headings(&readable, headings);
            add_matrix(&readable, matrix, annfeed_file_dataset_count(summary->file));
        }
    }
    fputs(readable.count > 0 ? "\n" : "\n  no readable matrix\n", stdout);
    cli_grid_flush(&readable);
    fputs(unreadable.count > 0 ? "\n" : "", stdout);
    cli_grid_flush(&unreadable);
}

/* Cuts a long name between two characters. */
static void write_shortened(FILE *stream, const char *text, size_t size)
{
    size_t at = 0;
    while (at < size && at < CATEGORY_BYTES_SHOWN) {
        cli_character character = cli_first_character(text + at, size - at);
        if (character.code == 0)
            fputs("\\x00", stream);
        else
            fwrite(text + at, 1, character.size, stream);
        at += character.size;
    }
    fputs(at < size ? "..." : "", stream);
}

static void write_label(FILE *stream, const annfeed_values *values, int64_t index)
{
    if (values->dtype == ANNFEED_STRING)
        write_shortened(stream, (const char *)values->data + values->offsets[index],
                        (size_t)(values->offsets[index + 1] - values->offsets[index]));
    else
        fputs(cli_summary_number(values, index).text, stream);
}

char *cli_summary_label(const annfeed_values *values, int64_t index)
{
    draft label;
    write_label(begin_draft(&label), values, index);
    fclose(label.stream);
    return cli_allocated(label.text);
}

static void write_categories(FILE *stream, const annfeed_column *column)
{
    const annfeed_values *categories = &column->categories;
    const char *separator = column->ordered ? " < " : ", ";
    fputs(cli_count(categories->length).text, stream);
    for (int64_t i = 0; i < categories->length && i < CATEGORIES_SHOWN; i++) {
        fputs(i == 0 ? ": " : separator, stream);
        write_label(stream, categories, i);
    }
    if (categories->length > CATEGORIES_SHOWN)
        fprintf(stream, "%s...", separator);
}

static void print_obs(const annfeed_table *obs)
{
    static const char *const headings[] = {"obs column", "type", "categories", NULL};
    if (annfeed_table_column_count(obs) == 0) {
        puts("\n  no obs columns");
        return;
    }
    cli_grid grid = {.alignment = "lll"};
    add_headings(&grid, headings);
    for (size_t i = 0; i < annfeed_table_column_count(obs); i++) {
        const annfeed_column *column = annfeed_table_column(obs, i);
        draft categories;
        begin_draft(&categories);
        if (column->kind == ANNFEED_COLUMN_CATEGORICAL) {
            cli_grid_add_pair(&grid, column->name, "categorical");
            write_categories(categories.stream, column);
        } else {
            cli_grid_add_pair(&grid, column->name, "%s%s",
                              column->kind == ANNFEED_COLUMN_NULLABLE ? "nullable " : "",
                              annfeed_dtype_name(column->dtype));
        }
        add_draft(&grid, &categories);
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
