/* Finds the pairs of items that are worth comparing, without looking at every pair. */
#ifndef AF_SHUFFLE_REPEATS_PAIRS_H
#define AF_SHUFFLE_REPEATS_PAIRS_H

#include "base/error.h"

#define AF_PAIR_KEYS 3

typedef struct {
    uint64_t keys[AF_PAIR_KEYS]; /* a pair shares one of them; 0 is none */
    bool pairs_with_all;
} af_pair_keys;

typedef af_pair_keys af_keys_of(void *context, size_t item);
typedef annfeed_status af_pair_visitor(void *context, size_t earlier, size_t later,
                                       annfeed_error *error);

/* Goes through the later items in order, and may show a pair once for each key. */
AF_MUST_USE annfeed_status af_visit_pairs(size_t count, af_keys_of *keys_of, af_pair_visitor *visit,
                                          void *context, annfeed_error *error);

#endif
