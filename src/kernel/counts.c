#include "kernel/counts.h"

bool af_to_counts_portable(const void *values, annfeed_dtype dtype, size_t count, uint16_t *target)
{
    return af_to_counts_loop(values, dtype, count, target);
}

void af_check_narrow_indices_portable(const uint8_t *indices, size_t count, af_index_check *check)
{
    af_index_check found = *check;
    for (size_t i = 0; i < count; i++) {
        uint16_t index;
        memcpy(&index, indices + i * sizeof index, sizeof index);
        found.out_of_range |= index >= found.width;
        found.unsorted |= index <= found.previous;
        found.previous = index;
    }
    *check = found;
}
