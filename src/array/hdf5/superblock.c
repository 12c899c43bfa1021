/* After its signature, a superblock has its version, the sizes of addresses and lengths, and some
 * addresses. Before version 2, the root's is the second field of an entry that follows four. */
#include "array/hdf5/file.h"

enum {
    VERSION_AT = 8,
    LATEST_VERSION = 3,
    LONGEST_START = 76 /* up to the end of the root's address */
};

annfeed_status af_hdf5_read_superblock(af_hdf5_file *file, annfeed_error *error)
{
    static const struct {
        size_t sizes_at;
        size_t addresses_at;
    } LAYOUTS[LATEST_VERSION + 1] = {{13, 24}, {13, 28}, {9, 12}, {9, 12}};
    bool found;
    file->root_header = AF_HDF5_NOWHERE;
    AF_TRY(af_find_hdf5_signature(&file->object, &found, &file->base, error));
    if (!found)
        return ANNFEED_OK;
    uint8_t bytes[LONGEST_START] = {0};
    AF_TRY(af_object_read(&file->object, file->base,
                          af_min_size(sizeof bytes, file->object.size - file->base), bytes, NULL,
                          error));
    size_t version = bytes[VERSION_AT];
    if (version > LATEST_VERSION)
        return ANNFEED_OK;
    size_t address = file->address_size = bytes[LAYOUTS[version].sizes_at];
    size_t length = file->length_size = bytes[LAYOUTS[version].sizes_at + 1];
    size_t before_root = version < 2 ? 4 * address + length : 3 * address;
    if (address > 0 && length > 0 && af_max_size(address, length) <= sizeof(uint64_t))
        file->root_header =
            af_hdf5_position(file, bytes + LAYOUTS[version].addresses_at + before_root);
    return ANNFEED_OK;
}
