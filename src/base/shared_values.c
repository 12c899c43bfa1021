#include "base/shared_values.h"

#include "base/lock.h"
#include "base/random.h"

struct af_shared_values {
    af_values values;
    uint64_t hash;
    size_t holders;
    af_shared_values *next;
};

static af_shared_values *buckets[4096];

static bool are_equal(const af_shared_values *a, const af_shared_values *b)
{
    return a->hash == b->hash && a->values.dtype == b->values.dtype &&
           a->values.length == b->values.length &&
           (a->values.length == 0 || (!af_compare_bytes(af_buffer_bytes(&a->values.data),
                                                        af_buffer_bytes(&b->values.data)) &&
                                      !af_compare_bytes(af_buffer_bytes(&a->values.offsets),
                                                        af_buffer_bytes(&b->values.offsets))));
}

/* The link to an equal list, or the empty one where it belongs. */
static af_shared_values **find(const af_shared_values *list)
{
    af_shared_values **link = &buckets[list->hash % AF_COUNT(buckets)];
    while (*link && *link != list && !are_equal(*link, list))
        link = &(*link)->next;
    return link;
}

annfeed_status af_values_share(af_values *values, af_shared_values **shared, annfeed_error *error)
{
    af_shared_values *fresh;
    AF_TRY(AF_NEW(fresh, 1, error));
    annfeed_values view = af_values_view(values);
    *fresh = (af_shared_values){*values, .hash = af_hash(0, af_all_bytes(&view))};
    af_lock(AF_LOCK_LISTS);
    af_shared_values **link = find(fresh);
    *shared = *link = *link ? *link : fresh;
    (*shared)->holders++;
    af_unlock(AF_LOCK_LISTS);
    if (*shared != fresh) {
        af_values_free(values);
        *values = (*shared)->values;
        free(fresh);
    }
    return ANNFEED_OK;
}

void af_shared_values_release(af_shared_values *shared)
{
    if (!shared)
        return;
    af_lock(AF_LOCK_LISTS);
    bool is_last = --shared->holders == 0;
    if (is_last)
        *find(shared) = shared->next;
    af_unlock(AF_LOCK_LISTS);
    if (is_last) {
        af_values_free(&shared->values);
        free(shared);
    }
}
