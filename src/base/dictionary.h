/* A set of strings or numbers that numbers its keys in the order they were added. */
#ifndef AF_BASE_DICTIONARY_H
#define AF_BASE_DICTIONARY_H

#include "base/values.h"

/* The zero value with keys.dtype set is an empty dictionary. */
typedef struct {
    af_values keys;
    int32_t *slots; /* a key's number + 1, or 0 */
    size_t slot_count;
} af_dictionary;

/* The key's number, or -1. */
int32_t af_dictionary_find(const af_dictionary *dictionary, af_bytes key);

/* Adds the key unless it is there. `number` may be NULL. */
AF_MUST_USE annfeed_status af_dictionary_add(af_dictionary *dictionary, af_bytes key,
                                             int32_t *number, annfeed_error *error);
AF_MUST_USE annfeed_status af_dictionary_add_all(af_dictionary *dictionary,
                                                 const annfeed_values *keys, annfeed_error *error);

/* Renumbers the keys in ascending order; complex numbers get some fixed one. `groups` is NULL, or
 * has a number for each key by which they are sorted first. */
AF_MUST_USE annfeed_status af_dictionary_sort_in_groups(af_dictionary *dictionary,
                                                        const int64_t *groups,
                                                        annfeed_error *error);

AF_MUST_USE static inline annfeed_status af_dictionary_sort(af_dictionary *dictionary,
                                                            annfeed_error *error)
{
    return af_dictionary_sort_in_groups(dictionary, NULL, error);
}

void af_dictionary_free(af_dictionary *dictionary);

#endif
