/* The order of a whole epoch, the same for all ranks and workers. It is a stream of rows, chunk
 * after chunk. Windows cut that stream at multiples of the batch size, and each is then mixed. */
#ifndef AF_SAMPLER_ORDER_H
#define AF_SAMPLER_ORDER_H

#include "base/random.h"
#include "sampler/population.h"

typedef struct {
    annfeed_plan_options options; /* with the defaults filled in, and a population */
    int64_t stream_length;
    int64_t window_rows;
    uint64_t chunk_key;
    uint64_t class_key;
    uint64_t window_key;
    uint64_t row_key; /* of what the loader draws for each row */
    af_permutation chunk_order;
    int64_t rotation;   /* where the grid of chunks starts */
    int64_t short_slot; /* the place in the stream of the last chunk, which may be short */
} af_epoch_order;

/* The options have a population, which is borrowed. */
AF_MUST_USE annfeed_status af_epoch_order_make(const annfeed_plan_options *options,
                                               af_epoch_order *order, annfeed_error *error);

/* Writes all of a window's rows, and returns their count. */
int64_t af_epoch_order_window(const af_epoch_order *order, int64_t window, int64_t *rows);

#endif
