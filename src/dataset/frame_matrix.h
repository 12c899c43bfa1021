/* A data frame of numbers, read as a dense matrix. */
#ifndef AF_DATASET_FRAME_MATRIX_H
#define AF_DATASET_FRAME_MATRIX_H

#include "anndata/matrix.h"
#include "dataset/gene_list.h"

/* It has the columns' common type, and NaN for what is missing. `columns` gets their names. What a
 * failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_frame_matrix_open(af_tree *tree, const char *path, af_matrix *matrix,
                                                af_gene_list *columns, annfeed_error *error);

#endif
