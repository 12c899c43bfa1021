/* Shared by the kernels only. */
#ifndef AF_KERNEL_INTERNAL_H
#define AF_KERNEL_INTERNAL_H

#include "base/arithmetic.h"
#include "kernel/set.h"

/* For a loop written once and specialised by the constants that its callers pass. GCC's
 * sanitizers instrument every inlined copy before its dead branches go, which would take them many
 * minutes, so there the constants stay arguments. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(__OPTIMIZE__)
#define AF_SPECIALISED static inline
#else
#define AF_SPECIALISED static inline __attribute__((always_inline))
#endif

/* Calls function(size, ...) with the item size as a constant. */
#define AF_WITH_ITEM_SIZE(size, function, ...)                                                     \
    ((size) == 4   ? function(4, __VA_ARGS__)                                                      \
     : (size) == 2 ? function(2, __VA_ARGS__)                                                      \
     : (size) == 8 ? function(8, __VA_ARGS__)                                                      \
     : (size) == 1 ? function(1, __VA_ARGS__)                                                      \
                   : function(AF_MAX_ITEM_SIZE, __VA_ARGS__))

/* Column indices are int32, or int64 when `wide`. */
AF_SPECIALISED int64_t af_index_at(const void *indices, bool wide, int64_t at)
{
    return wide ? ((const int64_t *)indices)[at] : ((const int32_t *)indices)[at];
}

AF_SPECIALISED void af_set_index(void *indices, bool wide, int64_t at, int64_t index)
{
    if (wide)
        ((int64_t *)indices)[at] = index;
    else
        ((int32_t *)indices)[at] = (int32_t)index;
}

/* Strictly. */
AF_SPECIALISED bool af_indices_ascend(const void *indices, bool wide, int64_t count)
{
    enum {
        STRETCH = 128 /* without a branch, so that the loop takes vectors */
    };
    int falls = 0;
    for (int64_t first = 1; first < count && !falls; first += STRETCH) {
        for (int64_t i = first, end = af_min(first + STRETCH, count); i < end; i++)
            falls |= af_index_at(indices, wide, i) <= af_index_at(indices, wide, i - 1);
    }
    return !falls;
}

/* The two values may be the same one. */
AF_SPECIALISED void af_move_value(size_t size, void *target, int64_t to, const void *source,
                                  int64_t from)
{
    memmove((uint8_t *)target + (size_t)to * size, (const uint8_t *)source + (size_t)from * size,
            size);
}

/* The kernel split_planes, from item `first` on. */
static inline void af_split_items(const uint8_t *items, size_t first, size_t count,
                                  size_t item_size, uint8_t *planes)
{
    for (size_t b = 0; b < item_size; b++) {
        for (size_t i = first; i < count; i++)
            planes[b * count + i] = items[i * item_size + b];
    }
}

/* The state of a CRC-32C after that many zero bits. */
uint32_t af_crc32c_times_x(uint32_t state, int times);

#endif
