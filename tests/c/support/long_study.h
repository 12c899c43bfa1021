/* A sparse X that is long enough to be read in segments, by several threads, or from tall chunks,
 * and a reader that checks it. */
#ifndef TEST_SUPPORT_LONG_STUDY_H
#define TEST_SUPPORT_LONG_STUDY_H

#include "annfeed/annfeed.h"

#define LONG_STUDY "long.zarr"

typedef enum {
    IN_SEGMENTS,
    IN_OLDER_TALL_CHUNKS, /* packed, with the values as version 0.2.0 stored them */
    IN_ONE_BLOSC_CHUNK,
} long_storage;

/* Replaces the last one. */
void long_study_write(long_storage storage);

typedef struct {
    bool is_scattered; /* single rows; else runs, which threads share out */
    annfeed_loader_options options;
    /* Results. */
    bool is_exact;
    bool has_kept_chunks;
    bool has_widened_cache;
} long_reading;

/* Opens, reads a part of the rows, and frees everything. It makes no assertion. */
annfeed_status long_study_read(long_reading *reading, annfeed_error *error);

#endif
