/* A change that a collection's root has committed, but whose files are still to be put in place:
 * the same new members of one group in every dataset. docs/internals/format.md specifies it. */
#ifndef AF_ARRAY_ZARR_CHANGE_H
#define AF_ARRAY_ZARR_CHANGE_H

#include "array/zarr/document.h"

#define AF_WORK_FOLDER ".annfeed"       /* in a collection, while it is being written */
#define AF_CHANGE_NOTE "annfeed-change" /* an attribute of the root */
#define AF_CHANGE_PREFIX "change-"      /* of its folder, which lies in the work folder */
#define AF_CHANGE_MARK "change"         /* in the attribute "annfeed" of each node that it wrote */

/* Of a node that stands for what a change has replaced in a store. */
#define AF_REPLACED_ENCODING "annfeed-replaced"

typedef struct {
    char text[sizeof AF_WORK_FOLDER "/" AF_CHANGE_PREFIX "0123456789abcdef"];
} af_change_folder;

/* The zero value stands for none. */
typedef struct {
    uint64_t number;
    const char *group; /* "obs" or "obsm", as a literal */
    af_names names;
    bool replaces;   /* some of the names were there before */
    bool was_listed; /* the root had consolidated metadata */
} af_change;

af_change_folder af_change_folder_of(const af_change *change);

/* From a root's attributes, or NULL. What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_change_read(json_object *attributes, af_change *change,
                                          annfeed_error *error);
AF_MUST_USE annfeed_status af_change_write(const af_change *change, json_object *attributes,
                                           annfeed_error *error);
void af_change_free(af_change *change);

/* These take a path from the root: of a dataset's changed group or its zarr.json; of or below a new
 * member. */
bool af_change_is_group(const af_change *change, const char *path);
bool af_change_has_path(const af_change *change, const char *path);

bool af_is_marked_by_change(json_object *document);

/* changed_store.c: if the root's attributes note a change, replaces the store by one that shows the
 * change as done, and sets `is_changed`. */
AF_MUST_USE annfeed_status af_show_change(json_object *attributes, af_store **store,
                                          bool *is_changed, annfeed_error *error);

#endif
