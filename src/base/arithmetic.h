/* Integer helpers. Sizes that come from a file go through the checked ones. */
#ifndef AF_BASE_ARITHMETIC_H
#define AF_BASE_ARITHMETIC_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "annfeed needs a little-endian machine"
#endif

#define AF_KIB ((size_t)1 << 10)
#define AF_MIB ((size_t)1 << 20)
#define AF_GIB ((size_t)1 << 30)

/* True when the result fits the type that `result` points to. */
#define af_add_fits(a, b, result) (!__builtin_add_overflow((a), (b), (result)))
#define af_multiply_fits(a, b, result) (!__builtin_mul_overflow((a), (b), (result)))

static inline int64_t af_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t af_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline size_t af_min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t af_max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline int64_t af_divide_up(int64_t value, int64_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

static inline size_t af_round_up(size_t value, size_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

static inline void af_count_from(int64_t first, int64_t count, int64_t *numbers)
{
    for (int64_t i = 0; i < count; i++)
        numbers[i] = first + i;
}

/* Little-endian loads from any address. */
static inline uint16_t af_load16(const void *bytes)
{
    uint16_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint32_t af_load32(const void *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint64_t af_load64(const void *bytes)
{
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* Of at most 8 bytes. */
static inline uint64_t af_load_number(const void *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

static inline void af_store32(void *target, size_t value)
{
    memcpy(target, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

#endif
