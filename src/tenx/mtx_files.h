/* The files of 10x mtx samples: a matrix, a table of features and one of barcodes. */
#ifndef AF_TENX_MTX_FILES_H
#define AF_TENX_MTX_FILES_H

#include "base/names.h"

/* Adds the names of the matrices in a folder, or that of the matrix which `path` is; none if it is
 * something else, or nothing. */
AF_MUST_USE annfeed_status af_mtx_list(const char *path, af_names *matrices, bool *is_folder,
                                       annfeed_error *error);

typedef enum {
    AF_MTX_MATRIX,
    AF_MTX_FEATURES,
    AF_MTX_BARCODES,
    AF_MTX_FILES
} af_mtx_file;

/* Fills an empty list with the names of one sample's files, in that order. */
AF_MUST_USE annfeed_status af_mtx_find_files(const char *folder, const char *matrix,
                                             af_names *files, annfeed_error *error);

/* For a path that could not be opened: replaces the error at hand if that is because it is such a
 * sample. Passes on the status. */
AF_MUST_USE annfeed_status af_mtx_explain(const char *path, annfeed_status status,
                                          annfeed_error *error);

#endif
