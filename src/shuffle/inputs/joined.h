/* The inputs seen as one AnnData object. */
#ifndef AF_SHUFFLE_INPUTS_JOINED_H
#define AF_SHUFFLE_INPUTS_JOINED_H

#include "join/columns/table.h"
#include "join/matrices/join.h"
#include "shuffle/inputs/inputs.h"
#include "shuffle/inputs/row_notes.h"
#include "shuffle/inputs/value_sample.h"
#include "shuffle/inputs/var.h"

/* The genes of X and its layers, or those of raw or of a modality. */
typedef struct {
    const af_genes *genes; /* its source's */
    af_values shared;      /* see af_genes_rank_shared */
    af_var *var;
} af_gene_space;

/* One part's share of a joined matrix. */
typedef struct {
    annfeed_dataset *dataset; /* NULL where a blank stands in */
    af_value_sample sample;
    af_totals totals;
} af_matrix_share;

typedef struct {
    const char *path; /* in the output */
    af_matrix_share *shares;
    const af_stack *stack; /* its source's */
    bool keeps_totals;     /* since some rows' values no longer add up to them */
} af_joined_matrix;

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct af_joined {
    size_t part_count;
    af_names matrix_paths; /* "X" first, if there is one */
    af_joined_matrix *matrices;
    size_t source_count;
    annfeed_source **sources; /* the first is X or, without one, holds the genes alone */
    af_names table_paths;     /* "obs" first */
    annfeed_table **tables;
    af_gene_space main;
    af_gene_space raw;         /* its genes and var are NULL unless there is a raw */
    af_names modality_vars;    /* their paths in the output */
    af_gene_space *modalities; /* one for each of those */
    af_names x_marks;
    uint64_t original_genes; /* see af_gene_survey; 0 unless the genes of X repeat names */
    af_row_notes notes;
} af_joined;

/* Reads metadata, gene lists, categories and samples, and warns of what the user should know. */
AF_MUST_USE annfeed_status af_join_inputs(const af_inputs *inputs,
                                          const annfeed_shuffle_options *options,
                                          af_parallel *parallel, af_joined *join,
                                          annfeed_error *error);
void af_joined_free_sources(af_joined *join);
void af_joined_free(af_joined *join);

/* join_matrices.c: given `matrix_paths`, sets the matrices, the sources and the gene spaces. */
AF_MUST_USE annfeed_status af_join_matrices(const af_inputs *inputs,
                                            const annfeed_shuffle_options *options,
                                            af_parallel *parallel, af_joined *join,
                                            af_names *warnings, annfeed_error *error);

/* The part's element that goes to `path` in the output, or NULL. */
const char *af_part_element(const af_input_part *part, const char *path);

/* Whether every part's row names are also its column of that name, which anndata then stores once.
 */
bool af_joined_names_are_column(const af_joined *join);

/* NULL if there is no X. */
const af_joined_matrix *af_joined_x(const af_joined *join);

#endif
