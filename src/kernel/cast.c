/* Conversion goes a block at a time through the widest type of the source's kind. That first step
 * is exact, so every result is rounded once. */
#include <math.h>

#include "kernel/internal.h"

#define BLOCK 256

typedef struct {
    double real;
    double imaginary;
} complex128;

typedef struct {
    float real;
    float imaginary;
} complex64;

enum {
    HALF_SIGN = 0x8000,
    HALF_INFINITY = 0x7c00,
    HALF_QUIET = 0x0200,
    HALF_FRACTION = 0x03ff,
    EXTRA_FRACTION_BITS = 52 - 10, /* of a double over a half */
    EXTRA_BIAS = 1023 - 15,
};

static double half_to_double(uint16_t half)
{
    uint64_t exponent = ((uint64_t)half & HALF_INFINITY) >> 10;
    uint64_t fraction = half & HALF_FRACTION;
    double magnitude = (double)fraction * 0x1p-24;
    if (exponent != 0) {
        exponent = exponent == 31 ? 2047 : exponent + EXTRA_BIAS;
        uint64_t bits = exponent << 52 | fraction << EXTRA_FRACTION_BITS;
        memcpy(&magnitude, &bits, sizeof bits);
    }
    return half & HALF_SIGN ? -magnitude : magnitude;
}

/* Rounds to nearest, ties to even. */
static uint16_t double_to_half(double value)
{
    uint64_t bits = af_load64(&value);
    uint64_t sign = bits >> 48 & HALF_SIGN;
    uint64_t fraction = bits & (((uint64_t)1 << 52) - 1);
    int64_t exponent = (int64_t)(bits >> 52 & 2047) - EXTRA_BIAS;
    if (isnan(value))
        return (uint16_t)(sign | HALF_INFINITY | HALF_QUIET | fraction >> EXTRA_FRACTION_BITS);
    if (exponent >= 31)
        return (uint16_t)(sign | HALF_INFINITY);
    if (exponent < -10)
        return (uint16_t)sign;
    int64_t dropped = EXTRA_FRACTION_BITS + af_max(1 - exponent, 0);
    uint64_t significand = fraction | (uint64_t)1 << 52;
    significand += ((uint64_t)1 << (dropped - 1)) - 1 + (significand >> dropped & 1);
    /* The leading bit, and any carry from rounding, add to the exponent field. */
    return (uint16_t)(sign |
                      (((uint64_t)af_max(exponent - 1, 0) << 10) + (significand >> dropped)));
}

/* Truncates, to be wrapped to the target's width. NaN, and what no 64-bit type holds, give 0. */
static uint64_t double_to_integer(double value)
{
    if (value >= -0x1p63 && value < 0x1p63)
        return (uint64_t)(int64_t)value;
    return value > 0 && value < 0x1p64 ? (uint64_t)value : 0;
}

/* A case that sets target[i] to `result`, an expression in item i of the source, `x`. */
#define CONVERT(dtype, source_type, target_type, result)                                           \
    case dtype:                                                                                    \
        for (size_t i = 0; i < count; i++) {                                                       \
            source_type x;                                                                         \
            memcpy(&x, (const uint8_t *)source + i * sizeof x, sizeof x);                          \
            target_type y = result;                                                                \
            memcpy((uint8_t *)target + i * sizeof y, &y, sizeof y);                                \
        }                                                                                          \
        break

static void widen(const void *restrict source, annfeed_dtype from, void *restrict target,
                  size_t count)
{
    switch (from) {
        CONVERT(ANNFEED_BOOL, uint8_t, int64_t, x != 0);
        CONVERT(ANNFEED_INT8, int8_t, int64_t, (int64_t)x);
        CONVERT(ANNFEED_INT16, int16_t, int64_t, x);
        CONVERT(ANNFEED_INT32, int32_t, int64_t, x);
        CONVERT(ANNFEED_UINT8, uint8_t, int64_t, x);
        CONVERT(ANNFEED_UINT16, uint16_t, int64_t, x);
        CONVERT(ANNFEED_UINT32, uint32_t, int64_t, x);
        CONVERT(ANNFEED_FLOAT16, uint16_t, double, half_to_double(x));
        CONVERT(ANNFEED_FLOAT32, float, double, x);
        CONVERT(ANNFEED_COMPLEX64, complex64, complex128, ((complex128){x.real, x.imaginary}));
    default:
        break;
    }
}

