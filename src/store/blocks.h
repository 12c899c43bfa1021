/* One version of a remote file that holds many small things, as an HDF5 file does. Small reads get
 * the whole block around them, which a cache keeps. Large ones, af_object_read_direct and
 * af_object_read_all always ask the server, and add nothing to the cache. Finding the file again
 * asks nothing of it. */
#ifndef AF_STORE_BLOCKS_H
#define AF_STORE_BLOCKS_H

#include "store/store.h"

/* The file's key in the new store is "". */
AF_MUST_USE annfeed_status af_store_open_blocks(const af_object *file, af_store **store,
                                                annfeed_error *error);

/* Work on one such file that must not wait for the server, and is tried again instead. The zero
 * value is ready. */
typedef struct {
    af_buffer held; /* the blocks that it has used or missed, which the cache might drop */
    size_t held_bytes;
    af_store *missed; /* NULL unless a read has failed for lack of this range */
    uint64_t offset;
    size_t size;
} af_offline_work;

/* Until it is called with NULL, this thread's reads fail where they would need a request. */
void af_work_offline(af_offline_work *work);

/* Gets the range that was missed, so that the next try goes further. */
AF_MUST_USE annfeed_status af_offline_fetch(af_offline_work *work, annfeed_error *error);
void af_offline_free(af_offline_work *work);

#endif
