/* Kernels that sum, scale, log-transform and convert values. */
#ifndef AF_KERNEL_TRANSFORM_H
#define AF_KERNEL_TRANSFORM_H

#include "kernel/kernel.h"

typedef struct {
    double scale;
    bool log1p;
    af_output output; /* a float type, bfloat16 included */
} af_transform;

/* Of real numbers. */
double af_sum(const void *values, annfeed_dtype dtype, int64_t count);

/* Computes in float64 when that is the source's or the output's type, or the scale needs it; else
 * in float32. False if a finite result was too large for the output's type, and became infinite. */
bool af_transform_values(const void *values, annfeed_dtype dtype, int64_t count,
                         const af_transform *transform, void *target);

#endif
