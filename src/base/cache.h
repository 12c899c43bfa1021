/* Bounded caches, for small things that are read again and again: row pointers, obs chunks, shard
 * indexes, B-tree nodes. Entries that have long been unused go first, but for those that their
 * owner keeps. Threads share the process's cache, unless they work for a caller with a budget. */
#ifndef AF_BASE_CACHE_H
#define AF_BASE_CACHE_H

#include "base/memory.h"

typedef struct af_cache_entry af_cache_entry;

/* A caller's own cache. Set `budget` or `keeps_all` alone; it must not move while it has
 * entries. */
typedef struct {
    size_t budget;  /* in bytes; annfeed_cache_limit holds too. SIZE_MAX for the process's cache */
    bool keeps_all; /* until it is cleared: its caller bounds what is put in */
    size_t size;
    af_cache_entry *newest;
    af_cache_entry *oldest;
} af_cache;

/* A key space. The zero value is ready; it must not move while it has entries. */
typedef struct {
    af_cache_entry *entries;
    /* Entries of at least this size stay until they are forgotten, and do not count towards the
     * limit, unless the cache has a budget. 0 for none. */
    size_t kept_from;
} af_cache_owner;

/* Fills `contents`, an empty buffer. Runs under none of lock.h's locks, and may use the cache
 * for other keys. Threads that want the same entry wait. If it fails, they all try at once for
 * themselves, so that a server's time-out is not waited for in turn. */
typedef annfeed_status af_cache_load(void *context, af_buffer *contents, annfeed_error *error);

/* The entry stays valid until it is released, even if it is evicted. */
AF_MUST_USE annfeed_status af_cache_get(af_cache_owner *owner, uint64_t key, af_cache_load *load,
                                        void *context, af_cache_entry **entry,
                                        annfeed_error *error);

/* The same, but a new entry goes to that cache. */
AF_MUST_USE annfeed_status af_cache_get_in(af_cache *cache, af_cache_owner *owner, uint64_t key,
                                           af_cache_load *load, void *context,
                                           af_cache_entry **entry, annfeed_error *error);

/* The entry if it is loaded, else NULL. Never waits for a load. */
af_cache_entry *af_cache_peek(const af_cache_owner *owner, uint64_t key);

/* Aligned for any type. */
af_bytes af_cache_contents(const af_cache_entry *entry);
void af_cache_release(af_cache_entry *entry); /* accepts NULL */

/* Drops all the owner's entries; call it before the owner goes away. */
void af_cache_forget(af_cache_owner *owner);

/* The cache that takes what this thread loads. af_cache_use changes it, and returns the last. */
af_cache *af_cache_in_use(void);
af_cache *af_cache_use(af_cache *cache);

/* How much that cache may hold now. */
size_t af_cache_room(const af_cache *cache);

/* What is kept, at most, where keeping much pays. `memory` is what the process may use. A limit
 * that the user has set holds for this too. */
size_t af_cache_wide_limit(uint64_t memory);

/* The process's cache has that limit until each call of the first is matched by one of the second.
 */
void af_cache_widen(uint64_t memory);
void af_cache_narrow(void);

/* Drops all its entries; call it before the cache goes away. */
void af_cache_clear(af_cache *cache);

#endif
