/* A 10x h5 file, seen as AnnData and read in place. X holds its genes, and "mod" has an object for
 * each other choice of features. */
#ifndef AF_TENX_H5_TREE_H
#define AF_TENX_H5_TREE_H

#include "array/tree.h"

/* Replaces `*tree` if it is such a file. */
AF_MUST_USE annfeed_status af_tenx_view(af_tree **tree, bool *is_tenx, annfeed_error *error);

#endif
