/* The order of a whole epoch, the same for all ranks and workers. It is a stream of rows, chunk
 * after chunk. Windows cut that stream at multiples of the batch size, and each is then mixed.
 * With sets the stream is batch after batch instead, each its rows and then any controls. */
#ifndef AF_SAMPLER_ORDER_H
#define AF_SAMPLER_ORDER_H

#include "sampler/chunk_order.h"
#include "sampler/population.h"

typedef struct {
    /* With the defaults filled in, and a population. Its batch_size counts the controls too. */
    annfeed_plan_options options;
    int64_t stream_length;
    int64_t window_rows;
    uint64_t chunk_key;
    uint64_t class_key;
    uint64_t window_key;
    uint64_t row_key; /* of what the loader draws for each row */
    af_chunk_order chunks;
    af_permutation set_order;
    af_set_draws set_draws;
} af_epoch_order;

/* The options have a population, which is borrowed. */
AF_MUST_USE annfeed_status af_epoch_order_make(const annfeed_plan_options *options,
                                               af_epoch_order *order, annfeed_error *error);

/* Writes all of a window's rows, and returns their count. */
int64_t af_epoch_order_window(const af_epoch_order *order, int64_t window, int64_t *rows);

#endif
