/* Rows of a table in memory. */
#ifndef AF_JOIN_COLUMNS_FRAME_H
#define AF_JOIN_COLUMNS_FRAME_H

#include "join/columns/table.h"

struct annfeed_frame {
    size_t width;
    af_nullable_values columns[]; /* the index last */
};

/* With the table's types, and no rows. */
AF_MUST_USE annfeed_status af_frame_create(const annfeed_table *table, annfeed_frame **frame,
                                           annfeed_error *error);

/* Sets one column of `frame` from the same column of `pieces`: counting through them all, value i
 * goes to row places[i]. The places are a permutation. */
AF_MUST_USE annfeed_status af_frame_place(annfeed_frame *frame, size_t column,
                                          annfeed_frame *const *pieces, int64_t piece_count,
                                          const int64_t *places, annfeed_error *error);

#endif
