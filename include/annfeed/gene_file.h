/* A list of genes in a text file, as people, spreadsheets, R and pandas save one. */
#ifndef ANNFEED_GENE_FILE_H
#define ANNFEED_GENE_FILE_H

#include "annfeed/common.h"

typedef struct annfeed_gene_file annfeed_gene_file;

/* Takes a name on each line, names on one line, or a column of a CSV or TSV table: the one headed
 * "gene", or else the only one that does not hold numbers. Any other table is an error, and so is a
 * list without names. A title or another heading counts as a name. The path may be a pipe. */
ANNFEED_API annfeed_status annfeed_gene_file_read(const char *path, annfeed_gene_file **file,
                                                  annfeed_error *error);

/* `column` is a heading in any case, a number from 1, or NULL for the choice above. */
ANNFEED_API annfeed_status annfeed_gene_file_read_column(const char *path, const char *column,
                                                         annfeed_gene_file **file,
                                                         annfeed_error *error);
ANNFEED_API void annfeed_gene_file_free(annfeed_gene_file *file);

/* In the file's order, each once. */
ANNFEED_API annfeed_values annfeed_gene_file_names(const annfeed_gene_file *file);

/* For people: how many names were taken from where. */
ANNFEED_API const char *annfeed_gene_file_account(const annfeed_gene_file *file);

/* Whether a spreadsheet would take the name for a formula, or a reader would trim it. In a CSV file
 * such a name goes after an apostrophe, which reading takes off again. */
ANNFEED_API bool annfeed_name_needs_apostrophe(const char *name);

#endif
