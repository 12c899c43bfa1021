#include "load/transform/scales.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

static annfeed_status check_scales(const annfeed_transforms *asked, const annfeed_matrix *form,
                                   af_scale_pattern pattern, double largest, const char *label,
                                   annfeed_error *error)
{
    if (!asked->mean || !asked->std)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "scale needs both a mean and a std, and missing_value needs scale");
    if (form->layout != ANNFEED_DENSE)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: scale turns zeros into other numbers, so it needs dense=True", label);
    if (asked->scale_count != (size_t)pattern.count)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: scale has %zu means, but batches have %" PRId64 " %ss", label,
                       asked->scale_count, pattern.count, pattern.unit);
    bool changes_values =
        asked->normalize_total > 0 || asked->log1p || asked->thin > 0 || asked->thin_up_to > 0;
    if (asked->missing_value != 0 && changes_values)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "missing_value is for values as they are stored: leave out thin, "
                       "normalize_total and log1p");
    for (size_t i = 0; i < asked->scale_count; i++) {
        if (isinf(asked->mean[i]) || isinf(asked->std[i]) || asked->std[i] < 0)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "%s: scale has the mean %g and the std %g for %s %zu; both must be "
                           "finite, and the std not negative",
                           label, asked->mean[i], asked->std[i], pattern.unit, i);
        if (fabs(asked->mean[i]) > largest || (asked->std[i] > 0 && 1 / asked->std[i] > largest))
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "%s: scale has the mean %g and the std %g for %s %zu, which would "
                           "overflow; give 0 for a std that is only a rounding error, or float64 "
                           "as the dtype",
                           label, asked->mean[i], asked->std[i], pattern.unit, i);
    }
    return ANNFEED_OK;
}

annfeed_status af_make_column_scales(const af_stage *stage, const annfeed_matrix *form,
                                     af_scale_pattern pattern, af_column_scales **scales,
                                     annfeed_error *error)
{
    const annfeed_transforms *asked = stage->transforms;
    const af_stack *x = &stage->source->x;
    *scales = NULL;
    if (!asked->mean && !asked->std && asked->missing_value == 0)
        return ANNFEED_OK;
    bool precise = x->about.dtype == ANNFEED_FLOAT64 || form->dtype == ANNFEED_FLOAT64;
    AF_TRY(check_scales(asked, form, pattern, precise ? DBL_MAX : FLT_MAX,
                        x->parts[0].matrix->label, error));
    annfeed_dtype dtype = precise ? ANNFEED_FLOAT64 : ANNFEED_FLOAT32;
    size_t count = (size_t)pattern.length, size = annfeed_dtype_size(dtype);
    double missing = asked->missing_value;
    AF_TRY(af_stack_stored_mark(x, &missing, error));
    AF_TRY(AF_KEEP(*scales, af_allocate(1, sizeof(af_column_scales) + 2 * count * size), error));
    uint8_t *means = (uint8_t *)(*scales + 1), *factors = means + count * size;
    **scales = (af_column_scales){dtype, means, factors, .missing_value = missing};
    for (size_t i = 0; i < count; i++) {
        size_t own = i / (size_t)pattern.run % asked->scale_count;
        double mean = isnan(asked->mean[own]) ? 0 : asked->mean[own];
        double factor = asked->std[own] > 0 ? 1 / asked->std[own] : 1;
        af_cast(&mean, ANNFEED_FLOAT64, means + i * size, dtype, 1);
        af_cast(&factor, ANNFEED_FLOAT64, factors + i * size, dtype, 1);
    }
    return ANNFEED_OK;
}
