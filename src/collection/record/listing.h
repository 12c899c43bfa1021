/* Which datasets lie at a path: for a collection, by its folders and its record. */
#ifndef AF_COLLECTION_RECORD_LISTING_H
#define AF_COLLECTION_RECORD_LISTING_H

#include "annfeed/file.h"
#include "collection/record/schema.h"

struct annfeed_file {
    af_tree *tree; /* NULL for a folder of h5ad files */
    bool is_collection;
    af_names names;
    af_location *datasets; /* one for each name; their trees are held */

    json_object *record;  /* of a collection, or NULL */
    af_names unrecorded;  /* datasets that are there, though the record does not name them */
    int64_t dataset_rows; /* 0 if the record does not say */
    int64_t last_rows;
};

/* Fills in a file that has only its tree. Recorded datasets that are missing are added to `lost`.
 */
AF_MUST_USE annfeed_status af_list_datasets(annfeed_file *file, af_names *lost,
                                            annfeed_error *error);

/* For a path that is no tree. Unless it holds dataset_N.h5ad files, the error at hand stays. */
AF_MUST_USE annfeed_status af_list_h5ad_datasets(annfeed_file *file, const char *path,
                                                 annfeed_folders allowed, annfeed_error *error);

/* Fails if the file has unrecorded datasets. */
AF_MUST_USE annfeed_status af_check_all_recorded(const annfeed_file *file, annfeed_error *error);

AF_MUST_USE annfeed_status af_fail_lost_dataset(const af_tree *tree, const char *name,
                                                annfeed_error *error);

#endif
