/* The categories of a column that several data frames share, and each frame's codes among them. */
#ifndef AF_JOIN_COLUMNS_CATEGORIES_H
#define AF_JOIN_COLUMNS_CATEGORIES_H

#include "base/dictionary.h"
#include "join/columns/common_type.h"

typedef struct {
    annfeed_column about;
    af_common_type type;
    af_dictionary categories;
    size_t part_count;
    af_column_part *parts;
    af_column_default elsewhere;
    af_column *defaults; /* if that exists: for each part, what stands in for the column */
} af_table_column;

/* Makes the column categorical: categories that it has already come first, and the others in the
 * order in which they are met. With `may_stay_plain` it does so only if the parts that are not
 * categorical bring few new values. */
AF_MUST_USE annfeed_status af_categories_unite(af_table_column *column, bool may_stay_plain,
                                               annfeed_error *error);

/* Makes a plain column categorical with the values that it holds: sorted, but those that an append
 * brought to a collection after the earlier ones. */
AF_MUST_USE annfeed_status af_categories_sort_values(af_table_column *column, annfeed_error *error);

/* Makes the column categorical where it could not else keep the codes that its first `base_count`
 * parts have by themselves. */
AF_MUST_USE annfeed_status af_categories_keep_codes(af_table_column *column, size_t base_count,
                                                    annfeed_error *error);

/* Removes the categories that are not `used`, a boolean for each. Their rows read as missing. */
AF_MUST_USE annfeed_status af_categories_keep_only(af_table_column *column, const bool *used,
                                                   annfeed_error *error);

/* Replaces `entries` by the codes of ascending rows of one part. */
AF_MUST_USE annfeed_status af_categories_read_codes(af_reader *reader,
                                                    const af_table_column *column, size_t part,
                                                    const int64_t *rows, int64_t count,
                                                    af_nullable_values *entries,
                                                    annfeed_error *error);

/* Frees the categories and the parts' codes, and makes the column plain. */
void af_categories_drop(af_table_column *column);

/* Converts a part's values to the column's type. The message names the part. */
AF_MUST_USE annfeed_status af_table_convert(const af_table_column *column,
                                            const af_column_part *part, af_nullable_values *entries,
                                            annfeed_error *error);

#endif
