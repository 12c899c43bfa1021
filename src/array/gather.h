/* Picks items from a one-dimensional array of numbers or strings. Decoded chunks are kept in the
 * cache, since a window needs only a sliver of each. Messages name the array. */
#ifndef AF_ARRAY_GATHER_H
#define AF_ARRAY_GATHER_H

#include "array/reader.h"

#define AF_MAX_LIST_ITEMS (1 << 28)

/* Replaces `values` by the items at those positions, in the array's own type. They ascend, may
 * repeat, and lie within the array. The cache's entries for the first and last chunk are added to
 * the reader's `held_chunks`, if it has them, for its caller to release. */
AF_MUST_USE annfeed_status af_gather(af_reader *reader, af_array *array, const int64_t *positions,
                                     int64_t count, af_values *values, annfeed_error *error);

/* Lowers `count`, to no less than 1, until so many strings from `first` on take at most `room`
 * bytes, and takes their size from that. */
AF_MUST_USE annfeed_status af_fit_strings(af_reader *reader, af_array *array, int64_t first,
                                          int64_t *count, int64_t *room, annfeed_error *error);

/* For genes and categories, which are read whole: refuses a list that is too long, or long and
 * hardly stored. */
AF_MUST_USE annfeed_status af_check_list(af_reader *reader, const af_array *array,
                                         annfeed_error *error);

/* Replaces `values` by the whole array, past the cache. */
AF_MUST_USE annfeed_status af_read_all(af_reader *reader, const af_array *array, af_values *values,
                                       annfeed_error *error);

/* Both of those. Since categories differ, it also fails if the fill value comes twice. */
AF_MUST_USE annfeed_status af_read_categories(af_reader *reader, const af_array *array,
                                              af_values *values, annfeed_error *error);

#endif
