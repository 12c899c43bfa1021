/* The names of the matrices in an AnnData object, and of the tables that go with them. */
#ifndef AF_DATASET_ELEMENTS_H
#define AF_DATASET_ELEMENTS_H

#include "dataset/file.h"

/* The zero value can be freed. */
typedef struct {
    char *path;         /* of the matrix */
    char *owner;        /* of the group whose obs describes its rows */
    const char *own;    /* the end of `path`, within that group */
    const char *var;    /* the child of that group which describes its columns, or NULL */
    char *modality_var; /* holds the text of `var`, for a modality's matrix in obsm */
    bool is_frame;      /* it is a data frame in obsm */
} af_element;

/* Adds "prefix/group/child" for each child, if there is such a group. Before anndata 0.7, obsm
 * and varm were arrays of records instead. */
AF_MUST_USE annfeed_status af_list_children(af_location location, const char *prefix,
                                            const char *group, af_names *names,
                                            annfeed_error *error);

/* Adds "X", "raw/X", "layers/...", "obsm/..." and the same below "mod/...", where they are
 * matrices. */
AF_MUST_USE annfeed_status af_list_matrices(af_location location, af_names *names,
                                            annfeed_error *error);

/* The same by the names that users give them. */
AF_MUST_USE annfeed_status af_list_shown(af_location location, af_names *names,
                                         annfeed_error *error);

/* Whether one of those holds text, dates or records. */
AF_MUST_USE annfeed_status af_lacks_numbers(af_location location, const char *name, bool *lacks,
                                            annfeed_error *error);

/* Sets `stored` to the name that an element has, or would have, in that object. */
AF_MUST_USE annfeed_status af_find_stored(af_location location, const char *name, char **stored,
                                          annfeed_error *error);

/* Fails, listing the matrices there are, unless `name` is one or a data frame in obsm. */
AF_MUST_USE annfeed_status af_element_find(af_location location, const char *name,
                                           af_element *element, annfeed_error *error);

/* For a matrix that was opened by its path: sets `path` and `owner` if that is where an AnnData
 * object has a matrix of genes. What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_element_at(const char *path, af_element *element,
                                         annfeed_error *error);
void af_element_free(af_element *element);

#endif
