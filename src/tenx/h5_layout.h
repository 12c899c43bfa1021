/* Where a 10x h5 file has what, and the names that scanpy's read_10x_h5 gives those parts. */
#ifndef AF_TENX_H5_LAYOUT_H
#define AF_TENX_H5_LAYOUT_H

#include "array/tree.h"
#include "tenx/features.h"

typedef struct {
    af_names names;   /* in AnnData: "X/data", "obs/_index", "var/gene_ids", ... */
    af_names sources; /* for each, its path in the group */
} af_tenx_arrays;

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    /* Version 2 has a group for each genome, and version 3 has one with all features. Without any,
     * the file is no 10x file. */
    af_names groups;
    bool is_version_3;
    af_features features; /* of version 3 */
    af_tenx_arrays arrays;
} af_tenx_layout;

AF_MUST_USE annfeed_status af_tenx_layout_read(af_tree *file, af_tenx_layout *layout,
                                               annfeed_error *error);

/* Gives the numbers of features and of cells. */
AF_MUST_USE annfeed_status af_tenx_read_shape(af_tree *file, const char *group, int64_t shape[2],
                                              annfeed_error *error);
void af_tenx_layout_free(af_tenx_layout *layout);

#endif
