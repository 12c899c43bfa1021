#include "load/slab.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/lock.h"

#define HUGE_PAGE (2 * AF_MIB)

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
};

annfeed_status af_slab_pool_create(af_slab_pool **pool, annfeed_error *error)
{
    return AF_NEW(*pool, 1, error);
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
        munmap(slab->memory, slab->capacity);
        release_pool(slab->pool);
        free(slab);
    }
}

/* Moves an idle slab to the front of `list`. */
static void take_idle(af_slab_pool *pool, af_slab **place, af_slab **list)
{
    af_slab *slab = *place;
    *place = slab->next;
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
    pool->idle_limit = af_max_size(pool->idle_limit, 2 * bytes + bytes / 4 + HUGE_PAGE);
    for (af_slab **place = &pool->idle; *place;) {
        if (pool->windows - (*place)->idle_since > IDLE_WINDOWS)
            take_idle(pool, place, &stale);
        else
            place = &(*place)->next;
    }
    af_unlock(AF_LOCK_SLABS);
    destroy_all(stale);
}

/* Huge pages spare the scattered writes most of their TLB misses, but need an aligned start. */
static uint8_t *map_memory(size_t size)
{
    size_t padding = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    uint8_t *start =
        mmap(NULL, size + padding, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (padding == 0)
        return start;
    size_t before = af_round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
    if (before > 0)
        munmap(start, before);
    munmap(start + before + size, padding - before);
#ifdef MADV_HUGEPAGE
    madvise(start + before, size, MADV_HUGEPAGE);
#endif
    return start + before;
}

static annfeed_status create_slab(af_slab_pool *pool, size_t size, af_slab **slab,
                                  annfeed_error *error)
{
    AF_TRY(AF_NEW(*slab, 1, error));
    size_t capacity =
        af_round_up(size + size / HEADROOM_DIVISOR + 1, (size_t)sysconf(_SC_PAGESIZE));
    **slab = (af_slab){.memory = map_memory(capacity), .capacity = capacity, .pool = pool};
    if (!(*slab)->memory) {
        free(*slab);
        *slab = NULL;
        return af_fail(error, ANNFEED_ERROR_MEMORY,
                       "out of memory for a batch of %zu bytes; keep fewer batches, or lower "
                       "chunk_size or preload_nchunks",
                       size);
    }
    af_retain(&pool->references);
    return ANNFEED_OK;
}

annfeed_status af_slab_take(af_slab_pool *pool, size_t size, af_slab **slab, annfeed_error *error)
{
    af_slab *too_small = NULL;
    *slab = NULL;
    af_lock(AF_LOCK_SLABS);
    af_slab **best = NULL;
    for (af_slab **place = &pool->idle; *place; place = &(*place)->next) {
        if ((*place)->capacity >= size && (!best || (*place)->capacity < (*best)->capacity))
            best = place;
    }
    /* A new slab replaces one that did not fit, so their number does not grow. */
    if (best)
        take_idle(pool, best, slab);
    else if (pool->idle)
        take_idle(pool, &pool->idle, &too_small);
    af_unlock(AF_LOCK_SLABS);
    destroy_all(too_small);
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
