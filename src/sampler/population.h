/* The rows that take part in an epoch, and how a chunk of them is drawn. Every kind of draw takes
 * neighbours and wraps round at the end, so that rows at the ends are as likely as any. */
#ifndef AF_SAMPLER_POPULATION_H
#define AF_SAMPLER_POPULATION_H

#include "annfeed/plan.h"
#include "base/memory.h"
#include "sampler/mask.h"
#include "sampler/sets.h"

/* Weights as whole numbers, laid end to end: item i owns [starts[i], starts[i + 1]). */
typedef struct {
    int64_t *starts;
    int64_t count;
} af_scale;

struct annfeed_population {
    af_references references;
    int64_t end_row;
    af_mask mask; /* its members are numbered from 0, and all below goes by those numbers */

    af_scale weights; /* of the members; no starts if they are alike */
    int64_t stride;   /* between the draws of a chunk, on that scale */

    af_scale class_weights; /* no starts if there are no classes */
    int64_t *class_starts;  /* of each class, in the line of all runs sorted by class */
    af_scale runs;          /* that line */
    int64_t *run_members;   /* each run's first member */

    af_sets sets;
};

static inline bool af_takes_part(const annfeed_population_options *options, int64_t row)
{
    return row >= options->first_row && (!options->mask || options->mask[row]);
}

AF_MUST_USE annfeed_status af_check_population_range(const annfeed_population_options *options,
                                                     annfeed_error *error);
AF_MUST_USE annfeed_status af_check_class(const annfeed_population_options *options, int64_t row,
                                          annfeed_error *error);

static inline bool af_population_is_uniform(const annfeed_population *population)
{
    return !population->weights.starts && !population->class_weights.starts;
}

/* Members first, first + 1, ..., wrapping round. */
void af_take_members(const annfeed_population *population, int64_t first, int64_t count,
                     int64_t *rows);

int32_t af_draw_class(const annfeed_population *population, uint64_t key);

/* Writes rows offset .. offset + count - 1 of the chunk that `key` draws; from that class, if the
 * population has classes. */
void af_draw_chunk(const annfeed_population *population, uint64_t key, int32_t class_number,
                   int64_t offset, int64_t count, int64_t *rows);

#endif
