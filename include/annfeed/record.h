/* What a collection says about itself. */
#ifndef ANNFEED_RECORD_H
#define ANNFEED_RECORD_H

#include "annfeed/file.h"

/* The collection as its first shuffle or an append left it. */
typedef struct {
    int64_t rows; /* -1 if the record does not say */
    uint64_t seed;
    bool shuffled;
    annfeed_selection groupby;
    size_t input_count; /* its rows came from that many of the inputs, counting from the first */
    bool foreign; /* another tool made it from an earlier version, which cannot be traced to it */
} annfeed_record_version;

typedef struct {
    void (*version)(void *context, const annfeed_record_version *version); /* the oldest first */
    /* `measured` is the input's row in uns/annfeed/measured of the first dataset, or -1.
     * `dropped` counts its rows that were left out. */
    void (*input)(void *context, const char *path, int64_t measured, int64_t dropped);
    void *context;
} annfeed_record_visitor;

/* Visits nothing unless annfeed wrote the file. What a function is given lasts for the call. */
ANNFEED_API annfeed_status annfeed_file_visit_record(const annfeed_file *file,
                                                     annfeed_record_visitor visitor,
                                                     annfeed_error *error);

/* Fails if another tool has moved a dataset's rows, which the versions then no longer trace. */
ANNFEED_API annfeed_status annfeed_file_check_row_order(const annfeed_file *file,
                                                        annfeed_error *error);

/* Fails if another tool has moved a dataset's genes, which uns/annfeed/measured then no longer
 * describes. */
ANNFEED_API annfeed_status annfeed_file_check_gene_order(const annfeed_file *file,
                                                         annfeed_error *error);

/* For a store, or else a path, that fails to open: whether that is because it is yet to become a
 * collection, as a new folder or group is, and one whose first shuffle has not finished. */
ANNFEED_API bool annfeed_awaits_collection(annfeed_store *store, const char *path);

#endif
