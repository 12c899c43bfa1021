/* The consolidated metadata of a Zarr v3 root: a copy of every node's document. It is kept as
 * text and parsed a node at a time, since json-c's form is ten times larger and not safe to share
 * between threads. Immutable once loaded. */
#ifndef AF_ARRAY_ZARR_CATALOG_H
#define AF_ARRAY_ZARR_CATALOG_H

#include "array/zarr/document.h"

typedef struct af_catalog af_catalog;

/* `root` is the root's zarr.json. If it has no consolidated metadata, *catalog is NULL. */
AF_MUST_USE annfeed_status af_catalog_load(const af_object *root, af_catalog **catalog,
                                           annfeed_error *error);
void af_catalog_free(af_catalog *catalog); /* accepts NULL */

/* A node's document, owned by the caller; NULL if the path is not listed. */
AF_MUST_USE annfeed_status af_catalog_document(const af_catalog *catalog, const char *path,
                                               json_object **document, annfeed_error *error);

/* Adds the names one level below `path`, sorted. */
AF_MUST_USE annfeed_status af_catalog_list(const af_catalog *catalog, const char *path,
                                           af_names *children, annfeed_error *error);

#endif
