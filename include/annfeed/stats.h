/* Statistics of genes and of cells, and variable genes, computed on a loader's threads.
 *
 * Sums are in float64, and no result depends on the threads or workers. A gene that a row's input
 * did not measure is left out for that row. The columns that the source has as codes divide its
 * rows into groups; a row that lacks a value in one of them is left out. */
#ifndef ANNFEED_STATS_H
#define ANNFEED_STATS_H

#include "annfeed/shuffle.h"
#include "annfeed/source.h"

/* Named columns of numbers. */
typedef struct annfeed_statistics annfeed_statistics;

/* Has other processes do the reading. A pass over the rows is cut into sections of `section_rows`
 * rows, and each is given to annfeed_stats_section. Returning false ends the call with
 * ANNFEED_ERROR_CANCELLED. Both are called on the calling thread. */
typedef struct {
    bool (*begin)(void *context, const void *job, size_t job_size, int64_t section_rows);
    /* Waits for the next section's result, and copies it. */
    bool (*take)(void *context, void *result, size_t size);
    void *context;
} annfeed_stats_runner;

typedef struct {
    const uint8_t *mask; /* for each row: non-zero if it takes part; default: all */
    int threads;         /* default: annfeed_default_threads() */
    annfeed_observer observer;
    annfeed_stats_runner runner; /* default: this process reads */
} annfeed_stats_options;

typedef struct {
    double normalize_total; /* these two as for a loader */
    bool log1p;
    bool median_nonzero;  /* within 1%, and exact for whole numbers up to 256; takes more passes */
    double missing_value; /* unless it is 0, a stored value, or NaN, that counts as not measured */
} annfeed_gene_stats_options;

/* A row for each group and gene, group after group: n_measured, n_nonzero, sum, mean, var (with
 * n - 1) and perhaps median_nonzero. */
ANNFEED_API annfeed_status annfeed_gene_stats(annfeed_source *source,
                                              const annfeed_stats_options *options,
                                              const annfeed_gene_stats_options *wanted,
                                              annfeed_statistics **statistics,
                                              annfeed_error *error);

typedef struct {
    annfeed_selection names;
    const uint8_t *members; /* for each name and then each gene: non-zero if it is in that set */
} annfeed_gene_sets;

/* A row for each row that takes part: n_genes, total_counts, and pct_NAME for each set, which is
 * NaN if the row's input measured none of the set. It makes no groups. `sets` may be NULL. */
ANNFEED_API annfeed_status annfeed_cell_stats(annfeed_source *source,
                                              const annfeed_stats_options *options,
                                              const annfeed_gene_sets *sets,
                                              annfeed_statistics **statistics,
                                              annfeed_error *error);

/* A local regression of y on x, of degree 2. Returning false ends the call with
 * ANNFEED_ERROR_CANCELLED. */
typedef struct {
    bool (*fit)(void *context, const double *x, const double *y, int64_t count, double span,
                double *fitted);
    void *context;
    bool (*is_ready)(void *context); /* asked before any row is read; may be NULL */
} annfeed_loess;

typedef struct {
    const char *flavor;  /* "seurat_v3" (default), "seurat_v3_paper", "seurat" or "cell_ranger" */
    int64_t n_top_genes; /* default 2,000 */
    annfeed_loess loess; /* the first two flavours need it */
    double span;         /* of that; default 0.3 */
    double normalize_total; /* what the last two scale each row to; default 10,000 */
} annfeed_variable_genes_options;

/* From counts, a row for each gene: highly_variable, then the other columns that scanpy gives for
 * the flavour. The groups are the batches. */
ANNFEED_API annfeed_status annfeed_variable_genes(annfeed_source *source,
                                                  const annfeed_stats_options *options,
                                                  const annfeed_variable_genes_options *wanted,
                                                  annfeed_statistics **statistics,
                                                  annfeed_error *error);

ANNFEED_API size_t annfeed_statistics_column_count(const annfeed_statistics *statistics);
ANNFEED_API const char *annfeed_statistics_name(const annfeed_statistics *statistics,
                                                size_t column);

/* Of bool, int64 or float64. */
ANNFEED_API annfeed_values annfeed_statistics_column(const annfeed_statistics *statistics,
                                                     size_t column);

/* For annfeed_gene_stats: each group's int64 code in that column of annfeed_source_codes. The
 * groups are those that have a row, in the order of their codes. */
ANNFEED_API annfeed_values annfeed_statistics_groups(const annfeed_statistics *statistics,
                                                     size_t column);
ANNFEED_API void annfeed_statistics_free(annfeed_statistics *statistics);

/* On a worker, with the same source: does a runner's job for the section that starts at
 * `first_row`. Here the mask starts at that row too. The result is the only column, of uint8. */
ANNFEED_API annfeed_status annfeed_stats_section(annfeed_source *source,
                                                 const annfeed_stats_options *options,
                                                 annfeed_values job, int64_t first_row,
                                                 annfeed_statistics **result, annfeed_error *error);

#endif
