#include "tenx/kept_items.h"

#include "array/gather.h"

typedef struct {
    af_array array;
    af_array *whole;
    int32_t *places;
} kept_array;

static annfeed_status append_kept(const af_array *array, af_values *kept, annfeed_error *error)
{
    const kept_array *self = (const kept_array *)array;
    af_reader reader = {0};
    af_values whole = {0};
    annfeed_status status;
    AF_CHECK(af_read_all(&reader, self->whole, &whole, error));
    annfeed_values items = af_values_view(&whole);
    for (int64_t i = 0; i < items.length; i++) {
        if (self->places[i] >= 0)
            AF_CHECK(af_values_append(kept, af_item(&items, i), error));
    }
done:
    af_values_free(&whole);
    af_reader_free(&reader);
    return status;
}

static annfeed_status locate(const af_array *array, int64_t chunk, af_read_tally *tally,
                             af_chunk_place *place, annfeed_error *error)
{
    (void)array, (void)chunk, (void)tally, (void)error;
    place->kind = AF_CHUNK_FETCHED;
    return ANNFEED_OK;
}

/* Strings are read only when they are parsed. */
static annfeed_status fetch(const af_array *array, int64_t chunk, af_chunk_place *place,
                            af_buffer *stored, annfeed_error *error)
{
    (void)chunk, (void)place;
    AF_TRY(af_buffer_resize(stored, 0, error));
    af_values kept = {array->dtype, .data = *stored};
    annfeed_status status =
        array->dtype == ANNFEED_STRING ? ANNFEED_OK : append_kept(array, &kept, error);
    *stored = kept.data;
    return status;
}

/* There is one chunk, without padding, so `count` is all of them. */
static annfeed_status parse_strings(const af_array *array, af_bytes decoded, int64_t count,
                                    af_read_tally *tally, af_values *strings, annfeed_error *error)
{
    (void)decoded, (void)count, (void)tally;
    return append_kept(array, strings, error);
}

static void destroy(af_array *array)
{
    kept_array *self = (kept_array *)array;
    af_array_free(self->whole);
    free(self->places);
    free(self);
}

static const af_array_backend BACKEND = {locate, fetch, parse_strings, destroy};

annfeed_status af_keep_items(af_matrix_view view, int64_t kept, af_array **array,
                             annfeed_error *error)
{
    kept_array *self = af_allocate(1, sizeof *self);
    if (!self) {
        free(view.places);
        return af_fail_memory(error);
    }
    const af_array *whole = self->whole = *array;
    self->places = view.places;
    *array = &self->array;
    self->array.backend = &BACKEND;
    self->array.dtype = whole->dtype;
    self->array.stored_item_size =
        whole->dtype == ANNFEED_STRING ? 0 : annfeed_dtype_size(whole->dtype);
    self->array.ndim = 1;
    self->array.shape[0] = self->array.chunk_shape[0] = kept;
    self->array.is_virtual = true;
    AF_TRY(AF_KEEP(self->array.label, af_copy_string(whole->label), error));
    if (whole->ndim != 1 || whole->shape[0] != view.stored_width)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "%s: it has %" PRId64 " items but the matrix has %" PRId64 " features",
                       whole->label, whole->shape[0], view.stored_width);
    return af_array_prepare(*array, error);
}
