/* Data frames stacked by rows, with one type for each column. */
#ifndef AF_ANNDATA_TABLE_H
#define AF_ANNDATA_TABLE_H

#include "anndata/dataframe.h"
#include "annfeed/table.h"
#include "base/dictionary.h"

typedef struct {
    const af_column *column; /* NULL where a frame lacks it */
    int32_t *codes;          /* from its categories to the table's; NULL if they agree */
} af_column_part;

typedef struct {
    annfeed_column about;
    af_dictionary categories;
    af_column_part *parts;
} af_table_column;

struct annfeed_table {
    size_t part_count;
    af_dataframe **frames; /* NULL for a part without one */
    int64_t *starts;       /* each part's first row, then the row count */
    af_names names;
    af_table_column *columns; /* names.count of them, then the index */
};

/* `starts` has count + 1 entries. `warnings` may be NULL. */
AF_MUST_USE annfeed_status af_table_create(af_dataframe *const *frames, const int64_t *starts,
                                           size_t count, af_names *warnings, annfeed_table **table,
                                           annfeed_error *error);

/* Text that is categorical in some frames and plain in others is joined as plain text, so that
 * opening reads no column. This reads it, and makes it categorical unless it has too many values.
 * When `appending`, so are numbers that are categorical in the first frame. */
AF_MUST_USE annfeed_status af_table_keep_categories(annfeed_table *table, bool appending,
                                                    annfeed_error *error);

/* Makes every column categorical, reading those that are not. Categories that are all found that
 * way are sorted. */
AF_MUST_USE annfeed_status af_table_categorise(annfeed_table *table, annfeed_error *error);

/* Fails, listing what there is, unless the table has every one of these columns. */
AF_MUST_USE annfeed_status af_table_require(const annfeed_table *table, annfeed_selection columns,
                                            annfeed_error *error);

/* The columns and the index. */
static inline size_t af_table_width(const annfeed_table *table)
{
    return table->names.count + 1;
}

/* Replaces `cells` by ascending rows of one part, numbered within it, in the column's type. */
AF_MUST_USE annfeed_status af_table_read_column(af_reader *reader, const annfeed_table *table,
                                                size_t column, size_t part, const int64_t *rows,
                                                int64_t count, af_cells *cells,
                                                annfeed_error *error);

#endif
