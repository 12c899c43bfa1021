/* The global heap, which holds variable-length strings and the mappings of virtual datasets. */
#ifndef AF_ARRAY_HDF5_HEAP_H
#define AF_ARRAY_HDF5_HEAP_H

#include <inttypes.h>

#include "array/hdf5/file.h"

#define AF_HDF5_HELD_COLLECTIONS 32 /* libhdf5 fills up to 16 at a time */

typedef struct {
    uint64_t position;
    af_buffer bytes;
    af_buffer starts; /* size_t: where each object's prefix is, or 0 */
    size_t free_at;   /* after the last object */
} af_hdf5_collection;

typedef struct {
    const af_hdf5_file *file;
    af_read_tally *tally;
    af_hdf5_collection held[AF_HDF5_HELD_COLLECTIONS];
    af_hdf5_collection *large; /* only one such is held */
    size_t loaded;
    uint64_t loaded_bytes;
} af_hdf5_heap_reader;

#define af_hdf5_fail_heap(position, cause, error)                                                  \
    af_fail((error), ANNFEED_ERROR_CORRUPT, "the string heap at byte %" PRIu64 " %s", (position),  \
            (cause))

/* The object lasts until the reader's next call. */
AF_MUST_USE annfeed_status af_hdf5_heap_object(af_hdf5_heap_reader *reader, uint64_t position,
                                               size_t number, af_bytes *object,
                                               annfeed_error *error);
void af_hdf5_free_heaps(af_hdf5_heap_reader *reader);

/* Checks what a layout message points at, if it is a virtual dataset's. */
AF_MUST_USE annfeed_status af_hdf5_check_mappings(const af_hdf5_file *file, af_bytes layout,
                                                  annfeed_error *error);

#endif
