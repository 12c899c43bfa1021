/* Cells of text, printed escaped and in aligned columns. */
#ifndef CLI_COMMON_GRID_H
#define CLI_COMMON_GRID_H

#include <stddef.h>

#include "common/text.h"

typedef struct {
    const char *alignment; /* 'l' or 'r' for each column; the rest starts as zero */
    char **cells;
    size_t count;
} cli_grid;

/* Fills the next cell, row by row. */
void cli_grid_add(cli_grid *grid, const char *format, ...) CLI_PRINTF(2, 3);

/* Fills two cells: a label and its value. */
void cli_grid_add_pair(cli_grid *grid, const char *label, const char *format, ...) CLI_PRINTF(3, 4);

/* Fills a cell in each column. */
void cli_grid_add_row(cli_grid *grid, const char *const *texts);

/* Appends to the cell that was filled last. */
void cli_grid_extend(cli_grid *grid, const char *separator, const char *text);

/* Prints the grid on stdout, indented, and frees its cells. */
void cli_grid_flush(cli_grid *grid);

#endif
