/* The loops are plain C without branches, compiled once for any CPU and once for AVX2. */
#include "kernel/transform.h"

#include <float.h>
#include <math.h>

#include "kernel/internal.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    BLOCK = 1024, /* values that go through the stack at a time */
    LANES = 16,   /* partial sums; and what a block is padded to */
    ROOT_HALF_BITS = 0x3f3504f3,
    INFINITY_BITS = 0x7f800000,
    /* Of the least float32 that each of these types rounds to infinity. */
    BEYOND_FLOAT16_BITS = 0x477ff000,
    BEYOND_BFLOAT16_BITS = 0x7f7f8000,
};

AF_SPECIALISED float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* For x above -1. With u = 1 + x = m * 2^k and m near 1, log m = 2 atanh(s) for s = (m - 1) /
 * (m + 1); one more term gives back what rounding u lost. In two loops, since one long chain of
 * dependent steps would leave the core idle. */
AF_SPECIALISED void log_one_plus(float *restrict values, size_t count)
{
    float ratios[BLOCK];
    for (size_t i = 0; i < count; i++) {
        float u = 1 + values[i];
        int32_t k = (int32_t)(af_load32(&u) - ROOT_HALF_BITS) >> 23;
        float m = float_of(af_load32(&u) - ((uint32_t)k << 23));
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

AF_SPECIALISED void compute_floats(float *values, size_t count, float scale, bool log1p)
{
    uint32_t unusual = 0;
    for (size_t i = 0; i < count; i++) {
        values[i] *= scale;
        float u = 1 + values[i];
        unusual |= af_load32(&u) - 1 >= INFINITY_BITS - 1; /* not positive and finite */
    }
    if (log1p && !unusual)
        log_one_plus(values, count);
    for (size_t i = 0; log1p && unusual && i < count; i++) {
        if (values[i] > -1 && values[i] < INFINITY)
            log_one_plus(&values[i], 1);
        else
            values[i] = log1pf(values[i]);
    }
}

/* Rounds to nearest, ties to even, and keeps a NaN one. */
AF_SPECIALISED void to_bfloat16(const float *restrict values, size_t count,
                                uint16_t *restrict target)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = af_load32(&values[i]);
        uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
        target[i] =
            (uint16_t)(((bits & INT32_MAX) > INFINITY_BITS ? bits | 0x400000 : rounded) >> 16);
    }
}

AF_SPECIALISED bool floats_fit(const float *values, size_t count, annfeed_dtype dtype)
{
    uint32_t beyond = dtype == ANNFEED_BFLOAT16 ? BEYOND_BFLOAT16_BITS : BEYOND_FLOAT16_BITS;
    uint32_t nearest = UINT32_MAX; /* how far above that; smaller values wrap around */
    for (size_t i = 0; i < count; i++) {
        uint32_t distance = (af_load32(&values[i]) & INT32_MAX) - beyond;
        nearest = distance < nearest ? distance : nearest;
    }
    return nearest >= INFINITY_BITS - beyond;
}

/* The count is a multiple of LANES. */
AF_SPECIALISED void add_floats(const float *restrict values, size_t count, double *restrict sums)
{
    for (size_t first = 0; first < count; first += LANES) {
#pragma GCC unroll 1
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += values[first + lane];
    }
}

/* The steps on a block of float32, which may go on to the next multiple of LANES. */
typedef struct {
    void (*from_float16)(const void *halves, size_t count, float *values);
    void (*add)(const float *values, size_t count, double *sums);
    void (*compute)(float *values, size_t count, float scale, bool log1p);
    bool (*narrow)(const float *values, size_t count, annfeed_dtype dtype, uint16_t *target);
} float_kernels;

static void from_float16_portable(const void *halves, size_t count, float *values)
{
    af_cast(halves, ANNFEED_FLOAT16, values, ANNFEED_FLOAT32, (int64_t)count);
}

static void add_portable(const float *values, size_t count, double *sums)
{
    add_floats(values, count, sums);
}

static void compute_portable(float *values, size_t count, float scale, bool log1p)
{
    compute_floats(values, count, scale, log1p);
}

static bool narrow_portable(const float *values, size_t count, annfeed_dtype dtype,
                            uint16_t *target)
{
    if (dtype == ANNFEED_BFLOAT16)
        to_bfloat16(values, count, target);
    else
        af_cast(values, ANNFEED_FLOAT32, target, dtype, (int64_t)count);
    return floats_fit(values, count, dtype);
}

#ifdef __x86_64__

AF_AVX2 static void from_float16_avx2(const void *halves, size_t count, float *values)
{
    const uint8_t *next = halves;
    size_t done = 0;
    for (; done + 8 <= count; done += 8, next += 16)
        _mm256_storeu_ps(values + done, _mm256_cvtph_ps(_mm_loadu_si128((const void *)next)));
    from_float16_portable(next, count - done, values + done);
}

AF_AVX2 static void add_avx2(const float *values, size_t count, double *sums)
{
    add_floats(values, count, sums);
}

AF_AVX2 static void compute_avx2(float *values, size_t count, float scale, bool log1p)
{
    compute_floats(values, count, scale, log1p);
}

AF_AVX2 static bool narrow_avx2(const float *values, size_t count, annfeed_dtype dtype,
                                uint16_t *target)
{
    if (dtype == ANNFEED_BFLOAT16) {
        to_bfloat16(values, count, target);
        return floats_fit(values, count, dtype);
    }
    for (size_t i = 0; i < count; i += 8)
        _mm_storeu_si128((void *)(target + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(values + i), _MM_FROUND_TO_NEAREST_INT));
    return floats_fit(values, count, dtype);
}

