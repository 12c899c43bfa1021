/* Opens the arrays in a dataset's uns/annfeed. */
#ifndef AF_COLLECTION_PROVENANCE_ARRAYS_H
#define AF_COLLECTION_PROVENANCE_ARRAYS_H

#include "collection/provenance/provenance.h"

#define AF_START_AGAIN                                                                             \
    "undo the change, or build the collection again from its inputs (to go on without what it "    \
    "kept of them, delete " AF_PROVENANCE                                                          \
    " and the attribute \"annfeed\" of uns and of the dataset)"

/* Fails if the dataset has lost it. */
AF_MUST_USE annfeed_status af_provenance_find(af_location location, const char *path, bool *found,
                                              annfeed_error *error);

/* `length` is that of the last axis. Leaves `array` NULL if there is none. */
AF_MUST_USE annfeed_status af_provenance_open(af_location location, const char *path,
                                              annfeed_dtype dtype, int ndim, int64_t length,
                                              af_array **array, annfeed_error *error);

#endif
