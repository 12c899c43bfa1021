/* Chooses among the copies that make a cache line of output at a time. For one file of each
 * architecture, which defines AF_VECTORS and copy_lines. */
#ifndef AF_KERNEL_VECTOR_COPY_H
#define AF_KERNEL_VECTOR_COPY_H

#include "kernel/internal.h"

typedef enum {
    UNCHANGED,
    TO_FLOAT32,
    TO_INT32,
    TO_INDICES,
    TO_NARROW_INDICES, /* uint16 below 65,535, which are checked before they are widened */
} conversion;

typedef struct {
    const af_span *span;
    size_t start;
    size_t count;
    uint8_t *target;
    bool streaming;
    af_index_check *check;
} request;

/* At least a line of output. All arguments but the first are constants. */
AF_VECTORS AF_SPECIALISED void copy_lines(const request *job, conversion how, size_t size,
                                          bool is_signed, bool planar);

AF_VECTORS AF_SPECIALISED void copy_either_form(const request *job, conversion how, size_t size,
                                                bool is_signed)
{
    if (job->span->items)
        copy_lines(job, how, size, is_signed, false);
    else
        copy_lines(job, how, size, is_signed, true);
}

AF_VECTORS AF_SPECIALISED void copy_any_size(const request *job, conversion how, size_t size,
                                             bool is_signed)
{
    if (size == 4)
        copy_either_form(job, how, 4, is_signed);
    else if (size == 2)
        copy_either_form(job, how, 2, is_signed);
    else if (size == 8)
        copy_either_form(job, how, 8, is_signed);
    else
        copy_either_form(job, how, 1, is_signed);
}

AF_VECTORS AF_SPECIALISED void copy_converting(const request *job, conversion how, size_t size)
{
    if (af_dtype_kind(job->span->dtype) == 'i')
        copy_any_size(job, how, size, true);
    else
        copy_any_size(job, how, size, false);
}

static bool is_32_bit_integer(annfeed_dtype dtype)
{
    return dtype == ANNFEED_INT32 || dtype == ANNFEED_UINT32;
}

static bool converts_to_float32(annfeed_dtype dtype)
{
    return dtype == ANNFEED_FLOAT64 ||
           (af_dtype_is_integer(dtype) && annfeed_dtype_size(dtype) <= 4);
}

/* The shortcut try_copy. */
AF_VECTORS AF_SPECIALISED bool try_copy_lines(const request *job, annfeed_dtype to)
{
    const af_index_check *check = job->check;
    annfeed_dtype from = job->span->dtype;
    size_t size = annfeed_dtype_size(from);
    if (job->count * annfeed_dtype_size(to) < AF_LINE_BYTES || size > 8)
        return false;
    if (check && to == ANNFEED_INT32 && from == ANNFEED_UINT16 && check->width <= UINT16_MAX)
        copy_either_form(job, TO_NARROW_INDICES, 2, false);
    else if (check && to == ANNFEED_INT32)
        copy_converting(job, TO_INDICES, size);
    else if (!check && to == from)
        copy_any_size(job, UNCHANGED, size, false);
    else if (is_32_bit_integer(to) && af_dtype_is_integer(from) && size == 2 && !check)
        copy_either_form(job, TO_INT32, 2, from == ANNFEED_INT16);
    else if (to == ANNFEED_FLOAT32 && converts_to_float32(from))
        copy_converting(job, TO_FLOAT32, size);
    else
        return false;
    return true;
}

#endif
