/* Dates and durations: counts of a unit, as in NumPy. */
#ifndef AF_ANNDATA_COLUMNS_TIMES_H
#define AF_ANNDATA_COLUMNS_TIMES_H

#include "annfeed/table.h"
#include "array/array.h"

#define AF_NAT INT64_MIN

/* Converts to a finer unit of the same kind. A time that the unit cannot reach is an error. */
AF_MUST_USE annfeed_status af_refine_times(af_values *times, annfeed_dtype dtype,
                                           annfeed_error *error);

/* For what was just read from the array. Changes only times in a longer unit than seconds. */
AF_MUST_USE annfeed_status af_times_to_seconds(const af_array *array, af_values *values,
                                               annfeed_error *error);

__extension__ typedef __int128 af_wide_integer;

/* Reads what annfeed_format_time writes, as whole units of the type and a fraction of one. The time
 * of day may be left out, or its seconds. */
bool af_parse_time(const char *text, annfeed_dtype dtype, af_wide_integer *time, double *fraction);

#endif
