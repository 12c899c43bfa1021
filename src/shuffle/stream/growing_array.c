#include "shuffle/stream/growing_array.h"

static annfeed_status keep_unfinished(af_growing_array *array, annfeed_error *error)
{
    af_bytes chunk = af_buffer_bytes(&array->unfinished);
    array->unfinished.size = 0;
    return chunk.size > 0 ? af_chunk_keeper_add(array->keeper, array->node, chunk, false, error)
                          : ANNFEED_OK;
}

static annfeed_status append_strings(af_growing_array *array, const annfeed_values *strings,
                                     annfeed_error *error)
{
    af_stream_form *form = &array->node->form;
    for (int64_t i = 0; i < strings->length; i++) {
        af_bytes text = af_item(strings, i);
        uint32_t size = (uint32_t)text.size;
        AF_TRY(af_buffer_append(&array->unfinished, &size, sizeof size, error));
        AF_TRY(af_buffer_append(&array->unfinished, text.data, text.size, error));
        if (++form->shape[0] % form->chunk_rows == 0)
            AF_TRY(keep_unfinished(array, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_growing_array_append(af_growing_array *array, const annfeed_values *items,
                                       int64_t rows, bool is_resident, annfeed_error *error)
{
    if (items->dtype == ANNFEED_STRING)
        return append_strings(array, items, error);
    af_stream_form *form = &array->node->form;
    form->shape[0] += rows;
    af_bytes rest = af_all_bytes(items);
    size_t chunk_size = rest.size / (size_t)af_max(rows, 1) * (size_t)form->chunk_rows;
    while (rest.size > 0) {
        af_bytes part = af_take(&rest, af_min_size(rest.size, chunk_size - array->unfinished.size));
        AF_TRY(part.size == chunk_size
                   ? af_chunk_keeper_add(array->keeper, array->node, part, is_resident, error)
                   : af_buffer_append(&array->unfinished, part.data, part.size, error));
        if (array->unfinished.size == chunk_size)
            AF_TRY(keep_unfinished(array, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_growing_array_finish(af_growing_array *array, annfeed_error *error)
{
    annfeed_status status = keep_unfinished(array, error);
    af_growing_array_free(array);
    return status;
}

void af_growing_array_free(af_growing_array *array)
{
    af_buffer_free(&array->unfinished);
}
