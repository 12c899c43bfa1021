/* A list of genes in a text file, as people, spreadsheets, R and pandas save one. */
#ifndef ANNFEED_GENE_FILE_H
#define ANNFEED_GENE_FILE_H

#include "annfeed/common.h"

typedef struct annfeed_gene_file annfeed_gene_file;

/* Takes a name on each line, names on one line, or a column of a CSV or TSV table: the first,
 * unless it numbers the rows or the header says that another holds the genes. The path may be a
 * pipe. A list without names is an error. */
ANNFEED_API annfeed_status annfeed_gene_file_read(const char *path, annfeed_gene_file **file,
                                                  annfeed_error *error);
ANNFEED_API void annfeed_gene_file_free(annfeed_gene_file *file);

/* In the file's order, each once. */
ANNFEED_API annfeed_values annfeed_gene_file_names(const annfeed_gene_file *file);

/* For people: how many names were taken from where, and what was passed over. */
ANNFEED_API const char *annfeed_gene_file_account(const annfeed_gene_file *file);

#endif
