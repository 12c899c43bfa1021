/* What a pass adds up from each batch.
 *
 * Threads divide a batch by genes, so every sum takes its values in stored order whatever their
 * number, and there is only one table of sums. */
#ifndef AF_STATS_TALLY_H
#define AF_STATS_TALLY_H

#include <math.h>

#include "stats/counts.h"

enum {
    AF_TALLY_ROWS = 4096, /* the most in a batch */
    AF_TALLY_BLOCK = 512,
};

typedef enum {
    AF_PASS_MOMENTS,
    AF_PASS_HISTOGRAMS,
    AF_PASS_CELLS,
    AF_PASS_KINDS
} af_pass_kind;

/* Without pointers, as workers are sent it. */
typedef struct {
    af_pass_kind kind;
    bool log1p;
    bool notes_range;
    double normalize_total;
    double missing_value; /* 0 for none */
    int64_t width;        /* the buckets of a histogram, or the sets of genes */
} af_pass_settings;

typedef struct {
    af_pass_settings settings;
    af_bytes guide; /* a table that the tally goes by */
} af_pass;

typedef struct {
    int64_t group;
    int64_t row;
} af_grouped_row;

/* One thread's share of a batch. */
typedef struct {
    const af_study *study;
    const af_pass *pass;
    const annfeed_matrix *x;
    const af_grouped_row *rows; /* ascending */
    int64_t row_count;
    int64_t rows_before; /* in this section */
    int64_t part;
    int64_t parts;
    int64_t first_gene;
    int64_t end_gene;
    void *result;
} af_share;

typedef struct {
    const char *stage;
    bool by_rows;  /* threads divide the rows instead */
    bool is_exact; /* the order of adding does not matter */
    size_t (*guide_bytes)(const af_study *study, const af_pass *pass);
    size_t (*result_bytes)(const af_study *study, const af_pass *pass, int64_t rows);
    void (*add)(const af_share *share);
    /* Adds a section's result. Without this function, those follow each other. */
    void (*merge)(void *total, const void *section, size_t bytes);
    /* Where in a result the sums of rows of counts go, which `add` may then not get; or NULL. */
    af_count_sums *(*count_sums)(const af_study *study, void *result);
} af_tally;

extern const af_tally af_moments_tally, af_histograms_tally, af_cells_tally;

/* Some positions in a batch's values. */
typedef struct {
    int64_t first;
    int64_t end;
} af_stretch;

/* The values of a row that belong to the share's genes. */
af_stretch af_share_of_row(const af_share *share, int64_t row);

typedef struct {
    int64_t count;
    int32_t genes[AF_TALLY_BLOCK];
    double values[AF_TALLY_BLOCK];
} af_value_block;

/* Takes the next non-zero values from the stretch; false once it is empty. */
bool af_take_values(const annfeed_matrix *x, af_stretch *stretch, af_value_block *block);

static inline bool af_is_missing(const af_pass *pass, double value)
{
    double missing = pass->settings.missing_value;
    return isnan(missing) ? isnan(value) : value == missing;
}

/* The gene with which that part of the batch begins, so that all have about as many values. */
int64_t af_first_gene_of_part(const annfeed_matrix *x, int64_t part, int64_t parts);

/* pass.c: reads all rows that take part, here or on workers. `result` starts as zeros. */
AF_MUST_USE annfeed_status af_run_pass(af_study *study, const af_pass *pass, void *result,
                                       annfeed_error *error);

#endif
