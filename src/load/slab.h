/* Pooled memory for batches. Fresh pages cost more than decoding into them, so a slab that its
 * last batch lets go of is used again. */
#ifndef AF_LOAD_SLAB_H
#define AF_LOAD_SLAB_H

#include <sys/types.h>

#include "annfeed/loader.h"
#include "base/memory.h"

typedef struct af_slab_pool af_slab_pool;

typedef struct af_slab {
    af_references references;
    uint8_t *memory; /* on a page boundary */
    size_t capacity;
    af_slab_pool *pool;
    void *ticket;       /* NULL unless it is pinned */
    pid_t pinned_in;    /* the only process that then has the memory */
    int64_t idle_since; /* in windows */
    struct af_slab *next;
} af_slab;

AF_MUST_USE annfeed_status af_slab_pool_create(af_slab_pool **pool, annfeed_error *error);

/* Before the pool's first use. */
void af_slab_pool_pin(af_slab_pool *pool, annfeed_pinning pinning);

/* Frees the idle slabs now, and the others as they come back. */
void af_slab_pool_close(af_slab_pool *pool);

/* Says that a window of this many bytes is about to take its slabs. The pool keeps about two
 * windows' worth at most, and unless it pins, which is slow, frees what has lain idle for some
 * windows. */
void af_slab_pool_begin_window(af_slab_pool *pool, size_t bytes);

AF_MUST_USE annfeed_status af_slab_take(af_slab_pool *pool, size_t size, af_slab **slab,
                                        annfeed_error *error);
void af_slab_release(af_slab *slab); /* accepts NULL */

#endif
