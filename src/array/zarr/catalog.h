/* The paths that a Zarr root's consolidated metadata lists. Its copies of their documents may be
 * out of date, and are never parsed. Immutable once loaded. */
#ifndef AF_ARRAY_ZARR_CATALOG_H
#define AF_ARRAY_ZARR_CATALOG_H

#include "array/zarr/document.h"

/* The zero value is empty. */
typedef struct {
    bool exists;
    af_buffer root_text; /* v3: the root's document with the list of nodes cut out */
    af_names paths;      /* sorted, so that all below a group are neighbours */
} af_catalog;

/* `root` is the root's zarr.json. A failed call may leave the catalog to be freed. */
AF_MUST_USE annfeed_status af_catalog_load(const af_object *root, af_catalog *catalog,
                                           annfeed_error *error);

/* From the document in a v2 root's .zmetadata, or NULL. */
AF_MUST_USE annfeed_status af_catalog_load_v2(json_object *document, af_catalog *catalog,
                                              annfeed_error *error);
void af_catalog_free(af_catalog *catalog);

/* The root's document without that list, owned by the caller. */
AF_MUST_USE annfeed_status af_catalog_root(const af_catalog *catalog, json_object **document,
                                           annfeed_error *error);

bool af_catalog_has(const af_catalog *catalog, const char *path);

/* Adds the names one level below `path`, sorted. */
AF_MUST_USE annfeed_status af_catalog_list(const af_catalog *catalog, const char *path,
                                           af_names *children, annfeed_error *error);

#endif
