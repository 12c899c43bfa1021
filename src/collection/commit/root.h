/* The top of an output folder: its zarr.json, and the names beside that. */
#ifndef AF_COLLECTION_COMMIT_ROOT_H
#define AF_COLLECTION_COMMIT_ROOT_H

#include <json.h>

#include "collection/record/schema.h"
#include "store/store.h"

#define AF_NODE_FILE "zarr.json"
#define AF_CONSOLIDATED "consolidated_metadata"
#define AF_ROOT_DRAFT AF_WORK_FOLDER "/root.json"

/* The zero value can be read into and freed. */
typedef struct {
    json_object *document; /* without consolidated metadata; NULL if there is none */
    af_object source;      /* that version of zarr.json, or its absence; only for a store */
    bool is_consolidated;
    af_names entries; /* all that the folder holds */
    af_names nodes;   /* the entries that are Zarr nodes; unknown under a remote list */
    af_names members; /* the nodes that readers see: by the consolidated list, if there is one */
} af_root;

/* Replaces what `root` held. */
AF_MUST_USE annfeed_status af_root_read(const char *folder, af_root *root, annfeed_error *error);
AF_MUST_USE annfeed_status af_root_read_in(af_store *store, af_root *root, annfeed_error *error);
void af_root_free(af_root *root);

/* Borrowed, or NULL. */
json_object *af_root_attributes(const af_root *root);
bool af_root_is_collection(const af_root *root);

/* The names that annfeed last committed, borrowed; or NULL. */
json_object *af_root_recorded(const af_root *root);

bool af_is_dataset(const char *name);

/* The number of the last dataset among the names, or -1. */
int64_t af_highest_dataset(const af_names *names);

/* Makes `document` that of a collection with this "annfeed" entry, in memory only. */
AF_MUST_USE annfeed_status af_root_mark(af_root *root, json_object *record, annfeed_error *error);

/* Replaces the folder's zarr.json by `document`, with consolidated metadata that shows `members`
 * alone, unless that is NULL, and nothing of a change that the document notes. On failure the old
 * one is in place. The new one is durable once the folder's entries are synced. */
AF_MUST_USE annfeed_status af_root_write(const char *folder, const af_root *root,
                                         const af_names *members, annfeed_error *error);

#endif
