/* The names of one matrix's columns. A stored list is not held, only recognised by a fingerprint:
 * thousands of files then cost no memory for it, and equal lists are read no second time. */
#ifndef AF_DATASET_GENE_LIST_H
#define AF_DATASET_GENE_LIST_H

#include "dataset/gene_names.h"

/* The zero value is a matrix without names. */
typedef struct {
    bool named;
    int64_t length;
    int64_t width;           /* its columns, which are more than its names if repeats are merged */
    uint64_t fingerprint[3]; /* two words of the names; then of how columns are merged, or 0 */
    af_dataframe *var;       /* which has them, or NULL */
    af_values held;          /* the names if there is no var, or a copy that saves reading them */
    af_buffer held_columns;  /* with such a copy; see af_gene_list_read_columns */
    annfeed_repeated_genes repeats;
    int64_t unnamed; /* see af_gene_names_read */
} af_gene_list;

/* Both fail unless there is one name for each of the matrix's `width` columns; -1 is any. */
AF_MUST_USE annfeed_status af_gene_list_open(af_tree *tree, const char *parent, const char *var,
                                             int64_t width, af_gene_list *list,
                                             annfeed_error *error);
AF_MUST_USE annfeed_status af_gene_list_copy(const annfeed_values *names, int64_t width,
                                             af_gene_list *list, annfeed_error *error);

/* Has a stored list take its names from this column of var, unless it is NULL, and settles repeats.
 * That is slow, so the result is held until af_gene_list_forget if it fits in `room` bytes. */
AF_MUST_USE annfeed_status af_gene_list_rename(af_gene_list *list, af_tree *tree,
                                               const char *parent, const char *var,
                                               const char *column, annfeed_repeated_genes repeats,
                                               size_t room, annfeed_error *error);
void af_gene_list_forget(af_gene_list *list);

/* Replaces `genes` as af_gene_names_settle does. */
AF_MUST_USE annfeed_status af_gene_list_read_columns(const af_gene_list *list, af_buffer *genes,
                                                     annfeed_error *error);

/* Replaces `names`. */
AF_MUST_USE annfeed_status af_gene_list_read(const af_gene_list *list, af_values *names,
                                             annfeed_error *error);
bool af_gene_lists_equal(const af_gene_list *a, const af_gene_list *b);
void af_gene_list_free(af_gene_list *list);

/* Whether the names come from a column of var. */
static inline bool af_gene_list_is_renamed(const af_gene_list *list)
{
    return list->var && list->var->names.count > 0;
}

/* What equal lists share, as a dictionary's key. */
static inline af_bytes af_gene_list_key(const af_gene_list *list)
{
    return (af_bytes){(const uint8_t *)list->fingerprint, 2 * sizeof *list->fingerprint};
}

#endif
