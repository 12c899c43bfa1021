/* Values of a column in memory, with their missing marks, and conversion between types. */
#ifndef AF_ANNDATA_COLUMNS_NULLABLE_VALUES_H
#define AF_ANNDATA_COLUMNS_NULLABLE_VALUES_H

#include "base/values.h"

/* The zero value is empty. */
typedef struct {
    af_values values;
    af_buffer missing; /* a byte for each value, or of size 0 */
} af_nullable_values;

annfeed_values af_nullable_view(const af_nullable_values *entries);
void af_nullable_free(af_nullable_values *entries);

/* Replaces the contents by zeros or empty strings, none of them missing. */
AF_MUST_USE annfeed_status af_nullable_blank(af_nullable_values *entries, annfeed_dtype dtype,
                                             int64_t length, annfeed_error *error);

/* Makes sure that there are marks; new ones are set to `missing`. */
AF_MUST_USE annfeed_status af_nullable_mark(af_nullable_values *entries, bool missing,
                                            annfeed_error *error);

/* Converts numbers to a type that holds them, or to strings as Python prints them. NaN becomes a
 * missing value where the type has none. */
AF_MUST_USE annfeed_status af_nullable_convert(af_nullable_values *entries, annfeed_dtype dtype,
                                               annfeed_error *error);

/* Converts numbers to strings likewise, but a whole number reads the same in every type. */
AF_MUST_USE annfeed_status af_nullable_to_labels(af_nullable_values *entries, annfeed_error *error);

/* Replaces int32 codes by their categories; -1 becomes missing. */
AF_MUST_USE annfeed_status af_nullable_expand(af_nullable_values *entries,
                                              const annfeed_values *categories,
                                              annfeed_error *error);

/* For floats: replaces the marks by NaN. */
void af_nullable_missing_to_nan(af_nullable_values *entries);

/* Whether the value is NaN or NaT. */
bool af_is_nan(const annfeed_values *values, int64_t index);

#endif
