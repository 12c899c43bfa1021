/* The rule for values: one origin lies within another if that has each of its rows, on the genes
 * that both measured. Either the two are then the same throughout, or the rows must be too rich
 * and too varied to agree by chance. */
#ifndef AF_SHUFFLE_REPEATS_CONTAINMENT_H
#define AF_SHUFFLE_REPEATS_CONTAINMENT_H

#include "shuffle/inputs/joined.h"
#include "shuffle/repeats/origins.h"

typedef struct {
    int32_t inner;
    int32_t outer;
} af_origin_pair;

/* Reads all the rows of both. It finds nothing while one of them awaits being transposed. */
AF_MUST_USE annfeed_status af_lies_within(const af_origins *origins, const af_joined *join,
                                          af_origin_pair pair, bool *within, annfeed_error *error);

/* A row that an origin has more often than it had files is a commonplace one. */
static inline bool af_is_telling(const af_origin *outer, int64_t matches)
{
    return matches <= af_max(outer->files, 1);
}

#endif
