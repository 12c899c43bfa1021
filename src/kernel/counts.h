/* Finds out whether numbers are counts that uint16 holds exactly, while it writes them as such.
 * Each set compiles these loops with its own instructions. */
#ifndef AF_KERNEL_COUNTS_H
#define AF_KERNEL_COUNTS_H

#include "kernel/internal.h"

/* Adding 2^23 leaves a whole number below that in the low bits of a float, without the undefined
 * behaviour of a conversion. A fraction, and -0.0, differ once it is taken off again. */
#define AF_FLOAT_COUNTS(name, real, bits, shift)                                                   \
    AF_SPECIALISED uint64_t name(const real *restrict values, size_t count,                        \
                                 uint16_t *restrict target)                                        \
    {                                                                                              \
        typedef union {                                                                            \
            real number;                                                                           \
            bits pattern;                                                                          \
        } either;                                                                                  \
        const either base = {shift};                                                               \
        bits seen = 0, changed = 0;                                                                \
        for (size_t i = 0; i < count; i++) {                                                       \
            either value = {values[i]};                                                            \
            either shifted = {value.number + base.number};                                         \
            either restored = {shifted.number - base.number};                                      \
            seen |= shifted.pattern ^ base.pattern;                                                \
            changed |= restored.pattern ^ value.pattern;                                           \
            target[i] = (uint16_t)shifted.pattern;                                                 \
        }                                                                                          \
        return changed ? UINT64_MAX : seen;                                                        \
    }

#define AF_INTEGER_COUNTS(name, bits)                                                              \
    AF_SPECIALISED uint64_t name(const bits *restrict values, size_t count,                        \
                                 uint16_t *restrict target)                                        \
    {                                                                                              \
        bits seen = 0;                                                                             \
        for (size_t i = 0; i < count; i++) {                                                       \
            seen |= values[i];                                                                     \
            target[i] = (uint16_t)values[i];                                                       \
        }                                                                                          \
        return seen;                                                                               \
    }

AF_FLOAT_COUNTS(af_counts_of_floats, float, uint32_t, 0x1p23F)
AF_FLOAT_COUNTS(af_counts_of_doubles, double, uint64_t, 0x1p52)
AF_INTEGER_COUNTS(af_counts_of_16_bits, uint16_t)
AF_INTEGER_COUNTS(af_counts_of_32_bits, uint32_t)
AF_INTEGER_COUNTS(af_counts_of_64_bits, uint64_t)

/* The kernel to_counts. */
AF_SPECIALISED uint64_t af_to_counts_loop(const void *values, annfeed_dtype dtype, size_t count,
                                          uint16_t *target)
{
    switch (dtype) {
    case ANNFEED_FLOAT32:
        return af_counts_of_floats(values, count, target);
    case ANNFEED_FLOAT64:
        return af_counts_of_doubles(values, count, target);
    case ANNFEED_INT16: {
        uint64_t seen = af_counts_of_16_bits(values, count, target);
        return seen > INT16_MAX ? UINT64_MAX : seen;
    }
    case ANNFEED_UINT16:
        return af_counts_of_16_bits(values, count, target);
    case ANNFEED_INT32:
    case ANNFEED_UINT32:
        return af_counts_of_32_bits(values, count, target);
    case ANNFEED_INT64:
    case ANNFEED_UINT64:
        return af_counts_of_64_bits(values, count, target);
    default:
        return UINT64_MAX;
    }
}

#endif
