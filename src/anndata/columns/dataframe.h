/* One data frame: obs, var, or an entry of obsm. */
#ifndef AF_ANNDATA_COLUMNS_DATAFRAME_H
#define AF_ANNDATA_COLUMNS_DATAFRAME_H

#include "anndata/columns/column.h"
#include "annfeed/file.h"
#include "annfeed/obs.h"

typedef struct {
    af_references references;
    char *label;
    char *input;     /* the label of its file or object */
    af_tree *tree;   /* NULL unless it lies in Zarr */
    char *owner;     /* the group that it lies in */
    bool codes_only; /* as in annfeed_obs */
    int64_t row_count;
    char *index_name; /* NULL when the index has none */
    af_column index;
    af_names available; /* all its columns */
    af_names names;     /* those that are open */
    af_column *columns;
    af_names omissions; /* a warning for each column that was wanted only as one of all, and is not
                           open */
} af_dataframe;

#define AF_ALL_COLUMNS ((annfeed_selection){0})
#define AF_NO_COLUMNS ((annfeed_selection){.only = true})

/* Borrows the names. */
static inline annfeed_selection af_only(const af_names *names)
{
    return (annfeed_selection){true, (const char *const *)names->items, names->count};
}

/* Opens the chosen columns that it has, in the order chosen. Without a choice, a column of long
 * doubles is omitted. */
AF_MUST_USE annfeed_status af_dataframe_open(af_tree *tree, const char *parent, const char *name,
                                             annfeed_selection columns, af_dataframe **frame,
                                             annfeed_error *error);

/* Copies columns in memory, which must have that many rows. Release it also after a failure. */
AF_MUST_USE annfeed_status af_dataframe_in_memory(const annfeed_obs *given, int64_t rows,
                                                  af_dataframe **copy, annfeed_error *error);

af_dataframe *af_dataframe_retain(af_dataframe *frame); /* both accept NULL */
void af_dataframe_release(af_dataframe *frame);

/* Fails unless the frame has as many rows as the element that goes with it. */
AF_MUST_USE annfeed_status af_dataframe_check_rows(const af_dataframe *frame, const char *element,
                                                   int64_t rows, annfeed_error *error);

/* Adds or replaces a column by one with this single value, or without a value by a missing one.
 * Text becomes a category. */
AF_MUST_USE annfeed_status af_dataframe_set_constant(af_dataframe *frame, const char *name,
                                                     annfeed_values value, annfeed_error *error);

/* Closes an open column, and notes why among the omissions. Those after it move up. */
AF_MUST_USE annfeed_status af_dataframe_omit(af_dataframe *frame, size_t column, const char *cause,
                                             const char *remedy, annfeed_error *error);

/* NULL if it is not open. */
const af_column *af_dataframe_column(const af_dataframe *frame, const char *name);

#endif
