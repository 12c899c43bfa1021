/* Facts about element types. */
#ifndef AF_BASE_DTYPE_H
#define AF_BASE_DTYPE_H

#include "annfeed/common.h"

#define AF_MAX_ITEM_SIZE 16

/* NumPy's letter for the type: 'b', 'i', 'u', 'f', 'c', 'M' or 'm'; 'S' for strings. */
char af_dtype_kind(annfeed_dtype dtype);

/* The numeric type of that kind and byte size; false if there is none. */
bool af_dtype_find(char kind, size_t size, annfeed_dtype *dtype);
bool af_dtype_parse(const char *name, annfeed_dtype *dtype);

bool af_dtype_is_integer(annfeed_dtype dtype);
bool af_dtype_has_nan(annfeed_dtype dtype); /* or NaT */

/* A date or a duration. */
static inline bool af_dtype_is_time(annfeed_dtype dtype)
{
    return dtype >= ANNFEED_DATETIME_S && dtype <= ANNFEED_TIMEDELTA_NS;
}

/* As numpy.promote_types; anything with a string, or a time with another kind, gives a string. */
annfeed_dtype af_dtype_promote(annfeed_dtype a, annfeed_dtype b);

#endif
