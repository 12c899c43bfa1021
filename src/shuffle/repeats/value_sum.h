/* A sum over all the values of a matrix and their genes. It is the same whatever the matrix's
 * layout and type and the order of its rows, so rows can be recognised after a shuffle. */
#ifndef AF_SHUFFLE_REPEATS_VALUE_SUM_H
#define AF_SHUFFLE_REPEATS_VALUE_SUM_H

#include "join/matrices/stack.h"
#include "parallel/parallel.h"
#include "shuffle/inputs/kept_rows.h"

typedef struct {
    af_stack_part part;
    uint64_t key; /* tells matrices apart */
    /* A row goes to the sum with the number of its label, and to none if that is unknown. Without a
     * column of labels all go to the first. A CSC matrix must have none. */
    const af_column *column;
    const af_dictionary *labels;
    _Atomic uint64_t *sums;
    /* Instead each row with the label `only` goes to the sum with its own number. */
    bool by_row;
    int32_t only;
    const annfeed_matrix *joined; /* whose type floats may be rounded to */
    const bool *is_summed;        /* for each joined gene, in any input; or NULL */
    const af_kept_rows *kept;     /* other rows go to none */
    int64_t first_stored;         /* the part's */
} af_value_sum;

/* Gives `is_summed` for the parts of a stack, to be freed. */
AF_MUST_USE annfeed_status af_find_summed_genes(const af_stack *stack, bool **is_summed,
                                                annfeed_error *error);

/* Adds to the sums. Zeros and NaN, which stand for absent genes, add nothing. */
AF_MUST_USE annfeed_status af_sum_matrix(const af_value_sum *summing, const af_parallel *parallel,
                                         af_thread_tools *tools, annfeed_error *error);

#endif
