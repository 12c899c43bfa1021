/* Each column's mean and standard deviation, checked and in the form that the kernels take. */
#ifndef AF_LOAD_TRANSFORM_SCALES_H
#define AF_LOAD_TRANSFORM_SCALES_H

#include "load/transform/stage.h"

/* How the means are laid over `length` values: each covers `run` of them, and after the last comes
 * the first again. */
typedef struct {
    const char *unit; /* what has a mean, for messages */
    int64_t count;
    int64_t run;
    int64_t length;
} af_scale_pattern;

/* Gives NULL unless the stage's transforms ask for scaling; release it with free. `form` is that of
 * its output. */
AF_MUST_USE annfeed_status af_make_column_scales(const af_stage *stage, const annfeed_matrix *form,
                                                 af_scale_pattern pattern,
                                                 af_column_scales **scales, annfeed_error *error);

static inline af_column_scales af_column_scales_from(const af_column_scales *scales, int64_t first)
{
    af_column_scales rest = *scales;
    size_t skipped = (size_t)first * annfeed_dtype_size(scales->dtype);
    rest.means = (const uint8_t *)scales->means + skipped;
    rest.factors = (const uint8_t *)scales->factors + skipped;
    return rest;
}

#endif
