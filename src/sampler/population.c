#include "sampler/population.h"

#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "base/sort.h"

#define MAX_ROWS ((int64_t)1 << 60)
#define SCALE_LENGTH 0x1p61

/* A weighted chunk steps along the rows by the largest weight, so that none is drawn twice, but by
 * no more than this many mean weights: that is also how many rows it reads for each it draws. */
enum {
    MAX_STRIDE_IN_MEANS = 8
};

annfeed_status af_check_population_range(const annfeed_population_options *options,
                                         annfeed_error *error)
{
    if (options->first_row < 0 || options->end_row < options->first_row ||
        options->end_row > MAX_ROWS)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "rows %" PRId64 " to %" PRId64 " are not a range", options->first_row,
                       options->end_row);
    if (options->weights && options->classes)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "give weights or classes, not both");
    return ANNFEED_OK;
}

annfeed_status af_check_class(const annfeed_population_options *options, int64_t row,
                              annfeed_error *error)
{
    if (options->classes[row] >= 0 && options->classes[row] < options->class_count)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "row %" PRId64 " has no class; give it one, or mask it out", row);
}

/* Takes the weights where `chosen` is NULL or non-zero. */
static annfeed_status make_scale(const double *weights, const uint8_t *chosen, int64_t count,
                                 int64_t chosen_count, af_scale *scale, annfeed_error *error)
{
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
        if (chosen && !chosen[i])
            continue;
        if (!isfinite(weights[i]) || weights[i] < 0)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "weights must be finite and not negative, but one is %g", weights[i]);
        total += weights[i];
    }
    if (total == 0 || !isfinite(total))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "the weights of what takes part add up to %g; give some a positive weight",
                       total);
    AF_TRY(AF_NEW(scale->starts, chosen_count + 1, error));
    for (int64_t i = 0; i < count; i++) {
        if (chosen && !chosen[i])
            continue;
        scale->starts[scale->count + 1] =
            scale->starts[scale->count] + (int64_t)(weights[i] / total * SCALE_LENGTH);
        scale->count++;
    }
    return ANNFEED_OK;
}

static annfeed_status weigh_rows(const annfeed_population_options *options,
                                 annfeed_population *population, annfeed_error *error)
{
    int64_t first = options->first_row;
    af_scale *scale = &population->weights;
    AF_TRY(make_scale(options->weights + first, options->mask ? options->mask + first : NULL,
                      options->end_row - first, population->mask.count, scale, error));
    int64_t weighted = 0;
    for (int64_t i = 0; i < scale->count; i++) {
        weighted += scale->starts[i + 1] > scale->starts[i];
        population->stride = af_max(population->stride, scale->starts[i + 1] - scale->starts[i]);
    }
    int64_t mean = scale->starts[scale->count] / af_max(weighted, 1);
    if (population->stride / MAX_STRIDE_IN_MEANS > mean)
        population->stride = mean * MAX_STRIDE_IN_MEANS;
    return ANNFEED_OK;
}

/* A stored run of one class, and its members. */
typedef struct {
    int32_t class_number;
    int64_t end_row;
    int64_t length;
    int64_t first_member;
    int64_t members;
} run;

/* Moves on to the next run that has members and a positive weight; its length is 0 at the end. */
static annfeed_status next_run(const annfeed_population_options *options, run *at,
                               annfeed_error *error)
{
    for (;;) {
        *at = (run){.end_row = at->end_row, .first_member = at->first_member + at->members};
        if (at->end_row == options->end_row)
            return ANNFEED_OK;
        int32_t number = at->class_number = options->classes[at->end_row];
        for (; at->end_row < options->end_row && options->classes[at->end_row] == number;
             at->length++)
            at->members += af_takes_part(options, at->end_row++);
        if (at->members > 0)
            AF_TRY(af_check_class(options, at->end_row - at->length, error));
        if (at->members > 0 && (!options->class_weights || options->class_weights[number] > 0))
            return ANNFEED_OK;
    }
}

