/* Where a dataset's items lie: its shape, layout and filters. */
#include "array/hdf5/backend/backend.h"
#include "codec/filters/filters.h"

enum {
    RANGE_CHUNK_BYTES = 256 * AF_KIB,
    RANGE_CHUNK_STRINGS = 1024, /* a chunk of strings is parsed whole, however few are wanted */
    LAYOUT_WITH_BTREE = 3,      /* the version of the layout message */
    COMPACT_PREFIX = 4
};

static const struct {
    H5Z_filter_t id;
    af_codec_kind codec;
} FILTERS[] = {
    {H5Z_FILTER_DEFLATE, AF_CODEC_ZLIB},
    {H5Z_FILTER_SHUFFLE, AF_CODEC_SHUFFLE},
    {H5Z_FILTER_FLETCHER32, AF_CODEC_FLETCHER32},
    {32000, AF_CODEC_LZF},
    {32001, AF_CODEC_BLOSC},
    {32004, AF_CODEC_LZ4_HDF5},
    {32008, AF_CODEC_BITSHUFFLE},
    {32015, AF_CODEC_ZSTD},
    {32026, AF_CODEC_BLOSC2},
};

static annfeed_status add_filter(hid_t creation, unsigned index, af_array *array,
                                 annfeed_error *error)
{
    unsigned flags;
    unsigned settings[10] = {0};
    size_t setting_count = AF_COUNT(settings);
    char name[64] = "";
    H5Z_filter_t id =
        H5Pget_filter2(creation, index, &flags, &setting_count, settings, sizeof name, name, NULL);
    af_codec codec;
    if (id == H5Z_FILTER_SCALEOFFSET && af_scaleoffset_codec(settings, array->dtype, &codec) &&
        codec.item_size == array->stored_item_size)
        return af_codec_chain_add(&array->codecs, codec, error);
    for (size_t i = 0; i < AF_COUNT(FILTERS); i++) {
        if (FILTERS[i].id != id)
            continue;
        codec = (af_codec){.kind = FILTERS[i].codec};
        if (codec.kind == AF_CODEC_SHUFFLE)
            codec.item_size = settings[0] ? settings[0] : array->stored_item_size;
        if (codec.kind == AF_CODEC_BITSHUFFLE)
            codec = af_bitshuffle_codec(settings);
        return af_codec_chain_add(&array->codecs, codec, error);
    }
    name[strcspn(name, ";")] = '\0'; /* plug-ins append their web address */
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "it uses HDF5 filter %d (%s), which annfeed cannot decode; write it again with "
                   "gzip, lzf, blosc, lz4, zstd or no compression",
                   id, *name ? name : "unnamed");
}

static annfeed_status read_shape(hid_t space, af_array *array, annfeed_error *error)
{
    if (H5Sget_simple_extent_type(space) == H5S_NULL)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it holds no values, as it was None when written; choose another element");
    hsize_t shape[H5S_MAX_RANK] = {1};
    array->ndim = (int)af_max(H5Sget_simple_extent_dims(space, shape, NULL), 1);
    if (array->ndim > ANNFEED_MAX_DIMS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it has %d dimensions, and the limit is %d; reshape it", array->ndim,
                       ANNFEED_MAX_DIMS);
    for (int axis = 0; axis < array->ndim; axis++)
        array->shape[axis] = (int64_t)shape[axis];
    return ANNFEED_OK;
}

static annfeed_status fail_sizes(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "its shape and type do not match what is stored");
}

/* For layouts that have no chunks. `size` becomes that of all the rows. */
static annfeed_status cut_into_rows(af_array *array, uint64_t *size, annfeed_error *error)
{
    array->trimmed = true;
    size_t row_size = array->stored_item_size;
    for (int axis = 1; axis < array->ndim; axis++) {
        array->chunk_shape[axis] = array->shape[axis];
        if (!af_multiply_fits(row_size, array->shape[axis], &row_size))
            return fail_sizes(error);
    }
    if (!af_multiply_fits(row_size, array->shape[0], size))
        return fail_sizes(error);
    int64_t rows = (int64_t)(RANGE_CHUNK_BYTES / af_max_size(row_size, 1));
    if (array->dtype == ANNFEED_STRING)
        rows = af_min(rows, RANGE_CHUNK_STRINGS);
    array->chunk_shape[0] = af_max(af_min(rows, array->shape[0]), 1);
    return ANNFEED_OK;
}

static annfeed_status describe_range(af_hdf5_dataset *dataset, uint64_t position, uint64_t size,
                                     annfeed_error *error)
{
    dataset->storage = AF_HDF5_ONE_RANGE;
    dataset->position = size > 0 ? position : AF_HDF5_NOWHERE;
    uint64_t needed;
    AF_TRY(cut_into_rows(&dataset->array, &needed, error));
    if (size > 0 && size != needed)
        return fail_sizes(error);
    uint64_t end;
    if (size > 0 && (!af_add_fits(position, size, &end) || end > dataset->file->object.size))
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "it runs past the end of the file");
    return ANNFEED_OK;
}

