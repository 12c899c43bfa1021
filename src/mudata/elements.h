/* A modality's stored elements as they would be if it had all the cells. `path` is in the file. */
#ifndef AF_MUDATA_ELEMENTS_H
#define AF_MUDATA_ELEMENTS_H

#include "mudata/cells.h"

/* A cell that it lacks has zeros in a matrix, and a missing value in a column. After a failure, the
 * caller frees what these have made. */
AF_MUST_USE annfeed_status af_aligned_node(af_tree *file, const char *path, af_cell_map *map,
                                           af_node *node, annfeed_error *error);
AF_MUST_USE annfeed_status af_aligned_array(af_tree *file, const char *path, af_cell_map *map,
                                            af_array **array, annfeed_error *error);

#endif
