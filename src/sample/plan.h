/* An epoch is a stream of rows, chunk after chunk. Windows cut that stream at multiples of the
 * batch size, and each window's rows are then mixed. */
#ifndef AF_SAMPLE_PLAN_H
#define AF_SAMPLE_PLAN_H

#include "annfeed/plan.h"
#include "base/random.h"

struct annfeed_plan {
    af_references references;
    annfeed_plan_options options; /* with the defaults filled in */
    int64_t row_count;            /* that take part */
    int64_t stream_length;
    int64_t window_rows;
    uint64_t chunk_key;
    uint64_t window_key;
    af_permutation chunk_order;
    int64_t rotation;   /* where the grid of chunks starts */
    int64_t short_slot; /* the place in the stream of the last chunk, which may be short */
};

annfeed_plan *af_plan_retain(const annfeed_plan *plan);

#endif
