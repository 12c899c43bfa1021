/* An array that is stored nowhere: each run of rows is worked out from other arrays. */
#ifndef AF_ANNDATA_COMPUTED_H
#define AF_ANNDATA_COMPUTED_H

#include "array/reader.h"

typedef struct {
    /* Fills `items` with so many rows: numbers have their room already, and strings are appended.
     * The reader is the call's own. Many threads call it at once. */
    annfeed_status (*compute)(const void *context, af_reader *reader, int64_t first, int64_t count,
                              af_values *items, annfeed_error *error);
    void (*free)(void *context);
    void *context;
    int64_t most_rows; /* of one call */
} af_computation;

/* Takes over the context, also if it fails. What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_array_compute(const char *label, annfeed_dtype dtype, int ndim,
                                            const int64_t *shape, af_computation computation,
                                            af_array **array, annfeed_error *error);

#endif
