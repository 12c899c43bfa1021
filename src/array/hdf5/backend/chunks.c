/* The array backend: finds a dataset's chunks. */
#include "array/hdf5/backend/backend.h"

#if H5_VERSION_GE(2, 0, 0)
#undef H5Dread_chunk
#define H5Dread_chunk H5Dread_chunk1 /* the form that every version has */
#endif

typedef struct {
    const af_hdf5_dataset *dataset;
    int64_t chunk;
    af_chunk_place *place;
} chunk_request;

/* Returns whether the chunk reaches past the array's edge. */
static bool find_corner(const af_array *array, int64_t chunk, uint64_t *corner)
{
    bool at_edge = false;
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        int64_t start = chunk % array->grid[axis] * array->chunk_shape[axis];
        at_edge |= array->chunk_shape[axis] > array->shape[axis] - start;
        corner[axis] = (uint64_t)start;
        chunk /= array->grid[axis];
    }
    return at_edge;
}

static void locate_in_range(const af_hdf5_dataset *dataset, int64_t chunk, af_chunk_place *place)
{
    const af_array *array = &dataset->array;
    uint64_t row_size = af_array_stored_bytes(array, array->row_items);
    int64_t first = chunk * array->chunk_shape[0];
    place->kind = dataset->position == AF_HDF5_NOWHERE ? AF_CHUNK_ABSENT : AF_CHUNK_STORED;
    place->offset = dataset->position + (uint64_t)first * row_size;
    place->size = (uint64_t)af_min(array->chunk_shape[0], array->shape[0] - first) * row_size;
}

/* The library tells of a chunk that was never written only by the words of a failure. The calls
 * that would ask about it properly take time in proportion to the number of chunks. */
static bool failed_as_absent(af_hdf5_session *session)
{
    return af_hdf5_excuse(session, "chunk storage is not allocated") ||
           af_hdf5_excuse(session, "chunk address isn't defined");
}

/* For the same reason it is asked to read the chunk, which shows the driver where that lies. */
static annfeed_status look_up_chunk(af_hdf5_session *session, void *context, annfeed_error *error)
{
    const chunk_request *request = context;
    const af_hdf5_dataset *dataset = request->dataset;
    uint64_t corner[ANNFEED_MAX_DIMS] = {0};
    bool at_edge = find_corner(&dataset->array, request->chunk, corner);
    hsize_t offset[ANNFEED_MAX_DIMS];
    for (size_t axis = 0; axis < ANNFEED_MAX_DIMS; axis++)
        offset[axis] = corner[axis];

    hid_t id = af_hdf5_dataset_at(session, dataset->address);
    hsize_t size = 0;
    bool found = H5Dget_chunk_storage_size(id, offset, &size) >= 0 && size > 0;
    if (found && size > dataset->file->object.size)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "it is larger than the file");
    if (found) {
        void *untouched;
        AF_TRY(AF_KEEP(untouched, malloc(size), error));
        af_hdf5_driver_note_chunk(request->place);
        found =
            H5Dread_chunk(id, H5P_DEFAULT, offset, &request->place->skipped_codecs, untouched) >= 0;
        af_hdf5_driver_note_chunk(NULL);
        free(untouched);
    }
    if (at_edge && dataset->raw_edge_chunks)
        request->place->skipped_codecs = UINT32_MAX;
    if (!found && (failed_as_absent(session) || size == 0))
        request->place->kind = AF_CHUNK_ABSENT;
    return ANNFEED_OK;
}

static annfeed_status locate(const af_array *array, int64_t chunk, af_read_tally *tally,
                             af_chunk_place *place, annfeed_error *error)
{
    af_hdf5_dataset *dataset = (af_hdf5_dataset *)array; /* its cache of nodes changes */
    place->kind = AF_CHUNK_FETCHED;
    place->skipped_codecs = 0;
    place->object = dataset->file->object;
    if (dataset->storage == AF_HDF5_ONE_RANGE || dataset->storage == AF_HDF5_EXTERNAL)
        locate_in_range(dataset, chunk, place);
    if (dataset->storage == AF_HDF5_EXTERNAL)
        return af_hdf5_locate_external(dataset, place, error);
    if (dataset->storage == AF_HDF5_OTHER_INDEX)
        return af_hdf5_run(dataset->file, look_up_chunk, &(chunk_request){dataset, chunk, place},
                           error);
    if (dataset->storage != AF_HDF5_BTREE)
        return ANNFEED_OK;
    uint64_t corner[ANNFEED_MAX_DIMS];
    find_corner(array, chunk, corner);
    af_hdf5_btree btree = {dataset->file, dataset->position, array->ndim - array->field_axes,
                           &dataset->nodes};
    return af_hdf5_btree_find(&btree, corner, tally, place, error);
}

static annfeed_status fetch(const af_array *array, int64_t chunk, af_chunk_place *place,
                            af_buffer *stored, annfeed_error *error)
{
    const af_hdf5_dataset *dataset = (const af_hdf5_dataset *)array;
    if (dataset->storage == AF_HDF5_VIRTUAL)
        return af_hdf5_assemble(dataset, chunk, place, stored, error);
    return af_hdf5_fetch_external(dataset, place, stored, error);
}

static annfeed_status parse_strings(const af_array *array, af_bytes decoded, int64_t count,
                                    af_read_tally *tally, af_values *strings, annfeed_error *error)
{
    const af_hdf5_dataset *dataset = (const af_hdf5_dataset *)array;
    if (dataset->storage == AF_HDF5_VIRTUAL)
        return af_hdf5_assembled_strings(decoded, count, strings, error);
    return af_hdf5_strings(dataset->file, &dataset->item, decoded.data + array->field_offset,
                           array->stored_item_size, count, tally, strings, error);
}

static void destroy(af_array *array)
{
    af_hdf5_dataset *dataset = (af_hdf5_dataset *)array;
    af_cache_forget(&dataset->nodes);
    af_hdf5_free_mappings(dataset);
    af_hdf5_free_stretches(dataset);
    af_tree_release((af_tree *)dataset->file);
    free(dataset);
}

const af_array_backend AF_HDF5_BACKEND = {
    .locate = locate,
    .fetch = fetch,
    .parse_strings = parse_strings,
    .destroy = destroy,
};