#endif

static const float_kernels *choose_float_kernels(void)
{
#ifdef __x86_64__
    static const float_kernels avx2 = {from_float16_avx2, add_avx2, compute_avx2, narrow_avx2};
    if (af_using_avx2())
        return &avx2;
#endif
    static const float_kernels portable = {from_float16_portable, add_portable, compute_portable,
                                           narrow_portable};
    return &portable;
}

static void copy_values(const void *values, annfeed_dtype dtype, size_t count, void *target,
                        af_output output)
{
    af_span span = {.dtype = dtype, .count = (int64_t)count, .items = values};
    af_copy_items(&span, 0, span.count, target, output);
}

/* Returns the count with its padding of zeros. */
static size_t load_floats(const void *values, annfeed_dtype dtype, size_t count, float *block)
{
    if (dtype == ANNFEED_FLOAT16)
        choose_float_kernels()->from_float16(values, count, block);
    else
        copy_values(values, dtype, count, block, (af_output){.dtype = ANNFEED_FLOAT32});
    size_t padded = af_round_up(count, LANES);
    memset(block + count, 0, (padded - count) * sizeof *block);
    return padded;
}

double af_sum(const void *values, annfeed_dtype dtype, int64_t count)
{
    double sums[LANES] = {0};
    size_t size = annfeed_dtype_size(dtype);
    for (size_t done = 0; done < (size_t)count; done += BLOCK) {
        const uint8_t *next = (const uint8_t *)values + done * size;
        size_t part = af_min_size(BLOCK, (size_t)count - done);
        if (size == sizeof(double)) {
            double block[BLOCK];
            af_cast(next, dtype, block, ANNFEED_FLOAT64, (int64_t)part);
            for (size_t i = 0; i < part; i++)
                sums[i % LANES] += block[i];
        } else {
            _Alignas(64) float block[BLOCK];
            choose_float_kernels()->add(block, load_floats(next, dtype, part, block), sums);
        }
    }
    for (size_t lane = 1; lane < LANES; lane++)
        sums[0] += sums[lane];
    return sums[0];
}

static bool transform_floats(const void *values, annfeed_dtype dtype, size_t count,
                             const af_transform *transform, void *target)
{
    const float_kernels *kernels = choose_float_kernels();
    _Alignas(64) float block[BLOCK];
    size_t padded = load_floats(values, dtype, count, block);
    if (transform->scale != 1 || transform->log1p)
        kernels->compute(block, padded, (float)transform->scale, transform->log1p);
    if (transform->output.dtype == ANNFEED_FLOAT32) {
        copy_values(block, ANNFEED_FLOAT32, count, target, transform->output);
        return true;
    }
    _Alignas(64) uint16_t narrow[BLOCK];
    bool fit = kernels->narrow(block, padded, transform->output.dtype, narrow);
    copy_values(narrow, transform->output.dtype, count, target, transform->output);
    return fit;
}

static bool doubles_fit(const double *values, size_t count, annfeed_dtype dtype)
{
    float beyond = float_of(dtype == ANNFEED_FLOAT16 ? BEYOND_FLOAT16_BITS : INFINITY_BITS);
    /* A first look, which can take several values at a time. */
    int may_overflow = 0;
    for (size_t i = 0; dtype != ANNFEED_FLOAT64 && i < count; i++)
        may_overflow |= fabsf((float)values[i]) >= beyond;
    for (size_t i = 0; may_overflow && i < count; i++) {
        if (isfinite(values[i]) && fabsf((float)values[i]) >= beyond)
            return false;
    }
    return true;
}

static bool transform_doubles(const void *values, annfeed_dtype dtype, size_t count,
                              const af_transform *transform, void *target)
{
    double block[BLOCK];
    af_cast(values, dtype, block, ANNFEED_FLOAT64, (int64_t)count);
    for (size_t i = 0; i < count; i++)
        block[i] *= transform->scale;
    for (size_t i = 0; transform->log1p && i < count; i++)
        block[i] = log1p(block[i]);
    af_transform conversion = {.scale = 1, .output = transform->output};
    bool fit = doubles_fit(block, count, transform->output.dtype);
    if (transform->output.dtype == ANNFEED_BFLOAT16)
        return transform_floats(block, ANNFEED_FLOAT64, count, &conversion, target) && fit;
    copy_values(block, ANNFEED_FLOAT64, count, target, transform->output);
    return fit;
}

bool af_transform_values(const void *values, annfeed_dtype dtype, int64_t count,
                         const af_transform *transform, void *target)
{
    bool precise = dtype == ANNFEED_FLOAT64 || transform->output.dtype == ANNFEED_FLOAT64 ||
                   fabs(transform->scale) < FLT_MIN || fabs(transform->scale) > FLT_MAX;
    size_t size = annfeed_dtype_size(dtype);
    size_t output_size = annfeed_dtype_size(transform->output.dtype);
    bool fit = true;
    for (size_t done = 0; done < (size_t)count; done += BLOCK)
        fit &= (precise ? transform_doubles : transform_floats)(
            (const uint8_t *)values + done * size, dtype, af_min_size(BLOCK, (size_t)count - done),
            transform, (uint8_t *)target + done * output_size);
    return fit;
}
