/* A stream's temporary file holds its chunks, in any order. If it has them all, it ends with a
 * description of the tree, so that a worker or a later run can open it. */
#ifndef AF_SHUFFLE_STREAM_STREAM_FILE_H
#define AF_SHUFFLE_STREAM_STREAM_FILE_H

#include "shuffle/stream/stream_tree.h"
#include "store/disk.h"

/* The chunks end at `offset`. */
AF_MUST_USE annfeed_status af_stream_file_describe(const af_stream_tree *tree, uint64_t version,
                                                   const af_disk_file *file, uint64_t offset,
                                                   annfeed_error *error);

/* Fills an empty tree. Fails unless the file is complete and of that version. */
AF_MUST_USE annfeed_status af_stream_file_load(const char *path, uint64_t version,
                                               af_stream_tree *tree, annfeed_error *error);

#endif
