/* Aligns the columns of several matrices by name. */
#ifndef AF_ANNDATA_GENES_H
#define AF_ANNDATA_GENES_H

#include "anndata/gene_list.h"
#include "annfeed/source.h"

typedef struct af_gene_map {
    int32_t *targets; /* for each own column its place among the joined ones, or -1 */
    int64_t kept;     /* how many have a place */
    bool unchanged;
    const af_gene_list *list;
    struct af_gene_map *next;
} af_gene_map;

typedef struct {
    const char *label;
    const af_gene_list *list;
    const af_gene_map *map; /* set by the join; NULL when its columns are the joined ones */
} af_gene_input;

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    bool named;
    af_values names;
    af_gene_map *maps; /* one for each distinct list */
} af_genes;

/* Like anndata.concat, a union of lists that differ is sorted, and an intersection keeps the order
 * of the first. */
AF_MUST_USE annfeed_status af_genes_join(af_gene_input *inputs, size_t count,
                                         const annfeed_source_options *options, af_genes *genes,
                                         af_names *warnings, annfeed_error *error);

/* Maps one more list, which must outlive `genes`, onto the joined names. If `warnings` is not NULL,
 * it hears of the genes that this leaves out. */
AF_MUST_USE annfeed_status af_genes_follow(af_genes *genes, af_gene_input *input,
                                           af_names *warnings, annfeed_error *error);

/* As a join by ANNFEED_GENES_LISTED, but the genes keep the order of their union. */
AF_MUST_USE annfeed_status af_genes_subset(af_gene_input *inputs, size_t count,
                                           const annfeed_values *wanted, af_genes *genes,
                                           af_names *warnings, annfeed_error *error);
void af_genes_free(af_genes *genes);

#endif
