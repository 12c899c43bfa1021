/* Statistics of genes as CSV, in which a spreadsheet takes no name for a formula. */
#ifndef CLI_GENES_CSV_H
#define CLI_GENES_CSV_H

#include <stdio.h>

#include "annfeed/annfeed.h"

/* A line for each row of the statistics: its group if `has_groups`, its gene, and its numbers. */
void cli_write_statistics(FILE *stream, const annfeed_source *source,
                          const annfeed_statistics *statistics, bool has_groups);

/* The genes for which the first column is true, under the heading "gene". */
void cli_write_chosen(FILE *stream, const annfeed_source *source,
                      const annfeed_statistics *statistics);

#endif
