/* What the flavours of variable genes share. */
#ifndef AF_STATS_VARIABLE_RANKING_H
#define AF_STATS_VARIABLE_RANKING_H

#include "stats/moments.h"

typedef struct {
    double first; /* lower comes earlier, and NaN last */
    double second;
    int64_t gene; /* settles ties */
} af_ranked_gene;

void af_rank_genes(af_ranked_gene *genes, int64_t count);

void af_sort_numbers(double *numbers, int64_t count);

/* Sorts them too. NaN if there are none. */
double af_median(double *numbers, int64_t count);

/* What a flavour works with. */
typedef struct {
    af_study *study;
    annfeed_variable_genes_options wanted;
    bool has_batches;
    annfeed_statistics *table;
    bool *is_chosen;         /* its first column */
    af_ranked_gene *ranking; /* room for each gene */
    double *numbers;         /* room for three numbers a gene, or one a batch */
} af_gene_choice;

/* Ranks all genes by `ranking`, and chooses the first of those that some row measured. */
void af_choose_first(const af_gene_choice *choice);

/* The flavours, each with a variant. */
AF_MUST_USE annfeed_status af_choose_by_variance(const af_gene_choice *choice, bool as_in_paper,
                                                 annfeed_error *error);
AF_MUST_USE annfeed_status af_choose_by_dispersion(const af_gene_choice *choice,
                                                   bool as_cell_ranger, annfeed_error *error);

#endif
