/* A row's hash is a sum over its values and their genes, as they are joined. So it does not depend
 * on how the row was stored. */
#ifndef AF_SHUFFLE_REPEATS_ROW_HASH_H
#define AF_SHUFFLE_REPEATS_ROW_HASH_H

#include <math.h>

#include "base/random.h"

/* What a value adds. Zeros add nothing, nor does NaN, which stands for an absent gene. */
static inline uint64_t af_value_hash(size_t matrix, int64_t column, double value)
{
    if (value == 0 || isnan(value))
        return 0;
    uint64_t place = (uint64_t)column + 1 + ((uint64_t)matrix << 48);
    return af_mix(af_load64(&value) ^ place * 0x9e3779b97f4a7c15U);
}

#endif
