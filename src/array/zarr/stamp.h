/* What ties the files of a collection to their places; docs/internals/format.md specifies it. A
 * dataset's stamp is a hash of its contents. The root records it, and each of the dataset's groups
 * and shards bears it. A tool that rewrites a file drops its stamp, so only a wrong one is damage.
 * Messages give the cause, for the caller to prefix. */
#ifndef AF_ARRAY_ZARR_STAMP_H
#define AF_ARRAY_ZARR_STAMP_H

#include "array/zarr/change.h"
#include "array/zarr/zarr_array.h"

#define AF_STAMP_MARK "annfeed1"
#define AF_DRAFT_MARK "annfeed0" /* until the dataset is complete; no reader heeds it */

/* As it lies between a shard's last chunk and its index. */
typedef struct {
    uint64_t dataset; /* in a draft, a hash of this shard alone */
    uint32_t key;
    uint32_t form;
    char mark[sizeof AF_STAMP_MARK - 1];
} af_shard_stamp;

/* What a tree's root says of its datasets, as a new JSON object, also after a failure. It has each
 * stamp by name, "" if the root is itself a dataset; 0 for one that was written without. */
AF_MUST_USE annfeed_status af_recorded_stamps_read(json_object *root_attributes,
                                                   json_object **recorded, annfeed_error *error);

/* The stamp in a node's attributes, as text; NULL if it has none. */
json_object *af_stamp_of(json_object *attributes);

/* Fails if the group at `path` is from another dataset. */
AF_MUST_USE annfeed_status af_stamp_check_group(json_object *recorded, const char *path,
                                                json_object *attributes, annfeed_error *error);

/* Sets what a described array's shards must bear: by the root if that knows, else by the array's
 * own attributes. */
AF_MUST_USE annfeed_status af_stamp_set_for_array(json_object *recorded, json_object *attributes,
                                                  af_zarr_array *array, annfeed_error *error);

/* Then, the stamp of the shard with this key. */
af_shard_stamp af_stamp_for_shard(const af_zarr_array *array, const char *key);

/* `found` is what precedes the shard's index. Fails if it is another stamp than that. */
AF_MUST_USE annfeed_status af_stamp_check_shard(const af_zarr_array *array, const char *key,
                                                af_shard_stamp found, bool *is_rewritten,
                                                annfeed_error *error);

/* chunks.c: whether an array of one dimension, in any format, is still as annfeed wrote it. */
AF_MUST_USE annfeed_status af_stamp_is_on_all_shards(const af_array *array, bool *is_on_all,
                                                     annfeed_error *error);

/* written.c: a group keeps a copy of the attributes that say how to read it. */
AF_MUST_USE annfeed_status af_note_written(json_object *attributes, annfeed_error *error);
AF_MUST_USE annfeed_status af_check_written(af_store *store, const char *path,
                                            json_object *attributes, annfeed_error *error);

/* stamp_writer.c: stamps all that was written in a dataset's folder. */
AF_MUST_USE annfeed_status af_stamp_dataset(const char *folder, annfeed_error *error);

/* The same for a change's group in such a folder, with the stamp that its dataset has, or "". */
AF_MUST_USE annfeed_status af_stamp_change(const char *folder, const af_change *change,
                                           const char *stamp, annfeed_error *error);

#endif
