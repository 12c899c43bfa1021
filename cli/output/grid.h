/* Entries of text, printed escaped and in aligned columns. */
#ifndef CLI_OUTPUT_GRID_H
#define CLI_OUTPUT_GRID_H

#include <stddef.h>

#include "output/text.h"

typedef struct {
    const char *alignment; /* 'l' or 'r' for each column; the rest starts as zero */
    char **entries;
    size_t count;
} cli_grid;

/* Fills the next entry, row by row. */
void cli_grid_add(cli_grid *grid, const char *format, ...) CLI_PRINTF(2, 3);

/* Fills two entries: a label and its value. */
void cli_grid_add_pair(cli_grid *grid, const char *label, const char *format, ...) CLI_PRINTF(3, 4);

/* Fills an entry in each column. */
void cli_grid_add_row(cli_grid *grid, const char *const *texts);

/* Appends to the entry that was filled last. */
void cli_grid_extend(cli_grid *grid, const char *separator, const char *text);

/* Prints the grid on stdout, indented, and frees its entries. */
void cli_grid_flush(cli_grid *grid);

#endif
