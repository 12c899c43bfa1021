/* Kernels that sum, scale, log-transform and convert values. */
#ifndef AF_KERNEL_TRANSFORM_H
#define AF_KERNEL_TRANSFORM_H

#include "kernel/kernel.h"

/* For (x - mean) * factor. The arrays have the type in which that is computed. */
typedef struct af_column_scales {
    annfeed_dtype dtype; /* float32 or float64 */
    const void *means;
    const void *factors;
    double missing_value;    /* becomes 0, unless it is 0 */
    const uint8_t *measured; /* booleans: a column without one becomes 0; or NULL */
} af_column_scales;

typedef struct {
    double scale;
    bool log1p;
    af_output output;                /* a float type, bfloat16 included */
    double clip;                     /* comes last; 0 for none */
    const af_column_scales *columns; /* after log1p, if the values are a dense row; or NULL */
} af_transform;

/* Of real numbers. */
double af_sum(const void *values, annfeed_dtype dtype, int64_t count);

/* Computes in float64 when that is the source's or the output's type, or the scale needs it; else
 * in float32. With `columns`, their type decides. False if a finite result was too large for the
 * output's type, and became infinite. */
bool af_transform_values(const void *values, annfeed_dtype dtype, int64_t count,
                         const af_transform *transform, void *target);

#endif
