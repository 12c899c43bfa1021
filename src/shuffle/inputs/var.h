/* The var table of joined genes. */
#ifndef AF_SHUFFLE_INPUTS_VAR_H
#define AF_SHUFFLE_INPUTS_VAR_H

#include "anndata/write/metadata.h"
#include "join/columns/table.h"
#include "join/matrices/genes.h"

typedef struct {
    af_tree *tree;
    const char *parent;
    const char *name;       /* "var", "raw/var" */
    const af_gene_map *map; /* NULL when its genes are the joined ones */
    bool is_base;           /* a dataset of the collection that is appended to; these come first */
    bool is_renamed;        /* its genes are not called by its index */
    af_dataframe *frame;    /* it, opened without columns */
} af_var_input;

typedef struct af_var af_var;

/* Keeps the columns that `merge` chooses, each with its type, aligned to `genes`, which are
 * borrowed; a gene that the chosen input lacks has a missing value. With `keep_first` all of the
 * first input's columns stay in any case, and so do those of every dataset of the base, or the call
 * fails. Other columns that are left out, or cannot be read or stored, are reported. Genes that the
 * base gains take values for its columns from the other inputs, and an index that no longer names
 * the genes becomes a column. With no inputs the table holds the names alone. What a failed call
 * leaves must be freed. */
AF_MUST_USE annfeed_status af_var_merge(const annfeed_values *genes, const af_var_input *inputs,
                                        size_t count, annfeed_merge merge, bool keep_first,
                                        const annfeed_observer *observer, af_var **var,
                                        annfeed_error *error);

/* Whether every dataset of the base has these genes, in this order. */
bool af_var_suits_base(const af_var *var);

/* Writes the whole data frame. */
AF_MUST_USE annfeed_status af_var_write(const af_var *var, af_destination to, const char *path,
                                        annfeed_error *error);
void af_var_free(af_var *var);

#endif
