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

/* The caller then gives it the `frames`, and joins them. What a failed call leaves must be freed.
 */
AF_MUST_USE annfeed_status af_table_create(size_t count, annfeed_table **table,
                                           annfeed_error *error);

/* `starts` may be NULL if every part has a frame, and `warnings` in any case. If `codes` chooses
 * columns, the table has only those, in that order, and each is categorical. Otherwise a column is
 * read only where the frames disagree on its type. */
AF_MUST_USE annfeed_status af_table_join(annfeed_table *table, const int64_t *starts,
                                         annfeed_selection codes, af_names *warnings,
                                         annfeed_error *error);

/* Fails, listing what there is, unless the table has every one of these columns. */
AF_MUST_USE annfeed_status af_table_require(const annfeed_table *table, annfeed_selection columns,
                                            annfeed_error *error);

/* Goes through the rows in blocks, each within one part. Set `table`, and `part` to begin later. */
typedef struct {
    const annfeed_table *table;
    size_t part;
    int64_t count;
    int64_t rows[AF_SCANNED_ROWS]; /* numbered within the part */
} af_table_scan;

bool af_table_scan_next(af_table_scan *scan);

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
