#include <inttypes.h>
#include <limits.h>

#include "array/hdf5/linked/external.h"
#include "array/hdf5/linked/named.h"

#define IN_EXTERNAL_FILE "in an external file"

struct af_hdf5_stretch {
    char *path;
    af_object object; /* its store is retained */
    uint64_t offset;  /* in that file */
    uint64_t start;   /* in the dataset */
    uint64_t size;
};

static annfeed_status add_stretch(hid_t creation, unsigned index, af_hdf5_dataset *dataset,
                                  uint64_t *start, uint64_t needed, annfeed_error *error)
{
    char name[PATH_MAX + 1] = "";
    off_t offset = 0;
    hsize_t size = 0;
    H5Pget_external(creation, index, PATH_MAX, name, &offset, &size);
    if (size == 0)
        return ANNFEED_OK;
    af_hdf5_stretch *stretch = &dataset->stretches[dataset->stretch_count++];
    stretch->offset = (uint64_t)offset;
    stretch->start = *start;
    stretch->size = size < needed - *start ? size : needed - *start;
    *start += stretch->size;
    AF_TRY(af_hdf5_find_raw_file(dataset->file, name, &stretch->object, &stretch->path, error));
    /* libhdf5 would make up the rest with zeros. */
    if (!af_object_holds(&stretch->object, stretch->offset, stretch->size))
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "%s: it is cut short: %" PRIu64 " bytes are needed from byte %" PRIu64
                       " on, and it has %" PRIu64 " in all",
                       stretch->path, stretch->size, stretch->offset, stretch->object.size);
    return ANNFEED_OK;
}

annfeed_status af_hdf5_open_stretches(hid_t creation, uint64_t needed, af_hdf5_dataset *dataset,
                                      annfeed_error *error)
{
    int count = (int)af_max(H5Pget_external_count(creation), 0);
    AF_TRY(AF_NEW(dataset->stretches, count, error));
    uint64_t start = 0;
    for (int i = 0; i < count && start < needed; i++)
        AF_TRY(af_in_context(add_stretch(creation, (unsigned)i, dataset, &start, needed, error),
                             error, IN_EXTERNAL_FILE));
    if (start < needed)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "its shape needs more bytes than its external files are said to hold");
    return ANNFEED_OK;
}

static const af_hdf5_stretch *find_stretch(const af_hdf5_dataset *dataset, uint64_t position)
{
    size_t low = 0;
    for (size_t high = dataset->stretch_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        if (dataset->stretches[middle].start <= position)
            low = middle;
        else
            high = middle;
    }
    return &dataset->stretches[low];
}

static annfeed_status check_unchanged(const af_hdf5_stretch *stretch, annfeed_error *error)
{
    return af_in_context(af_object_check(&stretch->object, error), error, IN_EXTERNAL_FILE ": %s",
                         stretch->path);
}

annfeed_status af_hdf5_locate_external(const af_hdf5_dataset *dataset, af_chunk_place *place,
                                       annfeed_error *error)
{
    place->kind = AF_CHUNK_FETCHED;
    if (place->size == 0)
        return ANNFEED_OK;
    const af_hdf5_stretch *stretch = find_stretch(dataset, place->offset);
    uint64_t skipped = place->offset - stretch->start;
    if (place->size > stretch->size - skipped)
        return ANNFEED_OK;
    place->kind = AF_CHUNK_STORED;
    place->object = stretch->object;
    place->offset = stretch->offset + skipped;
    /* The read would notice too, but could not say which file it was. */
    return check_unchanged(stretch, error);
}

annfeed_status af_hdf5_fetch_external(const af_hdf5_dataset *dataset, const af_chunk_place *place,
                                      af_buffer *stored, annfeed_error *error)
{
    if (place->size > AF_MAX_CHUNK_BYTES)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "a row of more than %zu GiB spans external files; " AF_HDF5_WRITE_WHOLE,
                       AF_MAX_CHUNK_BYTES / AF_GIB);
    AF_TRY(af_buffer_resize(stored, place->size, error));
    for (size_t filled = 0, size; filled < place->size; filled += size) {
        const af_hdf5_stretch *stretch = find_stretch(dataset, place->offset + filled);
        uint64_t skipped = place->offset + filled - stretch->start;
        size = af_min_size(stretch->size - skipped, place->size - filled);
        AF_TRY(af_in_context(af_object_read(&stretch->object, stretch->offset + skipped, size,
                                            stored->data + filled, NULL, error),
                             error, IN_EXTERNAL_FILE ": %s", stretch->path));
    }
    return ANNFEED_OK;
}

void af_hdf5_free_stretches(af_hdf5_dataset *dataset)
{
    for (size_t i = 0; i < dataset->stretch_count; i++) {
        af_store_release(dataset->stretches[i].object.store);
        free(dataset->stretches[i].path);
    }
    free(dataset->stretches);
}
