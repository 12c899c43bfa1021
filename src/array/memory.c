/* An array in memory: one chunk, already decoded. */
#include "array/array.h"

typedef struct {
    af_array array;
    void *items;
    bool owned;
} memory_array;

static annfeed_status locate(const af_array *array, int64_t chunk, af_read_tally *tally,
                             af_chunk_place *place, annfeed_error *error)
{
    (void)chunk, (void)tally, (void)error;
    place->memory = ((const memory_array *)array)->items;
    place->kind = place->memory ? AF_CHUNK_IN_MEMORY : AF_CHUNK_ABSENT;
    return ANNFEED_OK;
}

static void destroy(af_array *array)
{
    memory_array *self = (memory_array *)array;
    if (self->owned)
        free(self->items);
    free(self);
}

static const af_array_backend BACKEND = {.locate = locate, .destroy = destroy};

annfeed_status af_array_wrap(const char *label, annfeed_dtype dtype, int ndim, const int64_t *shape,
                             void *items, bool owned, af_array **array, annfeed_error *error)
{
    *array = NULL;
    memory_array *self = af_allocate(1, sizeof *self);
    if (!self) {
        free(owned ? items : NULL);
        return af_fail_memory(error);
    }
    self->items = items;
    self->owned = owned;
    self->array.backend = &BACKEND;
    self->array.dtype = dtype;
    self->array.stored_item_size = annfeed_dtype_size(dtype);
    self->array.ndim = ndim;
    self->array.trimmed = true;
    for (int axis = 0; axis < ndim && axis < ANNFEED_MAX_DIMS; axis++)
        self->array.shape[axis] = self->array.chunk_shape[axis] = shape[axis];

    annfeed_status status = AF_KEEP(self->array.label, af_copy_string(label), error);
    if (status == ANNFEED_OK)
        status = af_array_prepare(&self->array, error);
    if (status == ANNFEED_OK)
        *array = &self->array;
    else
        af_array_free(&self->array);
    return status;
}
