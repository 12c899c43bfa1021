#include "load/slab.h"

#include <unistd.h>

#include "base/lock.h"
#include "base/pages.h"
#include "base/platform.h"

enum {
    IDLE_WINDOWS = 4,
    HEADROOM_DIVISOR = 16, /* batches vary in size, and untouched headroom costs nothing */
};

struct af_slab_pool {
    af_references references; /* its owner, and each slab */
    af_slab *idle;            /* most recently used first */
    size_t idle_bytes;
    size_t idle_limit; /* 0 once closed */
    int64_t windows;
    annfeed_pinning pinning;
};

annfeed_status af_slab_pool_create(af_slab_pool **pool, annfeed_error *error)
{
    return AF_NEW(*pool, 1, error);
}

void af_slab_pool_pin(af_slab_pool *pool, annfeed_pinning pinning)
{
    pool->pinning = pinning;
}

/* Were the pages shared with a child, a write would move ours away from where the device reads. */
static void pin(af_slab *slab)
{
    const annfeed_pinning *pinning = &slab->pool->pinning;
    slab->ticket = pinning->pin(pinning->context, slab->memory, slab->capacity);
    slab->pinned_in = getpid();
    if (slab->ticket)
        af_withhold_pages(slab->memory, slab->capacity);
}

static bool stayed_in_parent(const af_slab *slab)
{
    return slab->ticket && slab->pinned_in != getpid();
}

static void free_memory(af_slab *slab)
{
    if (stayed_in_parent(slab))
        return;
    if (slab->ticket)
        slab->pool->pinning.unpin(slab->ticket, slab->memory);
    af_unmap_pages(slab->memory, slab->capacity);
}

static void release_pool(af_slab_pool *pool)
{
    if (af_release(&pool->references))
        free(pool);
}

static void destroy_all(af_slab *slab)
{
    for (af_slab *next; slab; slab = next) {
        next = slab->next;
        free_memory(slab);
        release_pool(slab->pool);
        free(slab);
    }
}

/* Moves an idle slab to the front of `list`. */
static void take_idle(af_slab_pool *pool, af_slab **link, af_slab **list)
{
    af_slab *slab = *link;
    *link = slab->next;
    pool->idle_bytes -= slab->capacity;
    slab->next = *list;
    *list = slab;
}

void af_slab_pool_close(af_slab_pool *pool)
{
    if (!pool)
        return;
    af_lock(AF_LOCK_SLABS);
    af_slab *idle = pool->idle;
    pool->idle = NULL;
    pool->idle_bytes = pool->idle_limit = 0;
    af_unlock(AF_LOCK_SLABS);
    destroy_all(idle);
    release_pool(pool);
}

void af_slab_pool_begin_window(af_slab_pool *pool, size_t bytes)
{
    af_slab *stale = NULL;
    af_lock(AF_LOCK_SLABS);
    pool->windows++;
    pool->idle_limit = af_max_size(pool->idle_limit, 2 * bytes + bytes / 4 + AF_HUGE_PAGE);
    for (af_slab **link = &pool->idle; *link;) {
        if (!(*link)->ticket && pool->windows - (*link)->idle_since > IDLE_WINDOWS)
            take_idle(pool, link, &stale);
        else
            link = &(*link)->next;
    }
    af_unlock(AF_LOCK_SLABS);
    destroy_all(stale);
}

static annfeed_status create_slab(af_slab_pool *pool, size_t size, af_slab **slab,
                                  annfeed_error *error)
{
    AF_TRY(AF_NEW(*slab, 1, error));
    (*slab)->pool = pool;
    (*slab)->capacity = size + size / HEADROOM_DIVISOR;
    (*slab)->memory = af_map_pages(&(*slab)->capacity);
    if (!(*slab)->memory) {
        free(*slab);
        *slab = NULL;
        return af_fail(error, ANNFEED_ERROR_MEMORY,
                       "out of memory for a batch of %zu bytes; keep fewer batches, or lower "
                       "chunk_size or preload_nchunks",
                       size);
    }
    if (pool->pinning.pin)
        pin(*slab);
    af_retain(&pool->references);
    return ANNFEED_OK;
}

annfeed_status af_slab_take(af_slab_pool *pool, size_t size, af_slab **slab, annfeed_error *error)
{
    af_slab *unfit = NULL;
    *slab = NULL;
    af_lock(AF_LOCK_SLABS);
    af_slab **best = NULL;
    for (af_slab **link = &pool->idle; *link; link = &(*link)->next) {
        if ((*link)->capacity >= size && (!best || (*link)->capacity < (*best)->capacity))
            best = link;
    }
    /* A new slab replaces one that did not fit, so their number does not grow. */
    if (best && !stayed_in_parent(*best))
        take_idle(pool, best, slab);
    else if (pool->idle)
        take_idle(pool, best ? best : &pool->idle, &unfit);
    af_unlock(AF_LOCK_SLABS);
    destroy_all(unfit);
    if (!*slab)
        return create_slab(pool, size, slab, error);
    atomic_store(&(*slab)->references.others, 0);
    return ANNFEED_OK;
}

void af_slab_release(af_slab *slab)
{
    if (!slab || !af_release(&slab->references))
        return;
    af_slab_pool *pool = slab->pool;
    af_lock(AF_LOCK_SLABS);
    bool keep = pool->idle_bytes < pool->idle_limit;
    slab->next = keep ? pool->idle : NULL;
    if (keep) {
        slab->idle_since = pool->windows;
        pool->idle = slab;
        pool->idle_bytes += slab->capacity;
    }
    af_unlock(AF_LOCK_SLABS);
    if (!keep)
        destroy_all(slab);
}
