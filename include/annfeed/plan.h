/* Plans: which rows make up each batch of one epoch. A plan is a pure function of its options. */
#ifndef ANNFEED_PLAN_H
#define ANNFEED_PLAN_H

#include "annfeed/common.h"

typedef struct annfeed_plan annfeed_plan;

typedef struct {
    int64_t first_row; /* rows first_row .. end_row - 1 take part */
    int64_t end_row;
    int64_t batch_size;      /* default 1 */
    int64_t chunk_size;      /* neighbouring rows that are read together; default 512 */
    int64_t preload_nchunks; /* chunks in a window, whose rows are mixed; default 32 */
    bool shuffle;
    bool drop_last;      /* leave out a last batch that is short */
    bool replacement;    /* draw each chunk independently; needs shuffle */
    int64_t num_samples; /* rows in the epoch; default: as many as take part */
    uint64_t seed;
    uint64_t epoch;
} annfeed_plan_options;

ANNFEED_API annfeed_status annfeed_plan_create(const annfeed_plan_options *options,
                                               annfeed_plan **plan, annfeed_error *error);
ANNFEED_API void annfeed_plan_free(annfeed_plan *plan);

ANNFEED_API int64_t annfeed_plan_batch_count(const annfeed_plan *plan);
ANNFEED_API int64_t annfeed_plan_window_count(const annfeed_plan *plan);

/* The most rows that one window holds. */
ANNFEED_API int64_t annfeed_plan_window_capacity(const annfeed_plan *plan);

/* Writes a window's rows in the order they are handed out, and returns their count: batch_size
 * rows make a batch, and only the last may be short. `rows` has room for the capacity. */
ANNFEED_API int64_t annfeed_plan_window_rows(const annfeed_plan *plan, int64_t window,
                                             int64_t *rows);

#endif
