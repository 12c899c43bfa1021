#include "load/transform/stage.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/sort.h"

annfeed_status af_stage_fail(const af_stage *stage, int64_t row, annfeed_error *error,
                             const char *format, ...)
{
    char cause[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    const annfeed_source *source = stage->source;
    int64_t part = af_find_interval(source->starts, (int64_t)source->dataset_count, row);
    return af_fail(error, ANNFEED_ERROR_ARGUMENT, "%s: row %" PRId64 " %s",
                   source->x.parts[part].matrix->label, row - source->starts[part], cause);
}

annfeed_status af_stage_needs_real_numbers(const af_stage *stage, annfeed_error *error)
{
    const af_stack *x = &stage->source->x;
    if (af_dtype_kind(x->about.dtype) != 'c')
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "%s: its numbers are complex; leave out every transform but dense",
                   x->parts[0].matrix->label);
}

annfeed_status af_stage_fail_overflow(const af_stage_task *task, int64_t row, annfeed_error *error)
{
    annfeed_dtype dtype = task->outputs[0]->dtype;
    return af_stage_fail(
        task->stage, task->rows[row], error, "has a value that is too large for %s; %s",
        annfeed_dtype_name(dtype),
        dtype == ANNFEED_FLOAT16
            ? "that ends at 65,504, so give log1p, or bfloat16 or float32 as the dtype"
            : "give log1p, or float64 as the dtype (for JAX, with jax_enable_x64)");
}

annfeed_status af_stage_value_form(const af_stage *stage, annfeed_matrix *form, bool *computes,
                                   annfeed_error *error)
{
    const annfeed_transforms *options = stage->transforms;
    const af_stack *x = &stage->source->x;
    double total = options->normalize_total;
    if (total != 0 && !(total >= 1e-30 && total <= 1e30)) /* well within float32 */
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "normalize_total must be a number above 0, from 1e-30 to 1e30, not %g",
                       total);
    if (options->dtype && af_dtype_kind(options->dtype) != 'f')
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "dtype must be float16, bfloat16, float32 or float64, not %s",
                       annfeed_dtype_name(options->dtype));
    if (!(options->clip >= 0))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "clip must be a number above 0");
    *computes =
        options->normalize_total > 0 || options->log1p || options->mean || options->clip > 0;
    if (*computes || options->dtype)
        AF_TRY(af_stage_needs_real_numbers(stage, error));
    *form = x->about;
    if (options->dtype)
        form->dtype = options->dtype;
    else if (*computes && form->dtype != ANNFEED_FLOAT64)
        form->dtype = ANNFEED_FLOAT32;
    form->layout = options->dense ? ANNFEED_DENSE : form->layout;
    form->canonical &= !options->dense;
    *computes |= form->dtype != x->about.dtype;
    return ANNFEED_OK;
}
