/* The check that a shuffle will fit on its disks. */
#ifndef AF_COLLECTION_COMMIT_SPACE_H
#define AF_COLLECTION_COMMIT_SPACE_H

#include "base/error.h"

typedef struct {
    const char *folder; /* which exists */
    uint64_t bytes;
    uint64_t written; /* of those, by an interrupted run */
} af_space_need;

AF_MUST_USE annfeed_status af_space_check(af_space_need output, af_space_need scratch,
                                          annfeed_error *error);

#endif
