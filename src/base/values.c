#include "base/values.h"

annfeed_status af_values_append(af_values *values, af_bytes item, annfeed_error *error)
{
    if (values->dtype == ANNFEED_STRING) {
        AF_TRY(
            af_buffer_resize_items(&values->offsets, values->length + 2, sizeof(int64_t), error));
        int64_t *offsets = (int64_t *)values->offsets.data;
        offsets[values->length] = (int64_t)values->data.size;
        offsets[values->length + 1] = (int64_t)(values->data.size + item.size);
    }
    AF_TRY(af_buffer_append(&values->data, item.data, item.size, error));
    values->length++;
    return ANNFEED_OK;
}

annfeed_status af_values_extend(af_values *values, const annfeed_values *more, annfeed_error *error)
{
    if (more->length == 0)
        return ANNFEED_OK;
    if (values->dtype == ANNFEED_STRING) {
        AF_TRY(af_buffer_resize_items(&values->offsets, values->length + more->length + 1,
                                      sizeof(int64_t), error));
        int64_t *offsets = (int64_t *)values->offsets.data + values->length;
        for (int64_t i = 0; i <= more->length; i++)
            offsets[i] = (int64_t)values->data.size + more->offsets[i] - more->offsets[0];
    }
    af_bytes bytes = af_all_bytes(more);
    AF_TRY(af_buffer_append(&values->data, bytes.data, bytes.size, error));
    values->length += more->length;
    return ANNFEED_OK;
}

annfeed_status af_values_resize(af_values *values, int64_t length, annfeed_error *error)
{
    AF_TRY(af_buffer_resize_items(&values->data, length, annfeed_dtype_size(values->dtype), error));
    values->length = length;
    return ANNFEED_OK;
}

void af_values_reset(af_values *values, annfeed_dtype dtype)
{
    values->dtype = dtype;
    values->length = 0;
    values->data.size = 0;
    values->offsets.size = 0;
}

void af_values_free(af_values *values)
{
    af_buffer_free(&values->data);
    af_buffer_free(&values->offsets);
    values->length = 0;
}

annfeed_values af_values_view(const af_values *values)
{
    static const int64_t nothing[1] = {0};
    bool has_strings = values->dtype == ANNFEED_STRING && values->length > 0;
    return (annfeed_values){
        .dtype = values->dtype,
        .length = values->length,
        .data = values->data.data ? (const void *)values->data.data : nothing,
        .offsets = has_strings ? (const int64_t *)values->offsets.data : nothing,
    };
}

int af_compare_items(const void *a, const void *b, void *values)
{
    return af_compare_bytes(af_item(values, *(const int32_t *)a),
                            af_item(values, *(const int32_t *)b));
}
