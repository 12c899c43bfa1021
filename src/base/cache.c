#include "base/cache.h"

#include <pthread.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/lock.h"
#include "base/random.h"
#include "base/system.h"

enum {
    BUCKET_COUNT = 1 << 16,
    DEFAULT_LIMIT_MIB = 48,
    WIDE_SHARE_DIVISOR = 16, /* of the memory, which other ranks and workers need too */
};

#define MAX_WIDE_BYTES (4 * AF_GIB)

/* An entry is on three lists at once, or on the first two if it is kept, or on the first while it
 * is loaded. That one is guarded by the lock of its stripe, so a hit takes no other. */
typedef enum {
    BY_HASH,
    BY_OWNER,
    BY_AGE,
    LIST_COUNT
} list_id;

struct af_cache_entry {
    af_references references; /* the cache is one holder */
    af_cache *cache;
    af_cache_owner *owner;
    uint64_t key;
    bool is_kept;
    atomic_bool is_loaded;
    atomic_bool was_used; /* since it last became the newest */
    pthread_mutex_t loading;
    pid_t loading_process;
    af_buffer contents;
    af_cache_entry *next[LIST_COUNT];
    af_cache_entry *previous[LIST_COUNT];
};

static af_cache_entry *buckets[BUCKET_COUNT]; /* of all caches */
static af_cache process_cache = {.budget = SIZE_MAX};
static _Thread_local af_cache *in_use = &process_cache;
static size_t chosen_limit;      /* by the user; or 0 */
static atomic_size_t wide_limit; /* 0 unless somebody has widened the cache */
static int wideners;

/* Read at load time: getenv on a thread would race with the host program's setenv. */
__attribute__((constructor)) static void read_limit(void)
{
    chosen_limit = (size_t)af_environment_count("ANNFEED_CACHE_MB", 0) * AF_MIB;
}

uint64_t annfeed_cache_limit(void)
{
    return chosen_limit ? chosen_limit : DEFAULT_LIMIT_MIB * AF_MIB;
}

size_t af_cache_wide_limit(uint64_t memory)
{
    size_t share = af_min_size(memory / WIDE_SHARE_DIVISOR, MAX_WIDE_BYTES);
    return af_max_size(annfeed_cache_limit(), chosen_limit ? 0 : share);
}

size_t af_cache_room(const af_cache *cache)
{
    if (cache->keeps_all)
        return SIZE_MAX;
    size_t limit = af_min_size(annfeed_cache_limit(), cache->budget);
    return cache == &process_cache ? af_max_size(limit, wide_limit) : limit;
}

af_cache *af_cache_in_use(void)
{
    return in_use;
}

af_cache *af_cache_use(af_cache *cache)
{
    af_cache *last = in_use;
    in_use = cache;
    return last;
}

static af_cache_entry **bucket(const af_cache_owner *owner, uint64_t key)
{
    return &buckets[af_random((uintptr_t)owner, key) % BUCKET_COUNT];
}

static af_lock_id stripe(const af_cache_owner *owner, uint64_t key)
{
    return (af_lock_id)(AF_LOCK_CACHE_STRIPE + (bucket(owner, key) - buckets) % AF_CACHE_STRIPES);
}

static af_cache_entry **list_head(af_cache_entry *entry, list_id list)
{
    if (list == BY_HASH)
        return bucket(entry->owner, entry->key);
    return list == BY_OWNER ? &entry->owner->entries : &entry->cache->newest;
}

static void link_first(af_cache_entry *entry, list_id list)
{
    af_cache_entry **head = list_head(entry, list);
    entry->previous[list] = NULL;
    entry->next[list] = *head;
    if (*head)
        (*head)->previous[list] = entry;
    else if (list == BY_AGE)
        entry->cache->oldest = entry;
    *head = entry;
}

static void unlink_from(af_cache_entry *entry, list_id list)
{
    af_cache_entry *previous = entry->previous[list];
    af_cache_entry *next = entry->next[list];
    *(previous ? &previous->next[list] : list_head(entry, list)) = next;
    if (next)
        next->previous[list] = previous;
    else if (list == BY_AGE)
        entry->cache->oldest = previous;
}

static size_t footprint(const af_cache_entry *entry)
{
    return sizeof *entry + entry->contents.capacity;
}

static void hide(af_cache_entry *entry)
{
    af_lock(stripe(entry->owner, entry->key));
    unlink_from(entry, BY_HASH);
    af_unlock(stripe(entry->owner, entry->key));
}

static void evict(af_cache_entry *entry)
{
    hide(entry);
    unlink_from(entry, BY_OWNER);
    if (!entry->is_kept) {
        unlink_from(entry, BY_AGE);
        entry->cache->size -= footprint(entry);
    }
    af_cache_release(entry);
}

/* An entry that was used gets one more turn. One that is held gives no room to another. */
static void make_room(af_cache *cache, size_t needed, size_t limit)
{
    const af_cache_entry *first_spared = NULL;
    bool spares = true;
    for (af_cache_entry *entry = cache->oldest, *newer; entry && cache->size + needed > limit;
         entry = newer) {
        newer = entry->previous[BY_AGE];
        spares &= entry != first_spared;
        if (needed > 0 && entry->references.others > 0)
            continue;
        if (spares && newer && atomic_exchange(&entry->was_used, false)) {
            first_spared = first_spared ? first_spared : entry;
            unlink_from(entry, BY_AGE);
            link_first(entry, BY_AGE);
        } else {
            evict(entry);
        }
    }
}

