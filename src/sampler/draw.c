/* Draws from a population. */
#include "base/arithmetic.h"
#include "base/random.h"
#include "base/sort.h"
#include "sampler/population.h"

/* The item that owns a point, which is never one without weight. */
static int64_t owner(const af_scale *scale, int64_t point)
{
    return af_find_interval(scale->starts, scale->count, point);
}

void af_take_members(const annfeed_population *population, int64_t first, int64_t count,
                     int64_t *rows)
{
    int64_t total = population->mask.count;
    for (int64_t length; count > 0; count -= length, rows += length, first += length) {
        length = af_min(count, total - first % total);
        af_mask_select(&population->mask, first % total, length, rows);
    }
}

int32_t af_draw_class(const annfeed_population *population, uint64_t key)
{
    const af_scale *scale = &population->class_weights;
    return scale->starts
               ? (int32_t)owner(scale, af_random_below(key, 0, scale->starts[scale->count]))
               : 0;
}

static void draw_from_class(const annfeed_population *population, uint64_t key, int32_t number,
                            int64_t offset, int64_t count, int64_t *rows)
{
    const af_scale *runs = &population->runs;
    int64_t start = population->class_starts[number];
    int64_t size = population->class_starts[number + 1] - start;
    int64_t next = af_random_below(key, 0, size) + offset;
    for (int64_t length; count > 0; count -= length, rows += length, next += length) {
        int64_t point = start + next % size;
        int64_t run = owner(runs, point);
        length = af_min(count, runs->starts[run + 1] - point);
        af_mask_select(&population->mask, population->run_members[run] + point - runs->starts[run],
                       length, rows);
    }
}

/* Systematic sampling: each point is uniform on the scale, so each row is drawn exactly in
 * proportion to its weight, and yet the points fall on neighbours. */
static void draw_by_weight(const annfeed_population *population, uint64_t key, int64_t offset,
                           int64_t count, int64_t *rows)
{
    enum {
        LOOK_AHEAD = 64
    };
    __extension__ typedef __int128 wide;
    const af_scale *scale = &population->weights;
    int64_t length = scale->starts[scale->count];
    int64_t point =
        (int64_t)((af_random_below(key, 0, length) + (wide)offset * population->stride) % length);
    for (int64_t i = 0, member = 0; i < count; i++, point = (point + population->stride) % length) {
        int64_t reach = af_min(LOOK_AHEAD, scale->count - member);
        bool is_near = point >= scale->starts[member] && point < scale->starts[member + reach];
        member = is_near ? member + af_find_interval(scale->starts + member, reach, point)
                         : owner(scale, point);
        af_mask_select(&population->mask, member, 1, rows + i);
    }
}

void af_draw_chunk(const annfeed_population *population, uint64_t key, int32_t class_number,
                   int64_t offset, int64_t count, int64_t *rows)
{
    if (population->class_weights.starts)
        draw_from_class(population, key, class_number, offset, count, rows);
    else if (population->weights.starts)
        draw_by_weight(population, key, offset, count, rows);
    else
        af_take_members(population, af_random_below(key, 0, population->mask.count) + offset, count,
                        rows);
}
