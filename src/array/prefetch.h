/* Which stored bytes a run of an array takes, so that they can be asked for ahead and at once.
 * Messages name the array. */
#ifndef AF_ARRAY_PREFETCH_H
#define AF_ARRAY_PREFETCH_H

#include "array/reader.h"

/* Adds the ranges that hold first .. end - 1 on the first axis. */
AF_MUST_USE annfeed_status af_list_ranges(af_reader *reader, const af_array *array, int64_t first,
                                          int64_t end, af_ranges *ranges, annfeed_error *error);

/* Says that `count` of first .. end - 1 are read next. If the array is remote and that is most of
 * them, the reader gets them now, in merged requests instead of one for each chunk. */
AF_MUST_USE annfeed_status af_prefetch(af_reader *reader, const af_array *array, int64_t first,
                                       int64_t end, int64_t count, annfeed_error *error);

#endif
