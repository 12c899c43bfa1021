/* One stored matrix: a dense array, or the three arrays of CSR or CSC. */
#ifndef AF_ANNDATA_MATRIX_H
#define AF_ANNDATA_MATRIX_H

#include "array/tree.h"

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    char *label;
    annfeed_matrix about;
    af_array *values;
    af_array *indices;
    af_array *indptr;
    af_matrix_view view;
    bool is_blank; /* see af_matrix_blank */
} af_matrix;

/* Whether the node is meant as a matrix, readable or not. */
bool af_node_is_matrix(const af_node *node);

/* The `excess` of an array's node, or of a sparse matrix's values. */
AF_MUST_USE annfeed_status af_find_excess(af_tree *tree, const char *parent, const char *name,
                                          const char **excess, annfeed_error *error);

/* Reads metadata only. */
AF_MUST_USE annfeed_status af_matrix_open(af_tree *tree, const char *path, af_matrix *matrix,
                                          annfeed_error *error);

/* With `owned` the matrix takes over the arrays' memory, also if this call fails. */
AF_MUST_USE annfeed_status af_matrix_wrap(const char *label, const annfeed_matrix *memory,
                                          bool owned, af_matrix *matrix, annfeed_error *error);

/* Stands in for a matrix that an input lacks: empty rows if sparse, else NaN, as anndata.concat. */
AF_MUST_USE annfeed_status af_matrix_blank(const char *label, annfeed_matrix like, int64_t rows,
                                           af_matrix *matrix, annfeed_error *error);
void af_matrix_free(af_matrix *matrix);

/* The items of one dense row. */
int64_t af_row_items(const annfeed_matrix *matrix);

/* The length of the second axis. A vector is one column. */
static inline int64_t af_column_count(const annfeed_matrix *matrix)
{
    return matrix->ndim > 1 ? matrix->shape[1] : 1;
}

/* A sparse matrix is stored line by line: CSR by rows, CSC by columns. */
static inline int64_t af_line_count(const annfeed_matrix *matrix)
{
    return matrix->shape[matrix->layout == ANNFEED_CSC];
}

static inline int64_t af_line_width(const annfeed_matrix *matrix)
{
    return matrix->shape[matrix->layout != ANNFEED_CSC];
}

/* What the stored indices stay below. */
static inline int64_t af_stored_width(const af_matrix *matrix)
{
    return matrix->view.places ? matrix->view.stored_width : af_line_width(&matrix->about);
}

/* The place in its line of any stored index; negative if it is out of range or left out. */
static inline int64_t af_place_of_index(const af_matrix *matrix, int64_t index)
{
    if (index < 0 || index >= af_stored_width(matrix))
        return -1;
    return matrix->view.places ? matrix->view.places[index] : index;
}

#endif
