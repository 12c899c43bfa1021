/* The other files that an HDF5 file names. */
#ifndef AF_ARRAY_HDF5_LINKED_NAMED_H
#define AF_ARRAY_HDF5_LINKED_NAMED_H

#include "array/hdf5/file.h"

/* Opens an HDF5 file that `file` names, where "." is itself. Not in a session. */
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

#endif
