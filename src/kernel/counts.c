#include "kernel/counts.h"

bool af_to_counts_portable(const void *values, annfeed_dtype dtype, size_t count, uint16_t *target)
{
    return af_to_counts_loop(values, dtype, count, target);
}
