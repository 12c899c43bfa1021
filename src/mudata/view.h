/* Shows a MuData object as one AnnData tree, with a row for each cell of its top-level obs. The
 * modalities lie in it as they do in a collection (names.h), so all that follows reads both alike.
 */
#ifndef AF_MUDATA_VIEW_H
#define AF_MUDATA_VIEW_H

#include "array/tree.h"

/* Replaces the tree if it is a MuData object. X is that of its only modality, or of the one called
 * rna or gex. */
AF_MUST_USE annfeed_status af_mudata_view(af_tree **tree, annfeed_error *error);

/* If the location is such a view and `name` an element of a modality, changes them to the view
 * whose X is that modality's, which lasts as long, and to the element's name there. */
void af_mudata_choose(af_location *location, const char **name);

/* If the tree is such a view and `path` a matrix of a modality that lacks some cells, sets `has` to
 * a boolean for each cell. Free it also after a failure. */
AF_MUST_USE annfeed_status af_mudata_cells(af_tree *tree, const char *path, af_array **has,
                                           annfeed_error *error);

#endif
