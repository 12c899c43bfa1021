/* One stored column of a data frame. */
#ifndef AF_ANNDATA_COLUMN_H
#define AF_ANNDATA_COLUMN_H

#include "anndata/cells.h"
#include "annfeed/table.h"
#include "array/reader.h"
#include "array/tree.h"

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    annfeed_column_kind kind;
    af_array *values; /* or codes */
    af_array *mask;
    af_values categories;
    bool ordered;
    bool counts_from_one;    /* its stored codes do */
    bool may_count_from_one; /* though they are read as from 0 */
    bool missing_is_nan;
} af_column;

/* Opens the child `name` of the data frame at `frame`, and reads its categories. */
AF_MUST_USE annfeed_status af_column_open(af_reader *reader, af_tree *tree, const char *frame,
                                          const char *name, af_column *column,
                                          annfeed_error *error);

/* Makes a column of integers categorical, as older encodings do from outside the column. */
AF_MUST_USE annfeed_status af_column_set_categories(af_reader *reader, af_tree *tree,
                                                    const char *parent, const char *name,
                                                    af_column *column, annfeed_error *error);

/* Before anndata 0.7, columns of obs and var with one name shared one list of categories. As
 * anndata does, this makes the column plain again if a code lies beyond the list.
 */
AF_MUST_USE annfeed_status af_column_drop_foreign_categories(af_reader *reader, af_column *column,
                                                             annfeed_error *error);
void af_column_free(af_column *column);

/* The type of the values, or of the categories. */
annfeed_dtype af_column_dtype(const af_column *column);

/* Replaces `cells` by the given rows, which ascend; by all rows if `rows` is NULL. Codes are
 * checked, and come as int32. */
AF_MUST_USE annfeed_status af_column_read(af_reader *reader, const af_column *column,
                                          const int64_t *rows, int64_t count, af_cells *cells,
                                          annfeed_error *error);

/* The same with codes replaced by their categories, converted to `dtype`. */
AF_MUST_USE annfeed_status af_column_read_as(af_reader *reader, const af_column *column,
                                             const int64_t *rows, int64_t count,
                                             annfeed_dtype dtype, af_cells *cells,
                                             annfeed_error *error);

#endif
