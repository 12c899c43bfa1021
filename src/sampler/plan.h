/* A plan is an epoch's order, and the stretches of its batches that are one consumer's to take. */
#ifndef AF_SAMPLER_PLAN_H
#define AF_SAMPLER_PLAN_H

#include "sampler/order.h"

struct annfeed_plan {
    af_references references;
    af_epoch_order order; /* it holds the population */
    af_buffer stretches;  /* ascending, and none empty */
    int64_t batch_count;
};

annfeed_plan *af_plan_retain(const annfeed_plan *plan);

/* The number in the whole epoch of the first batch in one of the plan's windows. */
int64_t af_plan_first_batch(const annfeed_plan *plan, int64_t window);

#endif
