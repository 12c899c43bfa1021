/* The inputs seen as one AnnData object. */
#ifndef AF_SHUFFLE_JOIN_H
#define AF_SHUFFLE_JOIN_H

#include "anndata/stack.h"
#include "anndata/table.h"
#include "shuffle/inputs.h"
#include "shuffle/sample.h"
#include "shuffle/var.h"

/* The genes of X and its layers, or those of raw. */
typedef struct {
    af_genes genes;
    af_var *var;
} af_gene_space;

/* One part's share of a joined matrix. */
typedef struct {
    bool present; /* else the matrix is a blank */
    af_matrix matrix;
    af_sample sample;
    const char *var; /* the table that names its columns, or NULL */
    af_gene_list list;
    af_gene_map padding;
} af_matrix_share;

typedef struct {
    const char *path; /* in the output */
    af_matrix_share *shares;
    af_stack stack;
} af_joined_matrix;

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    size_t part_count;
    af_names matrix_paths; /* "X" first, if there is one */
    af_joined_matrix *matrices;
    af_names table_paths; /* "obs" first */
    annfeed_table **tables;
    af_gene_space main;
    af_gene_space raw; /* its var is NULL unless there is a raw */
    af_gene_list *lists_without_x;
} af_join;

/* Reads metadata, gene lists, categories and samples, and warns of what the user should know. */
AF_MUST_USE annfeed_status af_join_inputs(const af_inputs *inputs,
                                          const annfeed_shuffle_options *options, af_crew *crew,
                                          af_join *join, annfeed_error *error);
void af_join_free(af_join *join);

/* NULL if there is no X. */
const af_joined_matrix *af_join_x(const af_join *join);

#endif
