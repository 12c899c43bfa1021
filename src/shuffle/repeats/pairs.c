#include "shuffle/repeats/pairs.h"

#include "base/dictionary.h"

typedef struct {
    af_pair_visitor *visit;
    void *context;
    af_dictionary keys;
    af_buffer *holders; /* for each key, the items so far that have it */
    af_buffer paired_with_all;
} pairing;

static annfeed_status visit_each(const pairing *work, const af_buffer *earlier, size_t later,
                                 annfeed_error *error)
{
    for (size_t i = 0; i < earlier->size / sizeof later; i++)
        AF_TRY(work->visit(work->context, ((const size_t *)earlier->data)[i], later, error));
    return ANNFEED_OK;
}

static annfeed_status add_item(pairing *work, size_t item, af_pair_keys own, annfeed_error *error)
{
    if (own.pairs_with_all) {
        for (size_t earlier = 0; earlier < item; earlier++)
            AF_TRY(work->visit(work->context, earlier, item, error));
        return af_buffer_append(&work->paired_with_all, &item, sizeof item, error);
    }
    for (uint64_t kind = 0; kind < AF_PAIR_KEYS; kind++) {
        const uint64_t key[] = {kind, own.keys[kind]};
        int32_t number;
        if (own.keys[kind] == 0)
            continue;
        AF_TRY(af_dictionary_add(&work->keys, (af_bytes){(const uint8_t *)key, sizeof key}, &number,
                                 error));
        AF_TRY(visit_each(work, &work->holders[number], item, error));
        AF_TRY(af_buffer_append(&work->holders[number], &item, sizeof item, error));
    }
    return visit_each(work, &work->paired_with_all, item, error);
}

annfeed_status af_visit_pairs(size_t count, af_keys_of *keys_of, af_pair_visitor *visit,
                              void *context, annfeed_error *error)
{
    pairing work = {visit, context, .keys.keys = AF_STRINGS};
    AF_TRY(AF_NEW(work.holders, count * AF_PAIR_KEYS, error));
    annfeed_status status = ANNFEED_OK;
    for (size_t item = 0; item < count && status == ANNFEED_OK; item++)
        status = add_item(&work, item, keys_of(context, item), error);
    for (size_t i = 0; i < count * AF_PAIR_KEYS; i++)
        af_buffer_free(&work.holders[i]);
    free(work.holders);
    af_buffer_free(&work.paired_with_all);
    af_dictionary_free(&work.keys);
    return status;
}
