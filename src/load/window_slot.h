/* The windows that an epoch has open, each driven through its steps on the epoch's threads. */
#ifndef AF_LOAD_WINDOW_SLOT_H
#define AF_LOAD_WINDOW_SLOT_H

#include <sys/types.h>

#include "base/latch.h"
#include "base/pool.h"
#include "load/direct_io.h"
#include "load/transform_queue.h"
#include "sampler/plan.h"

/* Holds one window. Decoders own it from its start until it is built; the consumer after that.
 */
typedef struct {
    annfeed_epoch *epoch;
    af_window window;
    af_window spent; /* the one before, which a decoder frees so that the consumer need not */
    int64_t number;
    af_job job;
    af_window_step step;
    int64_t queued_at;        /* when that step was */
    atomic_bool half_cleared; /* to be laid out, it must be both fetched and admitted */
    af_outcome outcome;
} af_window_slot;

struct annfeed_epoch {
    annfeed_loader *loader;
    annfeed_plan *plan; /* or NULL */
    pid_t process;
    af_pool *pool;
    af_pool *fetchers; /* take the steps before AF_LAY_OUT of windows that fetch; or NULL */
    int fetcher_count;
    af_direct_io direct_io;
    af_slab_pool *fetched_slabs;
    af_reader *readers;        /* one for each decoder, then for each fetcher */
    af_transform_queue *queue; /* NULL without transforms */

    int slot_count;
    af_window_slot slots[AF_MAX_WINDOWS_OPEN];
    af_latch built[AF_MAX_WINDOWS_OPEN];
    int64_t started;    /* windows */
    int64_t admitted;   /* windows that may take memory for their batches */
    int64_t consumed;   /* windows whose last batch has been handed out */
    int64_t next_batch; /* of the window after those */
    int64_t returned_at;

    uint64_t seed; /* these two of the next batch to be submitted */
    int64_t batch_number;
};

/* Readies the slot of the next window to be started. */
af_window_slot *af_window_slot_prepare(annfeed_epoch *epoch, int windows_held);

/* Queues its next step that has work. Its latch opens after the last, or after a failure. */
void af_window_slot_submit(af_window_slot *slot);

/* Called twice: when the window is fetched, and when it is admitted. */
void af_window_slot_clear_for_lay_out(af_window_slot *slot);

#endif
