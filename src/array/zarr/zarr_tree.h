/* What only a Zarr tree can tell. */
#ifndef AF_ARRAY_ZARR_ZARR_TREE_H
#define AF_ARRAY_ZARR_ZARR_TREE_H

#include "array/tree.h"

/* For a tree that `is_consolidated`: adds the root's children by that metadata, sorted. */
AF_MUST_USE annfeed_status af_zarr_list_consolidated(af_tree *tree, af_names *children,
                                                     annfeed_error *error);

#endif
