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
