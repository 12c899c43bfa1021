#include "base/cache.h"

#include "base/arithmetic.h"
#include "base/lock.h"
#include "base/random.h"
#include "base/system.h"

enum {
    BUCKET_COUNT = 1 << 14,
    DEFAULT_LIMIT_MIB = 48
};

/* An entry is on three lists at once, or on the first two if it is kept. */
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
    af_buffer contents;
    af_cache_entry *next[LIST_COUNT];
    af_cache_entry *previous[LIST_COUNT];
};

static af_cache_entry *buckets[BUCKET_COUNT]; /* of all caches */
static af_cache process_cache = {.budget = SIZE_MAX};
static _Thread_local af_cache *in_use = &process_cache;
static size_t limit_bytes;

/* Read at load time: getenv on a thread would race with the host program's setenv. */
__attribute__((constructor)) static void read_limit(void)
{
    limit_bytes = (size_t)af_environment_count("ANNFEED_CACHE_MB", DEFAULT_LIMIT_MIB) * AF_MIB;
}

uint64_t annfeed_cache_limit(void)
{
    return limit_bytes;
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

static void evict(af_cache_entry *entry)
{
    unlink_from(entry, BY_HASH);
    unlink_from(entry, BY_OWNER);
    if (!entry->is_kept) {
        unlink_from(entry, BY_AGE);
        entry->cache->size -= footprint(entry);
    }
    af_cache_release(entry);
}

static void make_room(af_cache *cache, size_t needed, size_t limit)
{
    af_cache_entry *entry = cache->oldest;
    while (entry && cache->size + needed > limit) {
        af_cache_entry *newer = entry->previous[BY_AGE];
        evict(entry);
        entry = newer;
    }
}

static af_cache_entry *find_and_hold(const af_cache_owner *owner, uint64_t key)
{
    af_cache_entry *entry = *bucket(owner, key);
    while (entry && (entry->owner != owner || entry->key != key))
        entry = entry->next[BY_HASH];
    if (entry && !entry->is_kept) {
        unlink_from(entry, BY_AGE);
        link_first(entry, BY_AGE);
    }
    if (entry)
        af_retain(&entry->references);
    return entry;
}

/* An entry above the limit stays too, alone: its next reader usually follows at once. */
static void insert_and_hold(af_cache_entry *entry)
{
    af_cache *cache = entry->cache;
    size_t kept_from = entry->owner->kept_from;
    entry->is_kept = kept_from && entry->contents.size >= kept_from && cache == &process_cache;
    link_first(entry, BY_HASH);
    link_first(entry, BY_OWNER);
    af_retain(&entry->references);
    if (entry->is_kept)
        return;
    make_room(cache, footprint(entry), af_min_size(limit_bytes, cache->budget));
    link_first(entry, BY_AGE);
    cache->size += footprint(entry);
}

annfeed_status af_cache_get(af_cache_owner *owner, uint64_t key, af_cache_load *load, void *context,
                            af_cache_entry **entry, annfeed_error *error)
{
    af_lock(AF_LOCK_CACHE);
    *entry = find_and_hold(owner, key);
    af_unlock(AF_LOCK_CACHE);
    if (*entry)
        return ANNFEED_OK;

    af_cache_entry *loaded;
    AF_TRY(AF_NEW(loaded, 1, error));
    loaded->cache = in_use;
    loaded->owner = owner;
    loaded->key = key;
    annfeed_status status = load(context, &loaded->contents, error);
    if (status == ANNFEED_OK) {
        af_lock(AF_LOCK_CACHE);
        *entry = find_and_hold(owner, key);
        if (!*entry) {
            insert_and_hold(loaded);
            *entry = loaded;
            loaded = NULL;
        }
        af_unlock(AF_LOCK_CACHE);
    }
    af_cache_release(loaded);
    return status;
}

af_bytes af_cache_contents(const af_cache_entry *entry)
{
    return af_buffer_bytes(&entry->contents);
}

void af_cache_release(af_cache_entry *entry)
{
    if (entry && af_release(&entry->references)) {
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

void af_cache_clear(af_cache *cache)
{
    af_lock(AF_LOCK_CACHE);
    make_room(cache, 0, 0);
    af_unlock(AF_LOCK_CACHE);
}
