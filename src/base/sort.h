/* Sorting by integer keys. */
#ifndef AF_BASE_SORT_H
#define AF_BASE_SORT_H

#include "base/error.h"

/* Sorts non-negative keys, stably, and sets origins[i] to where the key now at i was before. */
AF_MUST_USE annfeed_status af_sort_keys(int64_t *keys, int64_t *origins, int64_t count,
                                        annfeed_error *error);

/* The same order for keys that each carry a value. `spare` has room for 2 * count numbers. */
void af_sort_pairs(int64_t *keys, int64_t *values, int64_t count, int64_t *spare);

/* Sorts numbers by what they stand for in `keys`. `compare` gets two of them by address, and equal
 * ones end up ascending. */
typedef int af_number_order(const void *a, const void *b, void *keys);
void af_sort_by_keys(int32_t *numbers, size_t count, af_number_order *compare, void *keys);

/* The last i in [0, count) with sorted[i] <= value; sorted[0] must qualify. */
int64_t af_find_interval(const int64_t *sorted, int64_t count, int64_t value);

#endif
