#include "array/array.h"

#include <stdio.h>

#define MAX_FILL_BYTES (4 * AF_KIB) /* it is repeated for every row that is not stored */

bool af_array_add_field_axis(af_array *array, int64_t length)
{
    if (array->ndim == ANNFEED_MAX_DIMS || length < 1)
        return false;
    array->shape[array->ndim] = array->chunk_shape[array->ndim] = length;
    array->ndim++;
    array->field_axes++;
    return true;
}

static annfeed_status check_item(const af_array *array, annfeed_error *error)
{
    if (array->stored_item_size > AF_MAX_STORED_ITEM_BYTES)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "each item takes %zu bytes, and the limit is %zu MiB; rewrite it with "
                       "strings of variable length",
                       array->stored_item_size, AF_MAX_STORED_ITEM_BYTES / AF_MIB);
    if (array->fill_string && strlen(array->fill_string) > MAX_FILL_BYTES)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "its fill value is longer than %zu bytes; rewrite it with a shorter one",
                       MAX_FILL_BYTES);
    return ANNFEED_OK;
}

static annfeed_status check_sizes(af_array *array, annfeed_error *error)
{
    if (array->ndim < 1 || array->ndim > ANNFEED_MAX_DIMS)
        return af_fail(error, ANNFEED_ERROR_FORMAT, "it has %d dimensions, and the limit is %d",
                       array->ndim, ANNFEED_MAX_DIMS);
    /* Leaves room for any item size, and for rounding up to whole chunks. */
    int64_t padded_bytes = (int64_t)4 * AF_MAX_ITEM_SIZE;
    bool fits = true;
    array->chunk_items = 1;
    array->row_items = 1;
    array->record_items = 1;
    for (int axis = 0; axis < array->ndim && fits; axis++) {
        int64_t length = array->shape[axis];
        if (length == 0 && array->chunk_shape[axis] == 0)
            array->chunk_shape[axis] = 1;
        int64_t chunk_length = array->chunk_shape[axis];
        if (length < 0 || chunk_length < 1)
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "axis %d has length %" PRId64 " and chunks of %" PRId64, axis, length,
                           chunk_length);
        fits = af_multiply_fits(padded_bytes, af_max(length, chunk_length), &padded_bytes);
        if (fits) {
            array->grid[axis] = af_divide_up(length, chunk_length);
            array->chunk_items *= chunk_length;
            array->row_items *= axis > 0 ? length : 1;
            array->record_items *= axis >= array->ndim - array->field_axes ? length : 1;
        }
    }
    if (!fits)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "its shape is impossibly large");
    return ANNFEED_OK;
}

annfeed_status af_array_prepare(af_array *array, annfeed_error *error)
{
    AF_TRY(af_in_context(check_sizes(array, error), error, "%s", array->label));
    AF_TRY(af_in_context(check_item(array, error), error, "%s", array->label));
    array->kept_chunks.kept_from = 1;
    /* Uncompressed numbers are read a piece at a time, so their chunks may have any size. */
    size_t chunk_bytes;
    if (!af_multiply_fits(array->chunk_items / array->record_items,
                          af_max_size(array->stored_item_size, 1), &chunk_bytes) ||
        (!af_array_is_raw(array) && chunk_bytes > AF_MAX_CHUNK_BYTES))
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: one chunk decodes to more than %zu GiB; rewrite it with smaller chunks",
                       array->label, AF_MAX_CHUNK_BYTES / AF_GIB);
    return ANNFEED_OK;
}

void af_array_free(af_array *array)
{
    if (!array)
        return;
    af_cache_forget(&array->decoded_chunks);
    af_cache_forget(&array->shared_chunks);
    af_cache_forget(&array->kept_chunks);
    af_segment_index_free(&array->segment_index);
    free(array->label);
    free(array->fill_string);
    array->backend->destroy(array);
}

void af_array_describe_storage(const af_array *array, char *text, size_t size)
{
    size_t used = 0;
    for (int axis = 0; axis < array->ndim && used < size; axis++)
        used += (size_t)snprintf(text + used, size - used, "%s%" PRId64,
                                 axis ? " x " : "chunks of ", array->chunk_shape[axis]);
    for (int step = 0; step < array->codecs.count && used < size; step++)
        used += (size_t)snprintf(text + used, size - used, "%s%s", step ? " + " : ", ",
                                 af_codec_name(array->codecs.steps[step].kind));
    if (array->codecs.count == 0 && array->trimmed)
        (void)snprintf(text, size, array->is_virtual ? "virtual" : "contiguous, uncompressed");
    else if (array->codecs.count == 0 && used < size)
        (void)snprintf(text + used, size - used, ", uncompressed");
}
