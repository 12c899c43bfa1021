/* Zarr's JSON metadata documents. Messages give the cause, for the caller to prefix. */
#ifndef AF_ARRAY_ZARR_DOCUMENT_H
#define AF_ARRAY_ZARR_DOCUMENT_H

#include "array/json.h"
#include "base/cache.h"
#include "store/store.h"

/* A root with consolidated metadata is read whole, but its list of nodes is not parsed. */
#define AF_MAX_ROOT_BYTES (512 * AF_MIB)

/* Reads all of an object that exists. */
AF_MUST_USE annfeed_status af_document_read(const af_object *object, af_buffer *text,
                                            annfeed_error *error);

/* Whether it is within the limits of one document. */
bool af_document_is_small_enough(af_bytes text);

/* Gives a JSON object that the caller alone owns. Accepts bare NaN and Infinity, which Python
 * writes. `name` is for messages. */
AF_MUST_USE annfeed_status af_document_parse(af_bytes text, const char *name,
                                             json_object **document, annfeed_error *error);

/* Finds, reads and parses `name` in the folder `path`. If it is absent, *document is NULL. */
AF_MUST_USE annfeed_status af_document_load(af_store *store, const char *path, const char *name,
                                            af_object *object, json_object **document,
                                            annfeed_error *error);

/* The same through a cache, unless that is NULL. Without `document`, nothing is parsed. */
AF_MUST_USE annfeed_status af_document_load_through(af_cache_owner *cache, af_store *store,
                                                    const char *path, const char *name,
                                                    af_object *object, json_object **document,
                                                    annfeed_error *error);

typedef annfeed_status af_node_visitor(void *context, const char *path, json_object *document,
                                       annfeed_error *error);

/* Calls `visit` for the v3 node `parent`/`name`, if there is one, and for all below it in order. */
AF_MUST_USE annfeed_status af_visit_nodes(af_store *store, const char *parent, const char *name,
                                          af_node_visitor *visit, void *context,
                                          annfeed_error *error);

#endif
