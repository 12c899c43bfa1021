/* The genes by which rows are fingerprinted. A block is all the genes that exactly the same inputs
 * measured, so a row has the same values on a block whichever of those inputs it comes from. */
#ifndef AF_SHUFFLE_PLAN_GENE_BLOCKS_H
#define AF_SHUFFLE_PLAN_GENE_BLOCKS_H

#include "shuffle/inputs/joined.h"

typedef struct {
    int32_t count;
    int32_t *of_gene; /* -1 for none; NULL if all genes are one block. For the owner to free */
} af_gene_blocks;

/* Rows are known by so many matrices: by X alone if any input has values in it, and else by all.
 * An X of one column is taken for a placeholder beside the real data, such as images in obsm. */
static inline size_t af_compared_matrices(const af_joined *join)
{
    const af_joined_matrix *x = af_joined_x(join);
    bool is_real = x && (x->stack->about.ndim > 2 || x->stack->about.shape[1] > 1);
    for (size_t part = 0; is_real && part < join->part_count; part++) {
        if (x->shares[part].sample.nonzeros > 0)
            return 1;
    }
    return join->matrix_paths.count;
}

/* Whether their columns are genes that not all rows measured. */
static inline bool af_compares_gene_sets(const af_joined *join)
{
    return join->notes.measured.varies && af_joined_x(join) && af_compared_matrices(join) == 1;
}

/* Takes one block from each set of genes: a large one, and by preference one that another has. */
AF_MUST_USE annfeed_status af_gene_blocks_choose(af_reader *reader, const af_joined *join,
                                                 af_gene_blocks *blocks, annfeed_error *error);

#endif
