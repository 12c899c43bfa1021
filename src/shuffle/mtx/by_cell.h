/* Gives the entries of a matrix in the order of their cells, sorting them on disk if need be. */
#ifndef AF_SHUFFLE_MTX_BY_CELL_H
#define AF_SHUFFLE_MTX_BY_CELL_H

#include "shuffle/mtx/entries.h"

/* What a sort may use. All is borrowed. */
typedef struct {
    af_parallel *parallel;
    const char *folder;
    uint64_t memory;
} af_mtx_workplace;

/* The zero value can be closed, as can what a failed call leaves. */
typedef struct {
    af_records window; /* the entries at hand */
    int64_t room;
    af_mtx_entries *entries;

    af_sorter sorter;
    int64_t bucket_cells;
    int64_t bucket;
    int64_t first;   /* the window's place among all sorted entries */
    int64_t *places; /* for each cell of the bucket, that of its next entry */
} af_by_cell;

/* Borrows the entries. Without a workplace, they come in the file's order. */
AF_MUST_USE annfeed_status af_by_cell_open(af_mtx_entries *entries,
                                           const af_mtx_workplace *workplace, af_by_cell *by_cell,
                                           annfeed_error *error);

/* Replaces the window, which is empty only at the end. */
AF_MUST_USE annfeed_status af_by_cell_next(af_by_cell *by_cell, annfeed_error *error);
void af_by_cell_close(af_by_cell *by_cell);

#endif
