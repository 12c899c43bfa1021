/* Looks for damage by reading everything. */
#ifndef ANNFEED_VERIFY_H
#define ANNFEED_VERIFY_H

#include "annfeed/common.h"
#include "annfeed/shuffle.h"

typedef struct {
    int threads; /* default: annfeed_default_threads() */
    /* Progress counts chunks. Each damaged or lost piece is one notice with `is_warning` set, which
     * names the file, the element and the cause. */
    annfeed_observer observer;
    annfeed_store *store; /* to check in place of the path, which may then be NULL */
    annfeed_folders allow_files;
} annfeed_verify_options;

typedef struct {
    int64_t problems;
    int64_t rows;
    int64_t arrays;
    int64_t chunks;
    int64_t chunks_without_checksum; /* in which only the structure could be checked */
    int64_t bytes;                   /* as stored */
} annfeed_verify_summary;

/* For a collection, or any other file that annfeed_file_open takes. Damage does not stop it, and
 * is no failure of the call: see summary->problems. */
ANNFEED_API annfeed_status annfeed_verify(const char *path, const annfeed_verify_options *options,
                                          annfeed_verify_summary *summary, annfeed_error *error);

#endif
