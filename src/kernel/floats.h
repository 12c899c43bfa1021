/* Loops over a block of float32: plain C without branches, which each set compiles with its own
 * instructions. */
#ifndef AF_KERNEL_FLOATS_H
#define AF_KERNEL_FLOATS_H

#include <math.h>

#include "kernel/internal.h"
#include "kernel/transform.h"

enum {
    AF_FLOAT_BLOCK = 1024, /* values that go through the stack at a time */
    AF_FLOAT_LANES = 16,   /* partial sums; and what a block is padded to */
    AF_ROOT_HALF_BITS = 0x3f3504f3,
    AF_INFINITY_BITS = 0x7f800000,
    /* Of the least float32 that each of these types rounds to infinity. */
    AF_BEYOND_FLOAT16_BITS = 0x477ff000,
    AF_BEYOND_BFLOAT16_BITS = 0x7f7f8000,
};

AF_SPECIALISED float af_float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* For x above -1. With u = 1 + x = m * 2^k and m near 1, log m = 2 atanh(s) for s = (m - 1) /
 * (m + 1); one more term gives back what rounding u lost. In two loops, since one long chain of
 * dependent steps would leave the core idle. */
AF_SPECIALISED void af_log_one_plus(float *restrict values, size_t count)
{
    float ratios[AF_FLOAT_BLOCK];
    for (size_t i = 0; i < count; i++) {
        float u = 1 + values[i];
        int32_t k = (int32_t)(af_load32(&u) - AF_ROOT_HALF_BITS) >> 23;
        float m = af_float_of(af_load32(&u) - ((uint32_t)k << 23));
        ratios[i] = (m - 1) / (m + 1);
        values[i] = (float)k * 0.693147181F + (values[i] - (u - 1)) / u;
    }
    for (size_t i = 0; i < count; i++) {
        float s = ratios[i];
        float z = s * s;
        float series = 2.F / 3 + z * (2.F / 5) + z * z * (2.F / 7 + z * (2.F / 9));
        values[i] = 2 * s + (s * z * series + values[i]);
    }
}

AF_SPECIALISED void af_compute_floats(float *values, size_t count, float scale, bool log1p)
{
    uint32_t unusual = 0;
    for (size_t i = 0; i < count; i++) {
        values[i] *= scale;
        float u = 1 + values[i];
        unusual |= af_load32(&u) - 1 >= AF_INFINITY_BITS - 1; /* not positive and finite */
    }
    if (log1p && !unusual)
        af_log_one_plus(values, count);
    for (size_t i = 0; log1p && unusual && i < count; i++) {
        if (values[i] > -1 && values[i] < INFINITY)
            af_log_one_plus(&values[i], 1);
        else
            values[i] = log1pf(values[i]);
    }
}

/* The kernel scale_floats, and the same for doubles. A NaN passes the clipping. */
#define AF_SCALE_COLUMNS(name, type)                                                               \
    AF_SPECIALISED void name(type values[restrict], size_t count, const af_column_scales *scales,  \
                             size_t first, type clip)                                              \
    {                                                                                              \
        if (scales) {                                                                              \
            const type *means = scales->means, *factors = scales->factors;                         \
            type missing = scales->missing_value != 0 ? (type)scales->missing_value : NAN;         \
            int fills_nan = isnan(scales->missing_value) != 0;                                     \
            for (size_t i = 0; i < count; i++) {                                                   \
                type x = values[i], mean = means[first + i];                                       \
                x = (x == missing) | (fills_nan & (x != x)) ? mean : x;                            \
                values[i] = x - mean;                                                              \
            }                                                                                      \
            for (size_t i = 0; i < count; i++)                                                     \
                values[i] *= factors[first + i];                                                   \
            const uint8_t *restrict measured = scales->measured;                                   \
            for (size_t i = 0; measured && i < count; i++)                                         \
                values[i] = measured[first + i] ? values[i] : 0;                                   \
        }                                                                                          \
        for (size_t i = 0; clip != 0 && i < count; i++) {                                          \
            type below = values[i] > clip ? clip : values[i];                                      \
            values[i] = below < -clip ? -clip : below;                                             \
        }                                                                                          \
    }

AF_SCALE_COLUMNS(af_scale_floats, float)
AF_SCALE_COLUMNS(af_scale_doubles, double)

/* Rounds to nearest, ties to even, and keeps a NaN one. */
AF_SPECIALISED void af_to_bfloat16(const float *restrict values, size_t count,
                                   uint16_t *restrict target)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = af_load32(&values[i]);
        uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
        target[i] =
            (uint16_t)(((bits & INT32_MAX) > AF_INFINITY_BITS ? bits | 0x400000 : rounded) >> 16);
    }
}

AF_SPECIALISED bool af_floats_fit(const float *values, size_t count, annfeed_dtype dtype)
{
    uint32_t beyond = dtype == ANNFEED_BFLOAT16 ? AF_BEYOND_BFLOAT16_BITS : AF_BEYOND_FLOAT16_BITS;
    uint32_t nearest = UINT32_MAX; /* how far above that; smaller values wrap around */
    for (size_t i = 0; i < count; i++) {
        uint32_t distance = (af_load32(&values[i]) & INT32_MAX) - beyond;
        nearest = distance < nearest ? distance : nearest;
    }
    return nearest >= AF_INFINITY_BITS - beyond;
}

/* The count is a multiple of AF_FLOAT_LANES. */
AF_SPECIALISED void af_add_floats(const float *restrict values, size_t count, double *restrict sums)
{
    for (size_t first = 0; first < count; first += AF_FLOAT_LANES) {
#pragma GCC unroll 1
        for (size_t lane = 0; lane < AF_FLOAT_LANES; lane++)
            sums[lane] += values[first + lane];
    }
}

#endif
