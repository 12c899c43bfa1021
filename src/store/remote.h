/* A store that the caller serves. It is read as any other; these calls do the rest. */
#ifndef AF_STORE_REMOTE_H
#define AF_STORE_REMOTE_H

#include "annfeed/store.h"
#include "store/store.h"

struct annfeed_store {
    af_store base;
    char *name;
    annfeed_store_table table;
    void *context;
};

/* Stores a local file under the key. Unless `replaced` is NULL, the key must still be as that was
 * found, absent or in that version; else the status is ANNFEED_ERROR_REFUSED. */
AF_MUST_USE annfeed_status af_remote_put(annfeed_store *store, const char *key, const char *folder,
                                         const char *name, const af_object *replaced,
                                         annfeed_error *error);

/* Deletes the key and all below it, metadata documents first. */
AF_MUST_USE annfeed_status af_remote_remove(annfeed_store *store, const char *key,
                                            annfeed_error *error);

/* Finds the file that the store is, if it is no folder. */
AF_MUST_USE annfeed_status af_remote_find_file(annfeed_store *store, af_object *file,
                                               annfeed_error *error);

/* Sets `version` to one for all that is below the key, if the store can tell. */
AF_MUST_USE annfeed_status af_remote_survey(annfeed_store *store, const char *key, bool *can_tell,
                                            uint64_t *version, annfeed_error *error);

#endif
