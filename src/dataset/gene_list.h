/* The names of one matrix's columns. A stored list is not held, only recognised by a fingerprint:
 * thousands of files then cost no memory for it, and equal lists are read no second time. */
#ifndef AF_DATASET_GENE_LIST_H
#define AF_DATASET_GENE_LIST_H

#include "anndata/columns/dataframe.h"

/* The zero value is a matrix without names. */
typedef struct {
    bool named;
    int64_t length;
    uint64_t fingerprint[2];
    af_dataframe *var; /* whose index they are, or NULL */
    af_values given;   /* otherwise */
} af_gene_list;

/* Both fail unless there is one name for each of the matrix's `width` columns; -1 is any. */
AF_MUST_USE annfeed_status af_gene_list_open(af_tree *tree, const char *parent, const char *var,
                                             int64_t width, af_gene_list *list,
                                             annfeed_error *error);
AF_MUST_USE annfeed_status af_gene_list_copy(const annfeed_values *names, int64_t width,
                                             af_gene_list *list, annfeed_error *error);

/* Replaces `names`. */
AF_MUST_USE annfeed_status af_gene_list_read(const af_gene_list *list, af_values *names,
                                             annfeed_error *error);
bool af_gene_lists_equal(const af_gene_list *a, const af_gene_list *b);
void af_gene_list_free(af_gene_list *list);

/* What equal lists share, as a dictionary's key. */
static inline af_bytes af_gene_list_key(const af_gene_list *list)
{
    return (af_bytes){(const uint8_t *)list->fingerprint, sizeof list->fingerprint};
}

#endif
