/* Turns a CSC matrix of any size into a temporary CSR one, in bounded memory. */
#ifndef AF_SHUFFLE_TRANSPOSE_H
#define AF_SHUFFLE_TRANSPOSE_H

#include "anndata/matrix.h"
#include "shuffle/crew.h"

/* Replaces the matrix by a CSR one that lies at `name` in the scratch folder and keeps the label;
 * if an earlier run completed that, it is only opened. Within each row, entries come in the order
 * of their columns, and repeats in their stored order. Advances the crew by the matrix's rows. */
AF_MUST_USE annfeed_status af_transpose_on_disk(af_crew *crew, uint64_t memory, const char *scratch,
                                                const char *name, af_matrix *matrix,
                                                annfeed_error *error);

#endif
