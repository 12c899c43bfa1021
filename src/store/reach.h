/* Which other files an input may lead to: those in its own folder, and in the folders that the user
 * allows. Paths are compared with their symbolic links resolved. */
#ifndef AF_STORE_REACH_H
#define AF_STORE_REACH_H

#include "annfeed/file.h"
#include "base/memory.h"
#include "base/names.h"

typedef struct af_reach af_reach;

/* `path` is the input: a file, whose own folder is the one that holds it, or a folder. */
AF_MUST_USE annfeed_status af_reach_create(const char *path, annfeed_folders allowed,
                                           af_reach **reach, annfeed_error *error);
af_reach *af_reach_retain(af_reach *reach); /* both accept NULL */
void af_reach_release(af_reach *reach);

/* For a file that an HDF5 file names. Any file passes for raw bytes, so the own folder counts only
 * for one that must be HDF5 itself. A NULL reach allows nothing. */
AF_MUST_USE annfeed_status af_reach_check_named(const af_reach *reach, const char *path,
                                                bool is_hdf5, annfeed_error *error);

/* For what exists below an input that is a folder, perhaps by way of symbolic links. */
AF_MUST_USE annfeed_status af_reach_check_key(af_reach *reach, const char *key,
                                              annfeed_error *error);

#endif
