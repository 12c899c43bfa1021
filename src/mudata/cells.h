/* Which row of a modality each cell of a MuData object is. */
#ifndef AF_MUDATA_CELLS_H
#define AF_MUDATA_CELLS_H

#include "anndata/columns/dataframe.h"

typedef struct {
    af_references references;
    int64_t cells;
    int64_t own_cells; /* the modality's; each is one of the cells */
    int64_t *rows;     /* for each cell its row there, or -1; NULL if that is its own number */
    bool keeps_order;
} af_cell_map;

/* Replaces `hashes` by a uint64 for each row name. */
AF_MUST_USE annfeed_status af_hash_cell_names(const af_dataframe *obs, af_values *hashes,
                                              annfeed_error *error);

/* `cells` are the hashes of the top-level obs, and `obs` is that of the modality. What a failed
 * call leaves must be released. */
AF_MUST_USE annfeed_status af_cell_map_create(af_tree *file, const char *modality,
                                              const af_values *cells, const af_dataframe *obs,
                                              af_cell_map **map, annfeed_error *error);
void af_cell_map_release(af_cell_map *map); /* accepts NULL */

static inline int64_t af_row_of_cell(const af_cell_map *map, int64_t cell)
{
    return map->rows ? map->rows[cell] : cell;
}

#endif
