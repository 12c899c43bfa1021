#include "base/dictionary.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/random.h"

/* The slot that holds the key, or the empty one where it belongs. */
static int32_t *probe(const af_dictionary *dictionary, af_bytes key)
{
    annfeed_values keys = af_values_view(&dictionary->keys);
    size_t mask = dictionary->slot_count - 1;
    for (size_t at = af_hash(0, key) & mask;; at = (at + 1) & mask) {
        int32_t *slot = &dictionary->slots[at];
        if (*slot == 0 || af_compare_bytes(af_item(&keys, *slot - 1), key) == 0)
            return slot;
    }
}

static annfeed_status grow(af_dictionary *dictionary, annfeed_error *error)
{
    if (dictionary->keys.length > INT32_MAX / 2)
        return af_fail(error, ANNFEED_ERROR_MEMORY, "too many distinct values");
    size_t slot_count = af_max_size(2 * dictionary->slot_count, 16);
    int32_t *slots;
    AF_TRY(AF_NEW(slots, slot_count, error));
    free(dictionary->slots);
    dictionary->slots = slots;
    dictionary->slot_count = slot_count;
    annfeed_values keys = af_values_view(&dictionary->keys);
    for (int32_t i = 0; i < keys.length; i++)
        *probe(dictionary, af_item(&keys, i)) = i + 1;
    return ANNFEED_OK;
}

int32_t af_dictionary_find(const af_dictionary *dictionary, af_bytes key)
{
    return dictionary->slots ? *probe(dictionary, key) - 1 : -1;
}

annfeed_status af_dictionary_add(af_dictionary *dictionary, af_bytes key, int32_t *number,
                                 annfeed_error *error)
{
    if (2 * (size_t)dictionary->keys.length >= dictionary->slot_count)
        AF_TRY(grow(dictionary, error));
    int32_t *slot = probe(dictionary, key);
    if (*slot == 0) {
        AF_TRY(af_values_append(&dictionary->keys, key, error));
        *slot = (int32_t)dictionary->keys.length;
    }
    if (number)
        *number = *slot - 1;
    return ANNFEED_OK;
}

annfeed_status af_dictionary_add_all(af_dictionary *dictionary, const annfeed_values *keys,
                                     annfeed_error *error)
{
    for (int64_t i = 0; i < keys->length; i++)
        AF_TRY(af_dictionary_add(dictionary, af_item(keys, i), NULL, error));
    return ANNFEED_OK;
}

typedef struct {
    int64_t group;
    uint64_t rank; /* of a number */
    af_bytes bytes;
} sort_key;

/* The bits of a number, changed so that they ascend as it does. */
static uint64_t rank_of(af_bytes number, char kind)
{
    uint64_t bits = 0;
    size_t size = af_min_size(number.size, sizeof bits);
    memcpy((uint8_t *)&bits + sizeof bits - size, number.data, size);
    uint64_t sign = (uint64_t)1 << 63;
    if (kind == 'f' && bits & sign)
        return ~bits;
    return strchr("fiMm", kind) ? bits ^ sign : bits;
}

static int compare_keys(const void *first, const void *second)
{
    const sort_key *a = first;
    const sort_key *b = second;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return a->rank == b->rank ? af_compare_bytes(a->bytes, b->bytes) : a->rank < b->rank ? -1 : 1;
}

annfeed_status af_dictionary_sort_in_groups(af_dictionary *dictionary, const int64_t *groups,
                                            annfeed_error *error)
{
    annfeed_values keys = af_values_view(&dictionary->keys);
    char kind = af_dtype_kind(keys.dtype);
    sort_key *order;
    AF_TRY(AF_NEW(order, keys.length, error));
    for (int64_t i = 0; i < keys.length; i++) {
        af_bytes bytes = af_item(&keys, i);
        order[i] =
            (sort_key){groups ? groups[i] : 0, kind == 'S' ? 0 : rank_of(bytes, kind), bytes};
    }
    qsort(order, (size_t)keys.length, sizeof *order, compare_keys);
    af_dictionary sorted = {.keys.dtype = keys.dtype};
    annfeed_status status = ANNFEED_OK;
    for (int64_t i = 0; i < keys.length && status == ANNFEED_OK; i++)
        status = af_dictionary_add(&sorted, order[i].bytes, NULL, error);
    free(order);
    af_dictionary_free(status == ANNFEED_OK ? dictionary : &sorted);
    if (status == ANNFEED_OK)
        *dictionary = sorted;
    return status;
}

void af_dictionary_free(af_dictionary *dictionary)
{
    af_values_free(&dictionary->keys);
    free(dictionary->slots);
    dictionary->slots = NULL;
    dictionary->slot_count = 0;
}
