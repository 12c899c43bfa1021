/* The one type in which a column of several data frames is read. */
#ifndef AF_JOIN_COLUMNS_COMMON_TYPE_H
#define AF_JOIN_COLUMNS_COMMON_TYPE_H

#include "anndata/columns/dataframe.h"

typedef struct {
    const af_dataframe *frame; /* NULL for a part without one */
    const af_column *column;   /* NULL where a frame lacks it */
    int32_t *codes;            /* from its categories to the table's; NULL if they agree */
    bool borrows_codes;        /* from an earlier part with the same categories */
} af_column_part;

typedef struct {
    annfeed_dtype dtype;   /* of the values or categories */
    annfeed_dtype numbers; /* what numbers become before they become `dtype` */
    bool has_categories;
    bool all_categorical;
    bool may_be_missing;
    bool missing_is_nan;
    const af_dataframe *with_strings; /* one of each, or NULL */
    const af_dataframe *with_numbers; /* or times */
    const af_dataframe *with_times;
    const af_dataframe *with_long_integers; /* which the promoted type would round */
} af_common_type;

/* NumPy's promotion, unless that rounds an integer: then the 64-bit integers that hold every value,
 * or else text. Columns are read only where such integers meet another type. */
AF_MUST_USE annfeed_status af_common_type_find(const af_column_part *parts, size_t count,
                                               af_common_type *type, annfeed_error *error);

/* Converts a part's values. Numbers that are equal become the same text. */
AF_MUST_USE annfeed_status af_common_type_convert(const af_common_type *type,
                                                  af_nullable_values *entries,
                                                  annfeed_error *error);

/* A categorical without categories says nothing about the type. */
static inline bool af_part_has_values(const af_column_part *part)
{
    return part->column && (part->column->kind != ANNFEED_COLUMN_CATEGORICAL ||
                            part->column->categories.length > 0);
}

#endif
