/* One column of a data frame, stored or in memory. */
#ifndef AF_ANNDATA_COLUMNS_COLUMN_H
#define AF_ANNDATA_COLUMNS_COLUMN_H

#include "anndata/columns/nullable_values.h"
#include "annfeed/table.h"
#include "array/reader.h"
#include "array/tree.h"
#include "base/shared_values.h"

/* A column of booleans with this attribute gives its value to the rows of inputs that lack it. */
#define AF_DEFAULT_ATTRIBUTE "annfeed-default"

typedef struct {
    bool exists;
    bool value;
} af_column_default;

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    annfeed_column_kind kind;
    enum {
        AF_COLUMN_STORED,
        AF_COLUMN_IN_MEMORY,
        AF_COLUMN_ROW_NUMBERS
    } origin;
    af_array *values; /* or codes; unless stored, it gives only the label and the length */
    af_array *mask;
    af_nullable_values in_memory; /* a single value stands for all rows */
    af_values categories;
    af_shared_values *shared; /* owns the categories, once they are set */
    bool ordered;
    bool counts_from_one; /* its stored codes do */
    bool missing_is_nan;
    af_column_default elsewhere;
} af_column;

/* Opens the child `name` of the data frame at `frame`, and reads its categories. */
AF_MUST_USE annfeed_status af_column_open(af_reader *reader, af_tree *tree, const char *frame,
                                          const char *name, af_column *column,
                                          annfeed_error *error);

/* Copies a column from memory, with the checks that a stored one gets. A single value serves for
 * all `rows`. Without `values` it is the rows' numbers. */
AF_MUST_USE annfeed_status af_column_in_memory(const char *label, const annfeed_column *about,
                                               const annfeed_values *values, int64_t rows,
                                               af_column *column, annfeed_error *error);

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

/* Replaces `entries` by the given rows, which ascend; by all rows if `rows` is NULL. Codes are
 * checked, and come as int32. */
AF_MUST_USE annfeed_status af_column_read(af_reader *reader, const af_column *column,
                                          const int64_t *rows, int64_t count,
                                          af_nullable_values *entries, annfeed_error *error);

/* The same with codes replaced by their categories, converted to `dtype`. */
AF_MUST_USE annfeed_status af_column_read_as(af_reader *reader, const af_column *column,
                                             const int64_t *rows, int64_t count,
                                             annfeed_dtype dtype, af_nullable_values *entries,
                                             annfeed_error *error);

enum {
    AF_SCANNED_ROWS = 4096
};

/* Reads a whole column, block by block, with codes replaced by their categories. Set `column`. */
typedef struct {
    const af_column *column;
    int64_t next;
    int64_t rows[AF_SCANNED_ROWS];
    af_nullable_values entries;
    af_reader reader;
} af_column_scan;

/* False at the end, and after a failure. */
bool af_column_scan_next(af_column_scan *scan, annfeed_status *status, annfeed_error *error);
void af_column_scan_free(af_column_scan *scan);

#endif
