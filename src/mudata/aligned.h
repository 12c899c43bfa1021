/* A modality's arrays with a row for each cell of the whole object. What a failed call leaves must
 * be freed. */
#ifndef AF_MUDATA_ALIGNED_H
#define AF_MUDATA_ALIGNED_H

#include "mudata/cells.h"

/* Replaces a dense array or a column. A cell that the modality lacks gets `fill`, or "". For NaN,
 * whole numbers become float64. */
AF_MUST_USE annfeed_status af_align_rows(af_cell_map *map, double fill, af_array **array,
                                         annfeed_error *error);

/* Opens "data", "indices" or "indptr" of the sparse matrix at `path`. Such a cell has no values. */
AF_MUST_USE annfeed_status af_align_sparse(af_cell_map *map, af_tree *file, const char *path,
                                           const char *child, af_array **array,
                                           annfeed_error *error);

/* A boolean for each cell: whether the modality has it or, unless `has`, lacks it. */
AF_MUST_USE annfeed_status af_mark_cells(af_cell_map *map, const char *label, bool has,
                                         af_array **array, annfeed_error *error);

#endif
