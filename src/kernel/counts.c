#include "kernel/counts.h"

#include "kernel/addends.h"

bool af_to_counts_portable(const void *values, annfeed_dtype dtype, size_t count, uint16_t *target)
{
    return af_to_counts_loop(values, dtype, count, target);
}

static uint64_t addend_of(uint16_t gene, uint16_t count)
{
    uint64_t excess = (uint64_t)af_min(count - 1, AF_FULL_EXCESS);
    uint64_t square = af_min_size(excess * excess, AF_FULL_FIELD);
    return count ? square << AF_SQUARES_SHIFT | excess << AF_EXCESS_SHIFT | AF_ADDEND_ONE | gene
                 : 0;
}

size_t af_add_counts_portable(uint64_t *words, const uint16_t *genes, const uint16_t *counts,
                              size_t count, uint16_t *left)
{
    size_t listed = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t word = words[genes[i]] + addend_of(genes[i], counts[i]);
        if ((int64_t)word < 0)
            left[listed++] = (uint16_t)i;
        else
            words[genes[i]] = word;
    }
    return listed;
}
