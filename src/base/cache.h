/* The process's one bounded cache, for small things that are read again and again: row pointers,
 * obs chunks, shard indexes, B-tree nodes. The least recently used entries go first, but for those
 * that their owner keeps. */
#ifndef AF_BASE_CACHE_H
#define AF_BASE_CACHE_H

#include "base/memory.h"

typedef struct af_cache_entry af_cache_entry;

/* A key space. The zero value is ready; it must not move while it has entries. */
typedef struct {
    af_cache_entry *entries;
    /* Entries of at least this size stay until they are forgotten, and do not count towards the
     * limit, unless the cache is restricted. 0 for none. */
    size_t kept_from;
} af_cache_owner;

/* Fills `contents`, an empty buffer. Runs under no lock, and may use the cache itself. Two threads
 * that miss at once both load; nobody waits, so fork() can field nobody. */
typedef annfeed_status af_cache_load(void *context, af_buffer *contents, annfeed_error *error);

/* The entry stays valid until it is released, even if it is evicted. */
AF_MUST_USE annfeed_status af_cache_get(af_cache_owner *owner, uint64_t key, af_cache_load *load,
                                        void *context, af_cache_entry **entry,
                                        annfeed_error *error);

/* Aligned for any type. */
af_bytes af_cache_contents(const af_cache_entry *entry);
void af_cache_release(af_cache_entry *entry); /* accepts NULL */

/* Drops all the owner's entries; call it before the owner goes away. */
void af_cache_forget(af_cache_owner *owner);

/* In bytes: 48 MiB, or ANNFEED_CACHE_MB from the environment. */
size_t af_cache_limit(void);

/* Holds the cache below that for the sake of a caller with a budget; SIZE_MAX ends that. */
void af_cache_restrict(size_t bytes);
size_t af_cache_restriction(void);

#endif
