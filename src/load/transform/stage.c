#include "load/transform/stage.h"

#include <inttypes.h>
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
