/* Keeps a read of a table's rows within a size, however long or uneven their strings are. */
#ifndef AF_SHUFFLE_INPUTS_TEXT_ROWS_H
#define AF_SHUFFLE_INPUTS_TEXT_ROWS_H

#include "join/columns/table.h"

/* Lowers `count`, to no less than 1, until the strings that a column stores for so many rows of a
 * part take at most `room` bytes, and takes their size from that. */
AF_MUST_USE annfeed_status af_fit_text_rows(af_reader *reader, const annfeed_table *table,
                                            size_t column, size_t part, int64_t first,
                                            int64_t *count, int64_t *room, annfeed_error *error);

/* Reads the names of up to `most` rows of a part, from `first` on: as many as make a small read. */
AF_MUST_USE annfeed_status af_read_some_names(af_reader *reader, const annfeed_table *table,
                                              size_t part, int64_t first, int64_t most,
                                              af_nullable_values *names, annfeed_error *error);

#endif
