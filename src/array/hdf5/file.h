/* The bytes of an HDF5 file, for the structures that we parse ourselves. Nothing here uses
 * libhdf5 or takes its lock, except to open other files. */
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
    char *path;             /* absolute, with its links unresolved */
    bool is_linked;         /* reached through an external link */
    af_names link_names;    /* these two are guarded by AF_LOCK_HDF5 */
    af_buffer linked_files; /* af_tree *, retained */
    uint64_t base;          /* addresses count from here, the end of the user block */
    size_t address_size;    /* 2, 4 or 8 */
    size_t length_size;
} af_hdf5_file;

/* named.c: opens an HDF5 file that `file` names, where "." is itself. Not in a session. */
AF_MUST_USE annfeed_status af_hdf5_open_named(af_hdf5_file *file, const char *name,
                                              af_hdf5_file **named, annfeed_error *error);

/* The same for an external link. `file` keeps the result, so that all its elements are of one
 * version. */
AF_MUST_USE annfeed_status af_hdf5_open_linked(af_hdf5_file *file, const char *name,
                                               af_hdf5_file **linked, annfeed_error *error);
void af_hdf5_close_linked(af_hdf5_file *file);

/* The same for bare bytes. The caller releases any store and frees any path, also on failure. */
AF_MUST_USE annfeed_status af_hdf5_find_raw_file(af_hdf5_file *file, const char *name,
                                                 af_object *object, char **path,
                                                 annfeed_error *error);

/* A little-endian number of at most 8 bytes. */
static inline uint64_t af_hdf5_number(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

/* The file position that a stored address names, or AF_HDF5_NOWHERE. */
static inline uint64_t af_hdf5_position(const af_hdf5_file *file, const uint8_t *address)
{
    uint64_t value = af_hdf5_number(address, file->address_size);
    uint64_t undefined = UINT64_MAX >> (64 - 8 * file->address_size);
    uint64_t position;
    if (value == undefined || !af_add_fits(value, file->base, &position))
        return AF_HDF5_NOWHERE;
    return position;
}

/* The start of the layout message in a dataset's object header. */
typedef struct {
    uint64_t position;
    size_t size; /* of the whole message */
    uint8_t bytes[64];
} af_hdf5_message;

AF_MUST_USE annfeed_status af_hdf5_find_layout(const af_hdf5_file *file, uint64_t header,
                                               af_hdf5_message *layout, annfeed_error *error);

/* Checks a header that has no checksum, and the heaps that any header points at, before libhdf5
 * opens its object. The names of attributes, which are only known for a header without one, are
 * added to `attributes`. */
AF_MUST_USE annfeed_status af_hdf5_check_header(const af_hdf5_file *file, uint64_t header,
                                                af_names *attributes, annfeed_error *error);

/* Kinds of message. */
enum {
    AF_HDF5_SPACE = 0x01,
    AF_HDF5_TYPE = 0x03,
    AF_HDF5_OLD_FILL = 0x04,
    AF_HDF5_FILL = 0x05,
    AF_HDF5_LINK = 0x06,
    AF_HDF5_EXTERNAL_FILES = 0x07,
    AF_HDF5_LAYOUT = 0x08,
    AF_HDF5_FILTERS = 0x0b,
    AF_HDF5_ATTRIBUTE = 0x0c,
    AF_HDF5_CONTINUATION = 0x10,
    AF_HDF5_SYMBOL_TABLE = 0x11,
};

/* What a header's messages have said so far; zero where they have not. */
typedef struct {
    uint64_t axes;
    uint64_t chunk_sizes;
    uint64_t item_size;
    uint64_t fill_size;
    const char *attribute; /* the name in the latest message */
} af_hdf5_notes;

/* message.c: whether all parts of a message lie within it, and it agrees with the earlier ones. */
bool af_hdf5_note_message(const af_hdf5_file *file, uint64_t kind, uint8_t flags, af_bytes body,
                          af_hdf5_notes *notes);

/* group.c: checks what a symbol table message points at. */
AF_MUST_USE annfeed_status af_hdf5_check_group(const af_hdf5_file *file,
                                               const uint8_t *symbol_table, annfeed_error *error);

/* The same for the names in a message that lists external files. */
AF_MUST_USE annfeed_status af_hdf5_check_file_names(const af_hdf5_file *file, af_bytes message,
                                                    annfeed_error *error);

/* heap.c: the same for a layout message, if it is a virtual dataset's. */
AF_MUST_USE annfeed_status af_hdf5_check_mappings(const af_hdf5_file *file, af_bytes layout,
                                                  annfeed_error *error);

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

/* Whether the array is an HDF5 dataset whose items refer to strings in the heap. */
bool af_hdf5_has_references(const af_array *array);

/* The text of a fixed-length string, without its padding. */
af_bytes af_hdf5_trim(const af_hdf5_item *item, const uint8_t *bytes);

/* Appends the strings of `count` items that lie `stride` bytes apart. */
AF_MUST_USE annfeed_status af_hdf5_strings(const af_hdf5_file *file, const af_hdf5_item *item,
                                           const uint8_t *items, size_t stride, int64_t count,
                                           af_read_tally *tally, af_values *strings,
                                           annfeed_error *error);

#endif
