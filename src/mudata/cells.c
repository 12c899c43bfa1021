/* obsmap/NAME has for each cell its row in that modality, counted from 1, or 0. It is stale once a
 * modality was replaced in the file, and old files have none. So, as in mudata, the names decide,
 * and obsmap tells apart those that repeat. */
#include "mudata/cells.h"

#include <string.h>

#include "array/gather.h"
#include "array/scatter.h"
#include "base/dictionary.h"
#include "base/random.h"

#define REMEDY "call update() on the MuData object and write it again"

annfeed_status af_hash_cell_names(const af_dataframe *obs, af_values *hashes, annfeed_error *error)
{
    af_column_scan *scan;
    AF_TRY(AF_NEW(scan, 1, error));
    scan->column = &obs->index;
    af_values_reset(hashes, ANNFEED_UINT64);
    annfeed_status status;
    AF_CHECK(af_check_list(&scan->reader, obs->index.values, error));
    while (af_column_scan_next(scan, &status, error)) {
        annfeed_values names = af_nullable_view(&scan->entries);
        int64_t before = hashes->length;
        AF_CHECK(af_values_resize(hashes, before + names.length, error));
        for (int64_t i = 0; i < names.length; i++)
            ((uint64_t *)hashes->data.data)[before + i] = af_hash(0, af_item(&names, i));
    }
done:
    af_column_scan_free(scan);
    free(scan);
    return status;
}

static annfeed_status read_obsmap(af_tree *file, const char *modality, af_cell_map *map,
                                  annfeed_error *error)
{
    af_node_kind kind;
    af_array *array = NULL;
    af_reader reader = {0};
    annfeed_status status;
    AF_CHECK(af_tree_kind(file, "obsmap", modality, &kind, error));
    if (kind == AF_NODE_ARRAY)
        AF_CHECK(af_tree_array(file, "obsmap", modality, &array, error));
    /* mudata 0.3 writes floats where names repeat. */
    if (array && strchr("iuf", af_dtype_kind(array->dtype)) && array->row_items == 1 &&
        array->shape[0] == map->cells)
        AF_CHECK(af_read_items(&reader, array, 0, map->cells, ANNFEED_INT64, map->rows, error));
    for (int64_t cell = 0; cell < map->cells; cell++)
        map->rows[cell] = af_max(map->rows[cell], 0) - 1;
done:
    af_reader_free(&reader);
    af_array_free(array);
    return status;
}

/* Whether each of the modality's rows is that of one cell, which has its name. */
static annfeed_status check_map(const af_cell_map *map, annfeed_values cells, annfeed_values own,
                                bool *holds, annfeed_error *error)
{
    bool *is_taken;
    AF_TRY(AF_NEW(is_taken, own.length, error));
    int64_t taken = 0;
    *holds = true;
    for (int64_t cell = 0; cell < cells.length && *holds; cell++) {
        int64_t row = map->rows[cell];
        if (row < 0)
            continue;
        *holds = row < own.length && !is_taken[row] &&
                 af_compare_bytes(af_item(&cells, cell), af_item(&own, row)) == 0;
        if (*holds)
            is_taken[row] = true;
        taken++;
    }
    *holds &= taken == own.length;
    free(is_taken);
    return ANNFEED_OK;
}

static annfeed_status map_by_name(af_cell_map *map, annfeed_values cells, annfeed_values own,
                                  const char *label, annfeed_error *error)
{
    af_dictionary rows = {.keys.dtype = ANNFEED_UINT64};
    int64_t found = 0;
    bool holds;
    annfeed_status status;
    AF_CHECK(af_dictionary_add_all(&rows, &own, error));
    for (int64_t cell = 0; cell < cells.length; cell++) {
        map->rows[cell] = af_dictionary_find(&rows, af_item(&cells, cell));
        found += map->rows[cell] >= 0;
    }
    AF_CHECK(check_map(map, cells, own, &holds, error));
    if (found < rows.keys.length)
        status = af_fail(error, ANNFEED_ERROR_CORRUPT,
                         "%s: the top-level obs lacks %" PRId64 " of its cells; " REMEDY, label,
                         rows.keys.length - found);
    else if (!holds)
        status = af_fail(error, ANNFEED_ERROR_CORRUPT,
                         "%s: names of cells repeat, and obsmap does not tell which is which; "
                         "make them unique, " REMEDY,
                         label);
done:
    af_dictionary_free(&rows);
    return status;
}

static void note_order(af_cell_map *map)
{
    int64_t next = 0;
    for (int64_t cell = 0; cell < map->cells; cell++)
        next += af_row_of_cell(map, cell) == next;
    map->keeps_order = next == map->own_cells;
    if (map->keeps_order && map->own_cells == map->cells) {
        free(map->rows);
        map->rows = NULL;
    }
}

annfeed_status af_cell_map_create(af_tree *file, const char *modality, const af_values *cells,
                                  const af_dataframe *obs, af_cell_map **map, annfeed_error *error)
{
    AF_TRY(AF_NEW(*map, 1, error));
    af_cell_map *self = *map;
    self->cells = cells->length;
    self->own_cells = obs->row_count;
    af_values own = {0};
    bool holds;
    annfeed_status status;
    AF_CHECK(af_hash_cell_names(obs, &own, error));
    AF_CHECK(AF_NEW(self->rows, self->cells, error));
    AF_CHECK(read_obsmap(file, modality, self, error));
    annfeed_values all_names = af_values_view(cells), own_names = af_values_view(&own);
    AF_CHECK(check_map(self, all_names, own_names, &holds, error));
    if (!holds)
        AF_CHECK(map_by_name(self, all_names, own_names, obs->label, error));
    note_order(self);
done:
    af_values_free(&own);
    return status;
}

void af_cell_map_release(af_cell_map *map)
{
    if (map && af_release(&map->references)) {
        free(map->rows);
        free(map);
    }
}
