#include "output/grid.h"

#include <stdlib.h>
#include <string.h>

enum {
    GAP = 2
};

static void take_entry(cli_grid *grid, char *entry)
{
    grid->entries =
        cli_allocated(realloc(grid->entries, (grid->count + 1) * sizeof *grid->entries));
    grid->entries[grid->count++] = entry;
}

void cli_grid_add(cli_grid *grid, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    take_entry(grid, cli_vformat(format, arguments));
    va_end(arguments);
}

void cli_grid_add_pair(cli_grid *grid, const char *label, const char *format, ...)
{
    cli_grid_add(grid, "%s", label);
    va_list arguments;
    va_start(arguments, format);
    take_entry(grid, cli_vformat(format, arguments));
    va_end(arguments);
}

void cli_grid_add_row(cli_grid *grid, const char *const *texts)
{
    for (size_t column = 0; grid->alignment[column]; column++)
        cli_grid_add(grid, "%s", texts[column]);
}

void cli_grid_extend(cli_grid *grid, const char *separator, const char *text)
{
    char *start = grid->entries[--grid->count];
    cli_grid_add(grid, "%s%s%s", start, separator, text);
    free(start);
}

/* Spaces are owed until text follows them, so that no line ends in any. */
static void print_row(char **entries, const char *alignment, const size_t *widths)
{
    size_t owed = 0;
    for (size_t column = 0; alignment[column]; column++) {
        size_t slack = widths[column] - cli_print_escaped(NULL, entries[column]);
        bool right = alignment[column] == 'r';
        owed += GAP + (right ? slack : 0);
        if (entries[column][0] != '\0') {
            printf("%*s", (int)owed, "");
            cli_print_escaped(stdout, entries[column]);
            owed = 0;
        }
        owed += right ? 0 : slack;
    }
    putchar('\n');
}

void cli_grid_flush(cli_grid *grid)
{
    size_t columns = strlen(grid->alignment);
    size_t *widths = cli_allocated(calloc(columns, sizeof *widths));
    for (size_t i = 0; i < grid->count; i++) {
        size_t width = cli_print_escaped(NULL, grid->entries[i]);
        if (width > widths[i % columns])
            widths[i % columns] = width;
    }
    for (size_t i = 0; i + columns <= grid->count; i += columns)
        print_row(grid->entries + i, grid->alignment, widths);
    for (size_t i = 0; i < grid->count; i++)
        free(grid->entries[i]);
    free(grid->entries);
    free(widths);
    *grid = (cli_grid){.alignment = grid->alignment};
}
