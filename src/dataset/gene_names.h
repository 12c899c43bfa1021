/* The names that a var gives its genes, as the user chose them. */
#ifndef AF_DATASET_GENE_NAMES_H
#define AF_DATASET_GENE_NAMES_H

#include "anndata/columns/dataframe.h"
#include "annfeed/shuffle.h"

/* Replaces `names`. They come from the frame's open column if it has one, and else, as also where
 * that has no value, from its index. Sets `unnamed` to how many have no value. */
AF_MUST_USE annfeed_status af_gene_names_read(const af_dataframe *var, af_values *names,
                                              int64_t *unnamed, annfeed_error *error);

/* Leaves each name once, unless the rule is the default. If that makes them fewer, `genes` gets an
 * int32 for each former name: the number of the one that stands for it, or -1. Else it is empty. */
AF_MUST_USE annfeed_status af_gene_names_settle(af_values *names, annfeed_repeated_genes rule,
                                                af_buffer *genes, annfeed_error *error);

#endif
