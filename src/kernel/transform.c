#include "kernel/transform.h"

#include <float.h>

#include "kernel/floats.h"

void af_from_float16_portable(const void *halves, size_t count, float *values)
{
    af_cast(halves, ANNFEED_FLOAT16, values, ANNFEED_FLOAT32, (int64_t)count);
}

void af_add_floats_portable(const float *values, size_t count, double *sums)
{
    af_add_floats(values, count, sums);
}

void af_compute_floats_portable(float *values, size_t count, float scale, bool log1p)
{
    af_compute_floats(values, count, scale, log1p);
}

void af_scale_floats_portable(float *values, size_t count, const af_column_scales *scales,
                              size_t first, float clip)
{
    af_scale_floats(values, count, scales, first, clip);
}

bool af_narrow_floats_portable(const float *values, size_t count, annfeed_dtype dtype,
                               uint16_t *target)
{
    if (dtype == ANNFEED_BFLOAT16)
        af_to_bfloat16(values, count, target);
    else
        af_cast(values, ANNFEED_FLOAT32, target, dtype, (int64_t)count);
    return af_floats_fit(values, count, dtype);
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
        af_kernels->from_float16(values, count, block);
    else
        copy_values(values, dtype, count, block, (af_output){.dtype = ANNFEED_FLOAT32});
    size_t padded = af_round_up(count, AF_FLOAT_LANES);
    memset(block + count, 0, (padded - count) * sizeof *block);
    return padded;
}

double af_sum(const void *values, annfeed_dtype dtype, int64_t count)
{
    double sums[AF_FLOAT_LANES] = {0};
    size_t size = annfeed_dtype_size(dtype);
    size_t done = 0;
    if (dtype == ANNFEED_FLOAT32 && (uintptr_t)values % sizeof(float) == 0) {
        done = (size_t)count - (size_t)count % AF_FLOAT_LANES;
        af_kernels->add_floats(values, done, sums);
    }
    for (; done < (size_t)count; done += AF_FLOAT_BLOCK) {
        const uint8_t *next = (const uint8_t *)values + done * size;
        size_t part = af_min_size(AF_FLOAT_BLOCK, (size_t)count - done);
        if (size == sizeof(double)) {
            double block[AF_FLOAT_BLOCK];
            af_cast(next, dtype, block, ANNFEED_FLOAT64, (int64_t)part);
            for (size_t i = 0; i < part; i++)
                sums[i % AF_FLOAT_LANES] += block[i];
        } else {
            _Alignas(64) float block[AF_FLOAT_BLOCK];
            af_kernels->add_floats(block, load_floats(next, dtype, part, block), sums);
        }
    }
    for (size_t lane = 1; lane < AF_FLOAT_LANES; lane++)
        sums[0] += sums[lane];
    return sums[0];
}

static bool transform_floats(const void *values, annfeed_dtype dtype, size_t first, size_t count,
                             const af_transform *transform, void *target)
{
    _Alignas(64) float block[AF_FLOAT_BLOCK];
    size_t padded = load_floats(values, dtype, count, block);
    if (transform->scale != 1 || transform->log1p)
        af_kernels->compute_floats(block, padded, (float)transform->scale, transform->log1p);
    if (transform->columns || transform->clip != 0)
        af_kernels->scale_floats(block, count, transform->columns, first, (float)transform->clip);
    if (transform->output.dtype == ANNFEED_FLOAT32) {
        copy_values(block, ANNFEED_FLOAT32, count, target, transform->output);
        return true;
    }
    _Alignas(64) uint16_t narrow[AF_FLOAT_BLOCK];
    bool fit = af_kernels->narrow_floats(block, padded, transform->output.dtype, narrow);
    copy_values(narrow, transform->output.dtype, count, target, transform->output);
    return fit;
}

static bool doubles_fit(const double *values, size_t count, annfeed_dtype dtype)
{
    float beyond =
        af_float_of(dtype == ANNFEED_FLOAT16 ? AF_BEYOND_FLOAT16_BITS : AF_INFINITY_BITS);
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

static bool transform_doubles(const void *values, annfeed_dtype dtype, size_t first, size_t count,
                              const af_transform *transform, void *target)
{
    double block[AF_FLOAT_BLOCK];
    af_cast(values, dtype, block, ANNFEED_FLOAT64, (int64_t)count);
    for (size_t i = 0; i < count; i++)
        block[i] *= transform->scale;
    for (size_t i = 0; transform->log1p && i < count; i++)
        block[i] = log1p(block[i]);
    af_scale_doubles(block, count, transform->columns, first, transform->clip);
    af_transform conversion = {.scale = 1, .output = transform->output};
    bool fit = doubles_fit(block, count, transform->output.dtype);
    if (transform->output.dtype == ANNFEED_BFLOAT16)
        return transform_floats(block, ANNFEED_FLOAT64, 0, count, &conversion, target) && fit;
    copy_values(block, ANNFEED_FLOAT64, count, target, transform->output);
    return fit;
}

bool af_transform_values(const void *values, annfeed_dtype dtype, int64_t count,
                         const af_transform *transform, void *target)
{
    bool precise = dtype == ANNFEED_FLOAT64 || transform->output.dtype == ANNFEED_FLOAT64 ||
                   fabs(transform->scale) < FLT_MIN || fabs(transform->scale) > FLT_MAX;
    if (transform->columns)
        precise = transform->columns->dtype == ANNFEED_FLOAT64;
    size_t size = annfeed_dtype_size(dtype);
    size_t output_size = annfeed_dtype_size(transform->output.dtype);
    bool fit = true;
    for (size_t done = 0; done < (size_t)count; done += AF_FLOAT_BLOCK)
        fit &= (precise ? transform_doubles
                        : transform_floats)((const uint8_t *)values + done * size, dtype, done,
                                            af_min_size(AF_FLOAT_BLOCK, (size_t)count - done),
                                            transform, (uint8_t *)target + done * output_size);
    return fit;
}
