/* Goes through the messages of an object header, in all its blocks. */
#ifndef AF_ARRAY_HDF5_HEADER_WALK_H
#define AF_ARRAY_HDF5_HEADER_WALK_H

#include "array/hdf5/file.h"

#define AF_HDF5_CONTINUATION 0x10 /* the kind of message that names a further block */

/* Set `file` alone. */
typedef struct {
    const af_hdf5_file *file;
    size_t type_size; /* 2 in version 1, 1 in version 2 */
    size_t message_prefix;
    af_buffer blocks;
    size_t blocks_read;
    uint64_t bytes_read;
    af_buffer bytes; /* of the latest block */
    uint64_t position;
    af_bytes rest;
} af_hdf5_walk;

typedef struct {
    uint64_t type;
    uint8_t flags;
    uint64_t position;
    af_bytes body; /* its data is NULL after the last message */
} af_hdf5_entry;

#define af_hdf5_fail_header(error)                                                                 \
    af_fail((error), ANNFEED_ERROR_CORRUPT, "its object header is damaged")

AF_MUST_USE annfeed_status af_hdf5_walk_begin(af_hdf5_walk *walk, uint64_t header,
                                              annfeed_error *error);
AF_MUST_USE annfeed_status af_hdf5_walk_next(af_hdf5_walk *walk, af_hdf5_entry *next,
                                             annfeed_error *error);
void af_hdf5_walk_end(af_hdf5_walk *walk);

/* In a remote file, fails unless all the header's blocks are at hand. libhdf5 leaks memory when it
 * can read the first but not a later one. Damage is left for it to report. */
AF_MUST_USE annfeed_status af_hdf5_need_header(const af_hdf5_file *file, uint64_t header,
                                               annfeed_error *error);

#endif
