/* The genes that a join has settled on, and where each input's columns go among them. */
#ifndef AF_JOIN_MATRICES_GENES_H
#define AF_JOIN_MATRICES_GENES_H

#include "join/matrices/gene_survey.h"

typedef struct af_gene_map {
    int32_t *targets; /* for each own column its place among the joined ones, or -1 */
    int64_t kept;     /* how many places are taken */
    int64_t placed;   /* how many columns have one */
    af_buffer summed; /* int32: the columns that share theirs, ascending */
} af_gene_map;

/* Shared by the matrices that have these columns. */
typedef struct {
    af_references references;
    bool named;
    af_values names;
    int32_t *places;      /* for each gene that the survey knows; NULL if each keeps its number */
    af_dictionary mapped; /* the keys of the lists that have been mapped */
    af_buffer maps;       /* a pointer for each, which is NULL if its columns stay as they are */
    size_t number_bytes;  /* in the places and the maps */
} af_genes;

/* Without a survey the columns have no names. What a failed call leaves must be released. */
AF_MUST_USE annfeed_status af_genes_settle(af_gene_survey *survey, af_genes **genes,
                                           af_names *warnings, annfeed_error *error);

/* The list need not have been surveyed. `map` belongs to the genes, and is NULL if the list's
 * columns are the joined ones. Warns of genes that the survey does not know, which are left out. */
AF_MUST_USE annfeed_status af_genes_map(af_genes *genes, af_gene_survey *survey,
                                        af_gene_input input, const af_gene_map **map,
                                        af_names *warnings, annfeed_error *error);

/* The map that puts `width` columns without names first among more. */
AF_MUST_USE annfeed_status af_genes_pad(af_genes *genes, int64_t width, const af_gene_map **map,
                                        annfeed_error *error);

/* What af_survey_restrict takes of a collection of these genes. Leaves `ranks` empty if all inputs
 * have all of them, in this order. */
AF_MUST_USE annfeed_status af_genes_rank_shared(const af_genes *genes, const af_gene_survey *survey,
                                                af_values *ranks, annfeed_error *error);

/* The memory that the names and the maps take. */
size_t af_genes_bytes(const af_genes *genes);
void af_genes_release(af_genes *genes); /* accepts NULL */

#endif
