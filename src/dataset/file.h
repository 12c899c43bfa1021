/* Finds the AnnData objects at a path. */
#ifndef AF_DATASET_FILE_H
#define AF_DATASET_FILE_H

#include "annfeed/file.h"
#include "array/tree.h"

#define AF_COLLECTION_ENCODING "annbatch-preshuffled"
#define AF_COLLECTION_VERSION "0.1.0"
#define AF_FORMAT_VERSION 1       /* of what annfeed adds to that */
#define AF_WORK_FOLDER ".annfeed" /* in a collection, while it is being written */
#define AF_DATASET_NUMBERS INT64_C(1000000000000000000) /* those of up to 18 digits */
#define AF_MAX_DATASETS 100000 /* also ends the guessing, as a server may answer every path */

/* Where one AnnData object lies. */
typedef struct {
    af_tree *tree;
    const char *root;
} af_location;

struct annfeed_file {
    af_tree *tree; /* NULL for a folder of h5ad files */
    bool is_collection;
    af_names names;
    af_location *datasets; /* one for each name; their trees are held */

    /* See recorded.h. */
    af_names unrecorded;
    int64_t dataset_rows; /* 0 if the record does not say */
    int64_t last_rows;
    bool has_stamps;
};

/* The N of "dataset_N" followed by `suffix`, or -1. */
int64_t af_dataset_number(const char *name, const char *suffix);

/* Fails unless this version of annfeed knows the layout of a collection with these attributes. */
AF_MUST_USE annfeed_status af_check_collection_version(const char *path, json_object *attributes,
                                                       annfeed_error *error);

/* The list of names with which annfeed last committed such a collection, borrowed; or NULL. */
json_object *af_recorded_datasets(json_object *attributes);

/* Opens the store if there is one, and else the path. */
AF_MUST_USE annfeed_status af_file_open(annfeed_store *store, const char *path, annfeed_file **file,
                                        annfeed_error *error);

/* The same, but recorded datasets that are missing are added to `lost`, and neither
 * they nor unrecorded ones are an error. */
AF_MUST_USE annfeed_status af_file_open_damaged(annfeed_store *store, const char *path,
                                                annfeed_folders allowed, af_names *lost,
                                                annfeed_file **file, annfeed_error *error);

AF_MUST_USE annfeed_status af_fail_lost_dataset(const af_tree *tree, const char *name,
                                                annfeed_error *error);

/* Fails unless `dataset` is one of the file's, and is there. */
AF_MUST_USE annfeed_status af_file_locate(const annfeed_file *file, size_t dataset,
                                          af_location *location, annfeed_error *error);

#endif
