/* Loops that narrow numbers to uint16. Each set compiles them with its own instructions.
 */
#ifndef AF_KERNEL_COUNTS_H
#define AF_KERNEL_COUNTS_H

#include "kernel/internal.h"
#include "kernel/whole.h"

#define AF_FLOAT_COUNTS(name, bits, whole_of)                                                      \
    AF_SPECIALISED bool name(const uint8_t *restrict items, size_t count,                          \
                             uint16_t *restrict target)                                            \
    {                                                                                              \
        bits seen = 0, changed = 0;                                                                \
        for (size_t i = 0; i < count; i++) {                                                       \
            bits pattern;                                                                          \
            memcpy(&pattern, items + i * sizeof pattern, sizeof pattern);                          \
            bits whole = whole_of(pattern, &changed);                                              \
            seen |= whole;                                                                         \
            target[i] = (uint16_t)whole;                                                           \
        }                                                                                          \
        return !changed && seen <= UINT16_MAX;                                                     \
    }

/* `largest` is below any negative number's bits. */
#define AF_INTEGER_COUNTS(name, bits)                                                              \
    AF_SPECIALISED bool name(const uint8_t *restrict items, size_t count, bits largest,            \
                             uint16_t *restrict target)                                            \
    {                                                                                              \
        bits seen = 0;                                                                             \
        for (size_t i = 0; i < count; i++) {                                                       \
            bits value;                                                                            \
            memcpy(&value, items + i * sizeof value, sizeof value);                                \
            seen |= value;                                                                         \
            target[i] = (uint16_t)value;                                                           \
        }                                                                                          \
        return seen <= largest;                                                                    \
    }

AF_FLOAT_COUNTS(af_counts_of_floats, uint32_t, af_whole_of_float)
AF_FLOAT_COUNTS(af_counts_of_doubles, uint64_t, af_whole_of_double)
AF_INTEGER_COUNTS(af_counts_of_8_bits, uint8_t)
AF_INTEGER_COUNTS(af_counts_of_16_bits, uint16_t)
AF_INTEGER_COUNTS(af_counts_of_32_bits, uint32_t)
AF_INTEGER_COUNTS(af_counts_of_64_bits, uint64_t)

/* The kernel to_counts. */
AF_SPECIALISED bool af_to_counts_loop(const void *items, annfeed_dtype dtype, size_t count,
                                      uint16_t *target)
{
    switch (dtype) {
    case ANNFEED_FLOAT32:
        return af_counts_of_floats(items, count, target);
    case ANNFEED_FLOAT64:
        return af_counts_of_doubles(items, count, target);
    case ANNFEED_INT8:
    case ANNFEED_UINT8:
        return af_counts_of_8_bits(items, count, dtype == ANNFEED_INT8 ? INT8_MAX : UINT8_MAX,
                                   target);
    case ANNFEED_INT16:
    case ANNFEED_UINT16:
        return af_counts_of_16_bits(items, count, dtype == ANNFEED_INT16 ? INT16_MAX : UINT16_MAX,
                                    target);
    case ANNFEED_INT32:
    case ANNFEED_UINT32:
        return af_counts_of_32_bits(items, count, UINT16_MAX, target);
    case ANNFEED_INT64:
    case ANNFEED_UINT64:
        return af_counts_of_64_bits(items, count, UINT16_MAX, target);
    default:
        return false;
    }
}

#endif
