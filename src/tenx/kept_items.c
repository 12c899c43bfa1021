#include "tenx/kept_items.h"

#include "anndata/computed.h"
#include "array/gather.h"

typedef struct {
    af_array *whole;
    int32_t *places;
} selection;

static annfeed_status read_kept(const void *context, af_reader *reader, int64_t first,
                                int64_t count, af_values *kept, annfeed_error *error)
{
    const selection *self = context;
    AF_TRY(af_read_all(reader, self->whole, &reader->gathered, error));
    annfeed_values items = af_values_view(&reader->gathered);
    for (int64_t i = 0; i < items.length; i++) {
        int64_t place = self->places[i] - first;
        if (place < 0 || place >= count)
            continue;
        af_bytes item = af_item(&items, i);
        if (items.dtype == ANNFEED_STRING)
            AF_TRY(af_values_append(kept, item, error));
        else
            memcpy(kept->data.data + (size_t)place * item.size, item.data, item.size);
    }
    return ANNFEED_OK;
}

static void free_selection(void *context)
{
    selection *self = context;
    af_array_free(self->whole);
    free(self->places);
    free(self);
}

annfeed_status af_keep_items(af_matrix_view view, int64_t kept, af_array **array,
                             annfeed_error *error)
{
    selection *self = af_allocate(1, sizeof *self);
    if (!self) {
        free(view.places);
        return af_fail_memory(error);
    }
    *self = (selection){*array, view.places};
    const af_array *whole = self->whole;
    AF_TRY(af_array_compute(whole->label, whole->dtype, 1, &kept,
                            (af_computation){read_kept, free_selection, self, kept}, array, error));
    if (whole->ndim == 1 && whole->shape[0] == view.stored_width)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "%s: it has %" PRId64 " items but the matrix has %" PRId64 " features",
                   whole->label, whole->shape[0], view.stored_width);
}
