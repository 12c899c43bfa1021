/* Puts entries that come in the order of their cells together as blocks of CSR rows. */
#ifndef AF_SHUFFLE_MTX_CELL_ROWS_H
#define AF_SHUFFLE_MTX_CELL_ROWS_H

#include "shuffle/mtx/by_cell.h"

/* The caller opens `source`, sets the next two, and zeroes the rest. */
typedef struct {
    af_by_cell source;
    int32_t *places; /* for each feature its column, or -1; owned */
    int64_t width;

    bool is_out_of_order; /* then no block so far is of any use */
    int64_t cell;         /* the next to be completed */
    int64_t taken;        /* of the source's window */
    af_buffer pointers, indices, values;
} af_cell_rows;

/* The block lasts until the next call. It has no rows after the last cell. */
AF_MUST_USE annfeed_status af_cell_rows_next(af_cell_rows *rows, annfeed_matrix *block,
                                             annfeed_error *error);
void af_cell_rows_free(af_cell_rows *rows);

#endif
