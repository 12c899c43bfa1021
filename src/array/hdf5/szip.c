/* The szip filter, which libhdf5 decodes for us, under its lock. */
#include "array/hdf5/dataset.h"

/* The filter's settings. */
enum {
    BLOCK_ITEMS = 1,
    ITEM_BITS,
    LINE_ITEMS,
};

enum {
    MAX_LINE_ITEMS = 4096,
    PREFIX_SIZE = 4, /* the decoded size */
};

typedef struct {
    const af_hdf5_dataset *dataset;
    const uint64_t *corner;
    af_buffer *chunk;
} szip_request;

static annfeed_status read_items(af_hdf5_session *session, void *context, annfeed_error *error)
{
    (void)error;
    const szip_request *request = context;
    const af_array *array = &request->dataset->array;
    hsize_t origin[ANNFEED_MAX_DIMS] = {0};
    hsize_t start[ANNFEED_MAX_DIMS], count[ANNFEED_MAX_DIMS], shape[ANNFEED_MAX_DIMS];
    for (int axis = 0; axis < array->ndim; axis++) {
        start[axis] = request->corner[axis];
        shape[axis] = (hsize_t)array->chunk_shape[axis];
        count[axis] = af_min_size(shape[axis], (hsize_t)array->shape[axis] - start[axis]);
    }
    hid_t id = af_hdf5_dataset_at(session, request->dataset->address);
    hid_t stored = af_hdf5_hold(session, H5Dget_space(id));
    hid_t target = af_hdf5_hold(session, H5Screate_simple(array->ndim, shape, NULL));
    if (H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, count, NULL) >= 0 &&
        H5Sselect_hyperslab(target, H5S_SELECT_SET, origin, NULL, count, NULL) >= 0)
        H5Dread(id, af_hdf5_hold(session, H5Dget_type(id)), target, stored, H5P_DEFAULT,
                request->chunk->data);
    return ANNFEED_OK;
}

static bool are_usable(const unsigned *settings)
{
    unsigned block = settings[BLOCK_ITEMS];
    unsigned bits = settings[ITEM_BITS];
    return block >= 2 && block <= H5_SZIP_MAX_PIXELS_PER_BLOCK && block % 2 == 0 && bits > 0 &&
           (bits <= 32 || bits == 64) && settings[LINE_ITEMS] > 0 &&
           settings[LINE_ITEMS] <= MAX_LINE_ITEMS;
}

annfeed_status af_hdf5_undo_szip(const af_hdf5_dataset *dataset, const uint64_t *corner,
                                 uint32_t skipped, af_buffer *chunk, annfeed_error *error)
{
    size_t size = af_array_stored_bytes(&dataset->array, dataset->array.chunk_items);
    /* libhdf5 takes a whole chunk from what the filters give it, however little that is. */
    bool is_whole = skipped >> dataset->filter.index & 1
                        ? chunk->size >= size
                        : chunk->size > 2 * (size_t)PREFIX_SIZE && af_load32(chunk->data) == size;
    if (!is_whole || !are_usable(dataset->filter.settings))
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "szip: its size or settings are impossible");
    AF_TRY(af_buffer_resize(chunk, size, error));
    memset(chunk->data, 0, size);
    return af_hdf5_run(dataset->file, read_items, &(szip_request){dataset, corner, chunk}, error);
}
