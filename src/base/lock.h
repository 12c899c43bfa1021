/* The locks on state that outlives an epoch. They are process-wide and held across fork(), so a
 * child never inherits one that is locked. Take them only in the order listed. */
#ifndef AF_BASE_LOCK_H
#define AF_BASE_LOCK_H

enum {
    AF_CACHE_STRIPES = 16
};

typedef enum {
    AF_LOCK_HDF5,
    AF_LOCK_CACHE,
    AF_LOCK_CACHE_STRIPE, /* the first of them */
    AF_LOCK_FILES = AF_LOCK_CACHE_STRIPE + AF_CACHE_STRIPES,
    AF_LOCK_SLABS,
    AF_LOCK_LISTS,
    AF_LOCK_COUNT,
} af_lock_id;

void af_lock(af_lock_id lock);
void af_unlock(af_lock_id lock);

#endif
