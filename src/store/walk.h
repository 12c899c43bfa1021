/* Visits the files of a store that can be listed. */
#ifndef AF_STORE_WALK_H
#define AF_STORE_WALK_H

#include "store/store.h"

typedef annfeed_status af_file_visitor(void *context, const af_object *file, annfeed_error *error);

/* Calls `visit` for the file `parent`/`name`, or for each file below that, in order. */
AF_MUST_USE annfeed_status af_visit_files(af_store *store, const char *parent, const char *name,
                                          af_file_visitor *visit, void *context,
                                          annfeed_error *error);

#endif