/* Defines the conversions from one wide type, given its parts and its value as an integer. */
#define DEFINE_NARROW(name, wide, real, imaginary, integer)                                        \
    static void name(const void *restrict source, void *restrict target, annfeed_dtype to,         \
                     size_t count)                                                                 \
    {                                                                                              \
        switch (to) {                                                                              \
            CONVERT(ANNFEED_BOOL, wide, uint8_t, (real) != 0 || (imaginary) != 0);                 \
        case ANNFEED_INT8:                                                                         \
            CONVERT(ANNFEED_UINT8, wide, uint8_t, (uint8_t)(integer));                             \
        case ANNFEED_INT16:                                                                        \
            CONVERT(ANNFEED_UINT16, wide, uint16_t, (uint16_t)(integer));                          \
        case ANNFEED_INT32:                                                                        \
            CONVERT(ANNFEED_UINT32, wide, uint32_t, (uint32_t)(integer));                          \
        case ANNFEED_INT64:                                                                        \
            CONVERT(ANNFEED_UINT64, wide, uint64_t, (uint64_t)(integer));                          \
            CONVERT(ANNFEED_FLOAT16, wide, uint16_t, double_to_half((double)(real)));              \
            CONVERT(ANNFEED_FLOAT32, wide, float, (float)(real));                                  \
            CONVERT(ANNFEED_FLOAT64, wide, double, (double)(real));                                \
            CONVERT(ANNFEED_COMPLEX64, wide, complex64,                                            \
                    ((complex64){(float)(real), (float)(imaginary)}));                             \
            CONVERT(ANNFEED_COMPLEX128, wide, complex128,                                          \
                    ((complex128){(double)(real), (double)(imaginary)}));                          \
        default:                                                                                   \
            break;                                                                                 \
        }                                                                                          \
    }

DEFINE_NARROW(narrow_int64, int64_t, x, 0, x)
DEFINE_NARROW(narrow_uint64, uint64_t, x, 0, x)
DEFINE_NARROW(narrow_float64, double, x, 0, double_to_integer(x))
DEFINE_NARROW(narrow_complex128, complex128, x.real, x.imaginary, double_to_integer(x.real))

static annfeed_dtype wide_dtype(annfeed_dtype dtype)
{
    if (af_dtype_has_nan(dtype))
        return af_dtype_kind(dtype) == 'f' ? ANNFEED_FLOAT64 : ANNFEED_COMPLEX128;
    return dtype == ANNFEED_UINT64 ? ANNFEED_UINT64 : ANNFEED_INT64;
}

static void narrow(const void *source, annfeed_dtype wide, void *target, annfeed_dtype to,
                   size_t count)
{
    if (wide == ANNFEED_INT64)
        narrow_int64(source, target, to, count);
    else if (wide == ANNFEED_UINT64)
        narrow_uint64(source, target, to, count);
    else if (wide == ANNFEED_FLOAT64)
        narrow_float64(source, target, to, count);
    else
        narrow_complex128(source, target, to, count);
}

void af_cast(const void *source, annfeed_dtype from, void *target, annfeed_dtype to, int64_t count)
{
    if (count <= 0)
        return;
    from = af_dtype_is_time(from) ? ANNFEED_INT64 : from;
    to = af_dtype_is_time(to) ? ANNFEED_INT64 : to;
    size_t total = (size_t)count;
    size_t from_size = annfeed_dtype_size(from);
    size_t to_size = annfeed_dtype_size(to);
    annfeed_dtype wide = wide_dtype(from);
    if (from == to) {
        memmove(target, source, total * to_size);
    } else if (from == ANNFEED_INT32 && to == ANNFEED_UINT16 && (uintptr_t)target % to_size == 0) {
        /* Every index that the preshuffler writes comes this way. The kernel wraps integers too. */
        (void)af_kernels->to_counts(source, from, total, target);
    } else if (from == wide) {
        narrow(source, wide, target, to, total);
    } else if (to == wide) {
        widen(source, from, target, total);
    } else {
        complex128 block[BLOCK];
        for (size_t done = 0; done < total; done += BLOCK) {
            size_t part = af_min_size(BLOCK, total - done);
            widen((const uint8_t *)source + done * from_size, from, block, part);
            narrow(block, wide, (uint8_t *)target + done * to_size, to, part);
        }
    }
}
