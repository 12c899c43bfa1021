/* The rule for values. Rows are compared on the genes that both origins measured. One repeats the
 * other if the two are the same throughout, or if it lies within it or overlaps it by more than
 * chance explains. The chance is the share of the outer one's rows that are equal among themselves.
 */
#ifndef AF_SHUFFLE_REPEATS_CONTAINMENT_H
#define AF_SHUFFLE_REPEATS_CONTAINMENT_H

#include "shuffle/inputs/joined.h"
#include "shuffle/repeats/origins.h"

typedef struct {
    int32_t inner;
    int32_t outer;
} af_origin_pair;

/* The values of a rich row, and those that it takes in all to show that rows are copies. */
enum {
    AF_RICH_VALUES = 16
};

typedef struct {
    bool is_within;
    int64_t overlap;   /* the shared rows if they are a real part, though not all; else 0 */
    bool is_estimate;  /* that number is from a sample */
    bool has_namesake; /* a telling row is in both under one name */
} af_comparison;

/* Reads all the rows of both. It finds nothing while one of them awaits being transposed. */
AF_MUST_USE annfeed_status af_compare_origins(const af_origins *origins, const af_joined *join,
                                              af_origin_pair pair, af_comparison *result,
                                              annfeed_error *error);

/* Whether so many of the smaller origin's `rich` rows are more than twins and chance explain. */
static inline bool af_is_real_part(double shared, double rich, double chance)
{
    return shared >= 10 && shared >= rich / 20 + 4 * chance * rich;
}

/* A row that an origin has more often than it had files is a commonplace one. */
static inline bool af_is_telling(const af_origin *outer, int64_t matches)
{
    return matches <= af_max(outer->files, 1);
}

#endif
