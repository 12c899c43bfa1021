/* Object headers. libhdf5 verifies the checksums of version 2, and version 1 has none. */
#include <inttypes.h>

#include "array/hdf5/check/check.h"

annfeed_status af_hdf5_find_layout(const af_hdf5_file *file, uint64_t header,
                                   af_hdf5_message *layout, annfeed_error *error)
{
    annfeed_status status;
    af_hdf5_walk walk = {.file = file};
    af_hdf5_entry next;
    AF_CHECK(af_hdf5_walk_begin(&walk, header, error));
    do
        AF_CHECK(af_hdf5_walk_next(&walk, &next, error));
    while (next.body.data && next.type != AF_HDF5_LAYOUT);
    if (!next.body.data || next.body.size == 0)
        AF_CHECK(af_hdf5_fail_header(error));
    *layout = (af_hdf5_message){.position = next.position, .size = next.body.size};
    memcpy(layout->bytes, next.body.data, af_min_size(layout->size, sizeof layout->bytes));
done:
    af_hdf5_walk_end(&walk);
    return status;
}

static annfeed_status check_heaps(const af_hdf5_file *file, const af_hdf5_entry *next,
                                  annfeed_error *error)
{
    if (next->type == AF_HDF5_EXTERNAL_FILES)
        return af_hdf5_check_file_names(file, next->body, error);
    return next->type == AF_HDF5_LAYOUT ? af_hdf5_check_mappings(file, next->body, error)
                                        : ANNFEED_OK;
}

/* Damage to the header itself is left for its checksum to show. */
static annfeed_status check_heaps_alone(af_hdf5_walk *walk, annfeed_error *error)
{
    annfeed_error cause;
    for (af_hdf5_entry next;;) {
        annfeed_status status = af_hdf5_walk_next(walk, &next, &cause);
        if (status == ANNFEED_ERROR_CORRUPT || (status == ANNFEED_OK && !next.body.data))
            return ANNFEED_OK;
        if (status != ANNFEED_OK && error)
            *error = cause;
        AF_TRY(status);
        AF_TRY(check_heaps(walk->file, &next, error));
    }
}

static annfeed_status check_messages(af_hdf5_walk *walk, af_names *attributes, annfeed_error *error)
{
    af_hdf5_notes notes = {0};
    for (af_hdf5_entry next;;) {
        AF_TRY(af_hdf5_walk_next(walk, &next, error));
        if (!next.body.data)
            return ANNFEED_OK;
        if (!af_hdf5_note_message(walk->file, next.type, next.flags, next.body, &notes))
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "its object header is damaged, in the message at byte %" PRIu64,
                           next.position);
        AF_TRY(check_heaps(walk->file, &next, error));
        if (next.type == AF_HDF5_SYMBOL_TABLE)
            AF_TRY(af_hdf5_check_group(walk->file, next.body.data, error));
        if (notes.attribute)
            AF_TRY(af_names_add(attributes, notes.attribute, error));
    }
}

annfeed_status af_hdf5_check_header(const af_hdf5_file *file, uint64_t header, af_names *attributes,
                                    annfeed_error *error)
{
    af_hdf5_walk walk = {.file = file};
    annfeed_status status = af_hdf5_walk_begin(&walk, header, error);
    if (status == ANNFEED_OK)
        status = walk.type_size == 2 ? check_messages(&walk, attributes, error)
                                     : check_heaps_alone(&walk, error);
    af_hdf5_walk_end(&walk);
    return status;
}