static annfeed_status describe_external(hid_t creation, af_hdf5_dataset *dataset,
                                        annfeed_error *error)
{
    dataset->storage = AF_HDF5_EXTERNAL;
    uint64_t needed;
    AF_TRY(cut_into_rows(&dataset->array, &needed, error));
    return af_hdf5_open_stretches(creation, needed, dataset, error);
}

static annfeed_status describe_virtual(af_hdf5_dataset *dataset, annfeed_error *error)
{
    dataset->storage = AF_HDF5_VIRTUAL;
    dataset->array.is_virtual = true;
    uint64_t size;
    return cut_into_rows(&dataset->array, &size, error);
}

/* The items are inside the layout message, after its version, its class and their size. */
static annfeed_status describe_compact(af_hdf5_dataset *dataset, annfeed_error *error)
{
    af_hdf5_message layout;
    AF_TRY(
        af_hdf5_find_layout(dataset->file, dataset->file->base + dataset->address, &layout, error));
    if (layout.bytes[0] < LAYOUT_WITH_BTREE)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it has the compact layout of HDF5 1.6; copy the file with h5repack");
    size_t size = af_load16(layout.bytes + 2);
    if (COMPACT_PREFIX + size > layout.size)
        return fail_sizes(error);
    return describe_range(dataset, layout.position + COMPACT_PREFIX, size, error);
}

/* The message has a version, a class, a count of sizes, the root's address, and then the chunk's
 * length on each axis and the size of an item. */
static annfeed_status find_index(af_hdf5_dataset *dataset, annfeed_error *error)
{
    af_hdf5_message layout;
    AF_TRY(
        af_hdf5_find_layout(dataset->file, dataset->file->base + dataset->address, &layout, error));
    dataset->storage = AF_HDF5_OTHER_INDEX;
    if (layout.bytes[0] != LAYOUT_WITH_BTREE)
        return ANNFEED_OK;
    const af_array *array = &dataset->array;
    const uint8_t *root = layout.bytes + 3;
    const uint8_t *item_size = root + dataset->file->address_size + 4 * (size_t)array->ndim;
    if (layout.bytes[2] != array->ndim + 1 || af_load32(item_size) != array->stored_item_size)
        return fail_sizes(error);
    dataset->storage = AF_HDF5_BTREE;
    dataset->position = af_hdf5_position(dataset->file, root);
    return ANNFEED_OK;
}

static annfeed_status describe_chunks(hid_t creation, af_hdf5_dataset *dataset,
                                      annfeed_error *error)
{
    af_array *array = &dataset->array;
    hsize_t chunk_shape[ANNFEED_MAX_DIMS];
    if (H5Pget_chunk(creation, array->ndim, chunk_shape) != array->ndim)
        return fail_sizes(error);
    for (int axis = 0; axis < array->ndim; axis++)
        array->chunk_shape[axis] = (int64_t)chunk_shape[axis];
    int filter_count = H5Pget_nfilters(creation);
    for (int i = 0; i < filter_count; i++)
        AF_TRY(add_filter(creation, (unsigned)i, array, error));
    unsigned options = 0;
    H5Pget_chunk_opts(creation, &options);
    dataset->raw_edge_chunks = (options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS) != 0;
    return find_index(dataset, error);
}

annfeed_status af_hdf5_describe_storage(af_hdf5_session *session, hid_t id, hid_t creation,
                                        af_hdf5_dataset *dataset, annfeed_error *error)
{
    /* This comes first, to refuse unlimited mappings: asking for their shape opens the sources. */
    H5D_layout_t layout = H5Pget_layout(creation);
    if (layout == H5D_VIRTUAL)
        AF_TRY(af_hdf5_read_mappings(creation, dataset, error));
    AF_TRY(read_shape(af_hdf5_hold(session, H5Dget_space(id)), &dataset->array, error));
    H5Rcreate(&dataset->address, id, ".", H5R_OBJECT, H5I_INVALID_HID);
    if (layout == H5D_VIRTUAL)
        return describe_virtual(dataset, error);
    if (layout == H5D_CHUNKED)
        return describe_chunks(creation, dataset, error);
    if (layout == H5D_COMPACT)
        return describe_compact(dataset, error);
    if (H5Pget_external_count(creation) != 0)
        return describe_external(creation, dataset, error);
    uint64_t size = H5Dget_storage_size(id);
    return describe_range(dataset, size > 0 ? H5Dget_offset(id) : 0, size, error);
}
