/* Runs the loader's stages on an epoch's pool, two groups ahead of the consumer. A group is one
 * batch, or as many small ones as are worth waking the threads for. */
#ifndef AF_LOAD_TRANSFORM_QUEUE_H
#define AF_LOAD_TRANSFORM_QUEUE_H

#include "base/pool.h"
#include "load/window.h"

typedef struct af_transform_queue af_transform_queue;

/* What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_transform_queue_create(annfeed_loader *loader, af_pool *pool,
                                                     af_transform_queue **queue,
                                                     annfeed_error *error);

/* After the pool has stopped. Accepts NULL. */
void af_transform_queue_free(af_transform_queue *queue);

/* From any thread, once that window of the epoch is built. It stays until its last batch is
 * taken. */
void af_transform_queue_add(af_transform_queue *queue, int64_t number, af_window *window);

/* For the consumer, whose next batch is in a window that has been added. True once that batch is
 * transformed or has failed; it may then be taken, which repeats a failure for ever. */
bool af_transform_queue_wait(af_transform_queue *queue, int64_t deadline);
AF_MUST_USE annfeed_status af_transform_queue_take(af_transform_queue *queue, annfeed_error *error);

/* The batches left in a group of which one has been taken. */
int64_t af_transform_queue_at_hand(const af_transform_queue *queue);

#endif
