/* Data frames stacked by rows, with one type for each column. */
#ifndef AF_JOIN_COLUMNS_TABLE_H
#define AF_JOIN_COLUMNS_TABLE_H

#include "join/columns/categories.h"

struct annfeed_table {
    size_t part_count;
    af_dataframe **frames; /* NULL for a part without one */
    int64_t *starts;       /* each part's first row, then the row count */
    af_names names;
    af_table_column *columns; /* names.count of them, then the index */
};

/* `starts` has count + 1 entries. `warnings` may be NULL. A column is read only where the frames
 * disagree on its type. */
AF_MUST_USE annfeed_status af_table_create(af_dataframe *const *frames, const int64_t *starts,
                                           size_t count, af_names *warnings, annfeed_table **table,
                                           annfeed_error *error);

/* The same with only these columns, in this order, and each of them categorical. */
AF_MUST_USE annfeed_status af_table_create_codes(af_dataframe *const *frames, const int64_t *starts,
                                                 size_t count, annfeed_selection columns,
                                                 af_names *warnings, annfeed_table **table,
                                                 annfeed_error *error);

/* For an append to the first `base_count` parts: each of their values keeps its code. */
AF_MUST_USE annfeed_status af_table_keep_codes(annfeed_table *table, size_t base_count,
                                               annfeed_error *error);

/* Fails, listing what there is, unless the table has every one of these columns. */
AF_MUST_USE annfeed_status af_table_require(const annfeed_table *table, annfeed_selection columns,
                                            annfeed_error *error);

/* The columns and the index. */
static inline size_t af_table_width(const annfeed_table *table)
{
    return table->names.count + 1;
}

/* Replaces `entries` by ascending rows of one part, numbered within it, in the column's type. */
AF_MUST_USE annfeed_status af_table_read_column(af_reader *reader, const annfeed_table *table,
                                                size_t column, size_t part, const int64_t *rows,
                                                int64_t count, af_nullable_values *entries,
                                                annfeed_error *error);

#endif
