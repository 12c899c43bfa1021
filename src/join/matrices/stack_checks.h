/* Refuses values that a stack's type does not hold. */
#ifndef AF_JOIN_MATRICES_STACK_CHECKS_H
#define AF_JOIN_MATRICES_STACK_CHECKS_H

#include "join/matrices/stack.h"
#include "kernel/row.h"

/* Whether the part's values must be checked while they are converted. */
bool af_stack_narrows(const af_stack *stack, const af_stack_part *part);

/* For rows that have been read, with the findings of that check. */
AF_MUST_USE annfeed_status af_stack_check_values(const af_stack *stack,
                                                 const af_row_request *request,
                                                 const af_cast_check *found, annfeed_error *error);

/* For a sum that has overflowed. Entries that a matrix itself repeats may wrap, as in SciPy, unless
 * genes are summed or the type was chosen. */
AF_MUST_USE annfeed_status af_stack_check_overflow(const af_stack *stack, const af_stack_part *part,
                                                   annfeed_error *error);

/* For a row whose repeated entries were summed: fails if it is left below `least_genes`. */
AF_MUST_USE annfeed_status af_stack_check_genes(const af_stack_part *part, const af_sparse_row *row,
                                                annfeed_error *error);

#endif
