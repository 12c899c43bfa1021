#include "anndata/computed.h"

#define CHUNK_BYTES (256 * AF_KIB)

typedef struct {
    af_array array;
    af_computation computation;
} computed_array;

static annfeed_status compute_chunk(const af_array *array, int64_t chunk, af_values *items,
                                    annfeed_error *error)
{
    const af_computation *computation = &((const computed_array *)array)->computation;
    int64_t first = chunk * array->chunk_shape[0];
    int64_t count = af_min(array->chunk_shape[0], array->shape[0] - first);
    if (array->dtype != ANNFEED_STRING)
        AF_TRY(af_values_resize(items, count * array->row_items, error));
    af_reader reader = {0};
    annfeed_status status =
        computation->compute(computation->context, &reader, first, count, items, error);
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

/* Strings are computed only when they are parsed, so their chunk holds just its number. */
static annfeed_status fetch(const af_array *array, int64_t chunk, af_chunk_place *place,
                            af_buffer *stored, annfeed_error *error)
{
    (void)place;
    stored->size = 0;
    if (array->dtype == ANNFEED_STRING)
        return af_buffer_append(stored, &chunk, sizeof chunk, error);
    af_values items = {array->dtype, .data = *stored};
    annfeed_status status = compute_chunk(array, chunk, &items, error);
    *stored = items.data;
    return status;
}

/* No chunk is padded, so `count` is all of them. */
static annfeed_status parse_strings(const af_array *array, af_bytes decoded, int64_t count,
                                    af_read_tally *tally, af_values *strings, annfeed_error *error)
{
    (void)count, (void)tally;
    int64_t chunk;
    memcpy(&chunk, decoded.data, sizeof chunk);
    return compute_chunk(array, chunk, strings, error);
}

static void destroy(af_array *array)
{
    computed_array *self = (computed_array *)array;
    self->computation.free(self->computation.context);
    free(self);
}

static const af_array_backend BACKEND = {locate, fetch, parse_strings, destroy};

annfeed_status af_array_compute(const char *label, annfeed_dtype dtype, int ndim,
                                const int64_t *shape, af_computation computation, af_array **array,
                                annfeed_error *error)
{
    computed_array *self = af_allocate(1, sizeof *self);
    af_array *result = *array = (af_array *)self;
    if (!self) {
        computation.free(computation.context);
        return af_fail_memory(error);
    }
    self->computation = computation;
    result->backend = &BACKEND;
    result->dtype = dtype;
    result->ndim = ndim;
    result->stored_item_size = dtype == ANNFEED_STRING ? 0 : annfeed_dtype_size(dtype);
    result->is_virtual = result->trimmed = true;
    int64_t rows = (int64_t)(CHUNK_BYTES / af_max_size(result->stored_item_size, 1));
    for (int axis = 0; axis < ndim; axis++) {
        result->shape[axis] = result->chunk_shape[axis] = shape[axis];
        rows /= axis > 0 ? af_max(shape[axis], 1) : 1;
    }
    result->chunk_shape[0] = af_max(af_min(rows, computation.most_rows), 1);
    AF_TRY(AF_KEEP(result->label, af_copy_string(label), error));
    return af_array_prepare(result, error);
}
