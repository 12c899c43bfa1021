/* An owned, growable vector of numbers or strings. */
#ifndef AF_BASE_VALUES_H
#define AF_BASE_VALUES_H

#include "base/memory.h"

/* The zero value with a dtype is an empty vector. */
typedef struct {
    annfeed_dtype dtype;
    int64_t length;
    af_buffer data;
    af_buffer offsets; /* strings: int64, length + 1 of them once there is a string */
} af_values;

#define AF_STRINGS ((af_values){.dtype = ANNFEED_STRING})

/* Appends a string's bytes, or one number's. */
AF_MUST_USE annfeed_status af_values_append(af_values *values, af_bytes item, annfeed_error *error);

/* Appends all of `more`, which has the same type. */
AF_MUST_USE annfeed_status af_values_extend(af_values *values, const annfeed_values *more,
                                            annfeed_error *error);

/* Numbers only; new items are unset. */
AF_MUST_USE annfeed_status af_values_resize(af_values *values, int64_t length,
                                            annfeed_error *error);

/* Empties the vector for reuse with another type, keeping its memory. */
void af_values_reset(af_values *values, annfeed_dtype dtype);
void af_values_free(af_values *values);

/* Valid until the vector changes. Its data and offsets are never NULL. */
annfeed_values af_values_view(const af_values *values);

static inline af_bytes af_item(const annfeed_values *values, int64_t index)
{
    const uint8_t *data = values->data;
    if (values->dtype == ANNFEED_STRING)
        return (af_bytes){data + values->offsets[index],
                          (size_t)(values->offsets[index + 1] - values->offsets[index])};
    size_t size = annfeed_dtype_size(values->dtype);
    return (af_bytes){data + (size_t)index * size, size};
}

static inline af_bytes af_all_bytes(const annfeed_values *values)
{
    if (values->dtype == ANNFEED_STRING)
        return (af_bytes){(const uint8_t *)values->data + values->offsets[0],
                          (size_t)(values->offsets[values->length] - values->offsets[0])};
    return (af_bytes){values->data, (size_t)values->length * annfeed_dtype_size(values->dtype)};
}

static inline annfeed_values af_slice(const annfeed_values *values, int64_t first, int64_t length)
{
    annfeed_values slice = *values;
    slice.length = length;
    slice.missing = values->missing ? values->missing + first : NULL;
    if (values->dtype == ANNFEED_STRING)
        slice.offsets += first;
    else
        slice.data = af_item(values, first).data;
    return slice;
}

/* For af_sort_by_keys: orders the int32 numbers of items by their bytes in an annfeed_values. */
int af_compare_items(const void *a, const void *b, void *values);

/* The arguments for printing bytes with "%.*s", cut to a length that suits a message. */
#define AF_SHOW(bytes) (int)((bytes).size < 200 ? (bytes).size : 200), (const char *)(bytes).data

#endif
