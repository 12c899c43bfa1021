#include "shuffle/inputs/value_sample.h"

#include <math.h>

#include "array/scatter.h"
#include "base/random.h"

enum {
    PLACES = 3,
    ITEMS_PER_PLACE = 16384,
    BLOCK = 512
};

/* Appends whole rows of the values array, which for a sparse matrix are single items. */
static annfeed_status read_place(af_thread_tools *tools, const af_array *array, int64_t first,
                                 int64_t count, af_buffer *items, annfeed_error *error)
{
    size_t row_bytes = (size_t)array->row_items * annfeed_dtype_size(array->dtype);
    size_t start = items->size;
    AF_TRY(af_buffer_resize(items, start + (size_t)count * row_bytes, error));
    if (array->ndim == 1)
        return af_read_items(&tools->reader, array, first, count, array->dtype, items->data + start,
                             error);
    AF_TRY(af_buffer_resize_items(&tools->buffers[1], count, sizeof(int64_t), error));
    AF_TRY(af_buffer_resize_items(&tools->buffers[2], count, sizeof(void *), error));
    int64_t *rows = (int64_t *)tools->buffers[1].data;
    void **targets = (void **)tools->buffers[2].data;
    af_count_from(first, count, rows);
    for (int64_t i = 0; i < count; i++)
        targets[i] = items->data + start + (size_t)i * row_bytes;
    return af_scatter_rows(&tools->reader, array, rows, targets, count,
                           (af_output){.dtype = array->dtype}, error);
}

/* Returns the share of non-zeros. */
static double inspect(af_bytes items, annfeed_dtype dtype, af_value_sample *sample)
{
    size_t size = annfeed_dtype_size(dtype);
    size_t nonzeros = 0;
    double last = 0;
    for (size_t first = 0; first < items.size / size; first += BLOCK) {
        double block[BLOCK];
        size_t count = af_min_size(BLOCK, items.size / size - first);
        af_cast(items.data + first * size, dtype, block, ANNFEED_FLOAT64, (int64_t)count);
        for (size_t i = 0; i < count; i++) {
            nonzeros += block[i] != 0;
            sample->has_fractions |= isfinite(block[i]) && block[i] != floor(block[i]);
            if (block[i] == 0 || isnan(block[i]))
                continue;
            sample->is_varied |= last != 0 && block[i] != last;
            last = block[i];
        }
    }
    sample->has_whole_numbers_only = nonzeros > 0 && !sample->has_fractions;
    return (double)(nonzeros * size) / (double)items.size;
}

/* The bytes that `total` items like those of the sample would take. */
static annfeed_status extrapolate(af_thread_tools *tools, af_encoding encoding, af_bytes items,
                                  annfeed_dtype dtype, double total, double *bytes,
                                  annfeed_error *error)
{
    af_buffer *encoded = &tools->buffers[1];
    encoded->size = 0;
    AF_TRY(af_encode(tools->encoder, &encoding, items, dtype, encoded, error));
    *bytes = total * (double)annfeed_dtype_size(dtype) * (double)encoded->size / (double)items.size;
    return ANNFEED_OK;
}

annfeed_status af_sample_values(af_thread_tools *tools, const af_matrix *matrix,
                                af_value_sample *sample, annfeed_error *error)
{
    const af_array *array = matrix->values;
    *sample = (af_value_sample){0};
    if (array->shape[0] == 0 || array->row_items == 0)
        return ANNFEED_OK;
    af_buffer *items = &tools->buffers[0];
    items->size = 0;
    int64_t count = af_min(af_divide_up(ITEMS_PER_PLACE, array->row_items), array->shape[0]);
    for (int64_t place = 0; place < (count < array->shape[0] ? PLACES : 1); place++)
        AF_TRY(read_place(tools, array, (array->shape[0] - count) * place / (PLACES - 1), count,
                          items, error));

    af_bytes bytes = af_buffer_bytes(items);
    double total = (double)array->shape[0] * (double)array->row_items;
    double density = inspect(bytes, array->dtype, sample);
    size_t row_bytes = (size_t)array->row_items * annfeed_dtype_size(array->dtype);
    sample->is_varied &= memcmp(bytes.data, bytes.data + row_bytes, bytes.size - row_bytes) != 0;
    sample->hash = af_hash((uint64_t)total, bytes);
    sample->nonzeros = matrix->about.layout == ANNFEED_DENSE ? total * density : total;
    AF_TRY(extrapolate(tools, (af_encoding){{AF_BLOSC_LZ4}, 1}, bytes, array->dtype, total,
                       &sample->stored_bytes, error));
    return extrapolate(tools, AF_PACKED_ENCODING, bytes, array->dtype, total, &sample->packed_bytes,
                       error);
}
