/* Moves files between a store and the local folder that stands in for it, many at a time. A file's
 * path in the folder is its key. */
#ifndef AF_COLLECTION_COMMIT_TRANSFER_H
#define AF_COLLECTION_COMMIT_TRANSFER_H

#include "parallel/parallel.h"

typedef struct {
    annfeed_store *store;
    const char *folder;
    annfeed_observer observer;
} af_transfer;

/* Runs that many tasks, which spend their time waiting. */
AF_MUST_USE annfeed_status af_transfer_run(const af_transfer *transfer, size_t count, af_task *task,
                                           void *context, annfeed_error *error);

/* An af_file_visitor that fills an af_names. */
annfeed_status af_add_key(void *keys, const af_object *file, annfeed_error *error);

/* Copies an object to a key, which has a slash, in a local folder: atomically and durably. */
AF_MUST_USE annfeed_status af_transfer_save(const af_object *object, const char *folder,
                                            const char *key, annfeed_error *error);

/* These copy all below a name, to the store and from it. */
AF_MUST_USE annfeed_status af_transfer_copy(const af_transfer *transfer, const char *name,
                                            annfeed_error *error);
AF_MUST_USE annfeed_status af_transfer_download(const af_transfer *transfer, const char *name,
                                                annfeed_error *error);

/* Uploads a dataset, and leaves its outline: the metadata documents, and the other files empty. */
AF_MUST_USE annfeed_status af_transfer_upload(const af_transfer *transfer, const char *name,
                                              int64_t *bytes, annfeed_error *error);

/* The size in the store of the files that a dataset's outline names. */
AF_MUST_USE annfeed_status af_transfer_measure(const af_transfer *transfer, const char *name,
                                               int64_t *bytes, annfeed_error *error);

/* Downloads the metadata documents of these nodes and of all below them. */
AF_MUST_USE annfeed_status af_transfer_fetch_documents(const af_transfer *transfer,
                                                       const af_names *nodes, annfeed_error *error);

#endif
