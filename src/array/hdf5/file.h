/* The bytes of an HDF5 file, for the structures that we parse ourselves. Nothing here uses
 * libhdf5 or takes its lock. */
#ifndef AF_ARRAY_HDF5_FILE_H
#define AF_ARRAY_HDF5_FILE_H

#include "array/tree.h"

#define AF_HDF5_NOWHERE UINT64_MAX
#define AF_HDF5_MAX_MAPPINGS 100000

/* The advice for values that lie where we cannot get at them. */
#define AF_HDF5_WRITE_WHOLE                                                                        \
    "read the file with anndata and write it again, so that it holds the values itself"

typedef struct {
    af_tree tree;
    af_object object;
    bool is_linked;         /* reached through an external link */
    af_names link_names;    /* these two are guarded by AF_LOCK_HDF5 */
    af_buffer linked_files; /* af_tree *, retained */
    uint64_t base;          /* addresses count from here, the end of the user block */
    uint64_t root_header;   /* its position, or AF_HDF5_NOWHERE */
    size_t address_size;    /* 2, 4 or 8 */
    size_t length_size;
} af_hdf5_file;

/* The file position that a stored address names, or AF_HDF5_NOWHERE. */
static inline uint64_t af_hdf5_position(const af_hdf5_file *file, const uint8_t *address)
{
    uint64_t value = af_load_number(address, file->address_size);
    uint64_t undefined = UINT64_MAX >> (64 - 8 * file->address_size);
    uint64_t position;
    if (value == undefined || !af_add_fits(value, file->base, &position))
        return AF_HDF5_NOWHERE;
    return position;
}

/* Sets `base`, the two sizes and `root_header`. A superblock that is missing, cut or unknown is
 * left for libhdf5 to report. */
AF_MUST_USE annfeed_status af_hdf5_read_superblock(af_hdf5_file *file, annfeed_error *error);

uint32_t af_hdf5_checksum(af_bytes bytes);

/* A version-1 B-tree of chunks. Its nodes are read on demand, and cached. */
typedef struct {
    const af_hdf5_file *file;
    uint64_t root; /* AF_HDF5_NOWHERE until a chunk is written */
    int ndim;
    af_cache_owner *nodes;
} af_hdf5_btree;

/* Finds the chunk whose first item is at `corner`. Sets all of the place but its object. */
AF_MUST_USE annfeed_status af_hdf5_btree_find(const af_hdf5_btree *btree, const uint64_t *corner,
                                              af_read_tally *tally, af_chunk_place *place,
                                              annfeed_error *error);

/* How one number or string is stored. */
typedef struct {
    annfeed_dtype dtype;
    size_t size;
    bool big_endian;
    bool in_heap; /* a reference to a variable-length string */
    bool space_padded;
} af_hdf5_item;

/* The text of a fixed-length string, without its padding. */
af_bytes af_hdf5_trim(const af_hdf5_item *item, const uint8_t *bytes);

/* Appends the strings of `count` items that lie `stride` bytes apart. */
AF_MUST_USE annfeed_status af_hdf5_strings(const af_hdf5_file *file, const af_hdf5_item *item,
                                           const uint8_t *items, size_t stride, int64_t count,
                                           af_read_tally *tally, af_values *strings,
                                           annfeed_error *error);

#endif
