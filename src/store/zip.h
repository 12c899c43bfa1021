/* A folder inside a zip archive, as a store. */
#ifndef AF_STORE_ZIP_H
#define AF_STORE_ZIP_H

#include "store/store.h"

/* By its first bytes. */
AF_MUST_USE annfeed_status af_is_zip(const af_object *file, bool *is_zip, annfeed_error *error);

/* Says of a file's name, without its folders, whether it is Zarr metadata. */
typedef bool af_zip_marker(af_bytes name);

/* The root is the outermost folder with a marker, and there must be just one such. The file's
 * store is retained, and all reads go through it. */
AF_MUST_USE annfeed_status af_store_open_zip(const af_object *file, af_zip_marker *is_marker,
                                             af_store **store, annfeed_error *error);

#endif
