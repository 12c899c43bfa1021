#include "kernel/counts.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

AF_AVX2 uint64_t af_to_counts_avx2(const void *values, annfeed_dtype dtype, size_t count,
                                   uint16_t *target)
{
    return af_to_counts_loop(values, dtype, count, target);
}

#endif
