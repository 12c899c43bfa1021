/* Walks object headers, and what they point at, before libhdf5 reads them. */
#ifndef AF_ARRAY_HDF5_CHECK_CHECK_H
#define AF_ARRAY_HDF5_CHECK_CHECK_H

#include "array/hdf5/header_walk.h"
#include "array/hdf5/heap.h"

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

#endif
