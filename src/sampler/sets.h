/* The groups that sets are cut from, and the pools that their controls are drawn from. */
#ifndef AF_SAMPLER_SETS_H
#define AF_SAMPLER_SETS_H

#include "annfeed/plan.h"
#include "base/error.h"

/* Each group and each pool is a list of rows in stored order. The zero value can be freed. */
typedef struct {
    int64_t set_size; /* 0 if there are no sets */
    bool has_controls;
    int64_t group_count;  /* they are the first lists; some may be empty */
    int64_t *list_starts; /* in `rows` */
    uint32_t *rows;
    int64_t *set_starts;  /* the number of each group's first set, then the count of all */
    int32_t *group_pools; /* the list of each group's controls, or AF_MIXED_POOLS */
    int32_t *row_pools;   /* for the groups' entries in `rows`, if any group has mixed pools */
} af_sets;

enum {
    AF_MIXED_POOLS = -1
};

AF_MUST_USE annfeed_status af_sets_create(const annfeed_population_options *options, af_sets *sets,
                                          annfeed_error *error);
void af_sets_free(af_sets *sets);

static inline int64_t af_set_count(const af_sets *sets)
{
    return sets->set_starts[sets->group_count];
}

/* What an epoch's sets depend on. */
typedef struct {
    uint64_t group_key;
    uint64_t set_key;
    int64_t chunk_size;
} af_set_draws;

/* Writes the rows of the set with that number and, if there are any, their controls. */
void af_draw_set(const af_sets *sets, const af_set_draws *draws, int64_t number, int64_t *rows,
                 int64_t *controls);

#endif