annfeed_status annfeed_find_shortest_runs(const annfeed_population_options *options,
                                          int64_t *shortest, annfeed_error *error)
{
    AF_TRY(af_check_population_range(options, error));
    if (!options->classes || options->class_count < 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "there are no classes");
    memset(shortest, 0, (size_t)options->class_count * sizeof *shortest);
    for (run at = {0};;) {
        AF_TRY(next_run(options, &at, error));
        if (at.length == 0)
            return ANNFEED_OK;
        int64_t *known = &shortest[at.class_number];
        *known = *known ? af_min(*known, at.length) : at.length;
    }
}

static annfeed_status line_up_runs(const run *runs, int64_t count, annfeed_population *population,
                                   annfeed_error *error)
{
    int64_t *classes;
    AF_TRY(AF_NEW(population->runs.starts, count + 1, error));
    AF_TRY(AF_NEW(population->run_members, count, error));
    AF_TRY(AF_NEW(classes, 2 * count, error));
    int64_t *origins = classes + count;
    for (int64_t i = 0; i < count; i++)
        classes[i] = runs[i].class_number;
    annfeed_status status = af_sort_keys(classes, origins, count, error);
    population->runs.count = count;
    for (int64_t i = 0; i < count && status == ANNFEED_OK; i++) {
        population->run_members[i] = runs[origins[i]].first_member;
        population->runs.starts[i + 1] = population->runs.starts[i] + runs[origins[i]].members;
        population->class_starts[classes[i] + 1] += runs[origins[i]].members;
    }
    free(classes);
    return status;
}

static annfeed_status sort_classes(const annfeed_population_options *options,
                                   annfeed_population *population, annfeed_error *error)
{
    af_buffer runs = {0};
    double *weights = NULL;
    int64_t count = af_max(options->class_count, 0);
    annfeed_status status;
    AF_CHECK(AF_NEW(population->class_starts, count + 1, error));
    AF_CHECK(AF_NEW(weights, count, error));
    for (run at = {0};;) {
        AF_CHECK(next_run(options, &at, error));
        if (at.length == 0)
            break;
        AF_CHECK(af_buffer_append(&runs, &at, sizeof at, error));
        weights[at.class_number] =
            options->class_weights ? options->class_weights[at.class_number] : 1;
    }
    AF_CHECK(make_scale(weights, NULL, count, count, &population->class_weights, error));
    AF_CHECK(line_up_runs((const run *)runs.data, (int64_t)(runs.size / sizeof(run)), population,
                          error));
    for (int64_t i = 0; i < count; i++)
        population->class_starts[i + 1] += population->class_starts[i];
done:
    free(weights);
    af_buffer_free(&runs);
    return status;
}

annfeed_status annfeed_population_create(const annfeed_population_options *options,
                                         annfeed_population **population, annfeed_error *error)
{
    static const annfeed_population_options defaults;
    options = options ? options : &defaults;
    *population = NULL;
    AF_TRY(af_check_population_range(options, error));
    AF_TRY(AF_NEW(*population, 1, error));
    (*population)->end_row = options->end_row;
    annfeed_status status = af_mask_create(options->mask, options->first_row, options->end_row,
                                           &(*population)->mask, error);
    if (status == ANNFEED_OK && options->weights)
        status = weigh_rows(options, *population, error);
    if (status == ANNFEED_OK && options->set_classes)
        status = af_sets_create(options, &(*population)->sets, error);
    else if (status == ANNFEED_OK && options->classes)
        status = sort_classes(options, *population, error);
    if (status != ANNFEED_OK) {
        annfeed_population_free(*population);
        *population = NULL;
    }
    return status;
}

void annfeed_population_free(annfeed_population *population)
{
    if (!population || !af_release(&population->references))
        return;
    af_mask_free(&population->mask);
    free(population->weights.starts);
    free(population->class_weights.starts);
    free(population->class_starts);
    free(population->runs.starts);
    free(population->run_members);
    af_sets_free(&population->sets);
    free(population);
}