/* In a forked child, nobody goes on loading what the parent's threads were. */
static bool is_match(const af_cache_entry *entry, const af_cache_owner *owner, uint64_t key)
{
    return entry->owner == owner && entry->key == key &&
           (entry->is_loaded || entry->loading_process == getpid());
}

/* Holds the entry for that key. If there is none, `fresh` becomes it, unless that is NULL. */
static af_cache_entry *find_and_hold(const af_cache_owner *owner, uint64_t key,
                                     af_cache_entry *fresh)
{
    af_lock(stripe(owner, key));
    af_cache_entry *entry = *bucket(owner, key);
    while (entry && !is_match(entry, owner, key))
        entry = entry->next[BY_HASH];
    if (entry)
        entry->was_used = true;
    else if ((entry = fresh))
        link_first(entry, BY_HASH);
    if (entry)
        af_retain(&entry->references);
    af_unlock(stripe(owner, key));
    return entry;
}

/* An entry above the limit stays too, alone: its next reader usually follows at once. */
static void admit(af_cache_entry *entry)
{
    af_cache *cache = entry->cache;
    size_t kept_from = entry->owner->kept_from;
    af_lock(AF_LOCK_CACHE);
    entry->is_kept = kept_from && entry->contents.size >= kept_from && cache == &process_cache;
    link_first(entry, BY_OWNER);
    if (!entry->is_kept) {
        make_room(cache, footprint(entry), af_cache_room(cache));
        link_first(entry, BY_AGE);
        cache->size += footprint(entry);
    }
    entry->is_loaded = true;
    af_unlock(AF_LOCK_CACHE);
}

static bool wait_for_load(af_cache_entry *entry)
{
    if (!entry->is_loaded) {
        pthread_mutex_lock(&entry->loading);
        pthread_mutex_unlock(&entry->loading);
    }
    return entry->is_loaded;
}

annfeed_status af_cache_get_in(af_cache *cache, af_cache_owner *owner, uint64_t key,
                               af_cache_load *load, void *context, af_cache_entry **entry,
                               annfeed_error *error)
{
    af_cache_entry *found = *entry = find_and_hold(owner, key, NULL);
    if (found && wait_for_load(found))
        return ANNFEED_OK;
    bool has_failed = found != NULL;
    af_cache_release(found);
    *entry = NULL;

    af_cache_entry *fresh;
    AF_TRY(AF_NEW(fresh, 1, error));
    *fresh =
        (af_cache_entry){.cache = cache, .owner = owner, .key = key, .loading_process = getpid()};
    pthread_mutex_init(&fresh->loading, NULL);
    pthread_mutex_lock(&fresh->loading);
    found = has_failed ? NULL : find_and_hold(owner, key, fresh);
    if (found && found != fresh) {
        pthread_mutex_unlock(&fresh->loading);
        af_cache_release(fresh);
        af_cache_release(found);
        return af_cache_get_in(cache, owner, key, load, context, entry, error);
    }
    annfeed_status status = load(context, &fresh->contents, error);
    if (found && status == ANNFEED_OK) {
        admit(fresh);
    } else if (found) {
        hide(fresh);
        (void)af_release(&fresh->references);
    }
    pthread_mutex_unlock(&fresh->loading);
    if (status == ANNFEED_OK)
        *entry = fresh;
    else
        af_cache_release(fresh);
    return status;
}

annfeed_status af_cache_get(af_cache_owner *owner, uint64_t key, af_cache_load *load, void *context,
                            af_cache_entry **entry, annfeed_error *error)
{
    return af_cache_get_in(in_use, owner, key, load, context, entry, error);
}

af_cache_entry *af_cache_peek(const af_cache_owner *owner, uint64_t key)
{
    af_cache_entry *entry = find_and_hold(owner, key, NULL);
    if (entry && entry->is_loaded)
        return entry;
    af_cache_release(entry);
    return NULL;
}

af_bytes af_cache_contents(const af_cache_entry *entry)
{
    return af_buffer_bytes(&entry->contents);
}

void af_cache_release(af_cache_entry *entry)
{
    if (entry && af_release(&entry->references)) {
        pthread_mutex_destroy(&entry->loading);
        af_buffer_free(&entry->contents);
        free(entry);
    }
}

void af_cache_forget(af_cache_owner *owner)
{
    af_lock(AF_LOCK_CACHE);
    for (af_cache_entry *entry = owner->entries, *next; entry; entry = next) {
        next = entry->next[BY_OWNER];
        evict(entry);
    }
    af_unlock(AF_LOCK_CACHE);
}

void af_cache_widen(uint64_t memory)
{
    af_lock(AF_LOCK_CACHE);
    wideners++;
    wide_limit = af_cache_wide_limit(memory);
    af_unlock(AF_LOCK_CACHE);
}

void af_cache_narrow(void)
{
    af_lock(AF_LOCK_CACHE);
    if (--wideners == 0)
        wide_limit = 0;
    make_room(&process_cache, 0, af_cache_room(&process_cache));
    af_unlock(AF_LOCK_CACHE);
}

void af_cache_clear(af_cache *cache)
{
    af_lock(AF_LOCK_CACHE);
    make_room(cache, 0, 0);
    af_unlock(AF_LOCK_CACHE);
}
