#include "sampler/sets.h"

#include "base/arithmetic.h"
#include "sampler/population.h"

/* A number names a list of each kind, so there are as many of each as there are classes. */
enum {
    GROUP_LISTS,
    MATCH_LISTS,
    FALLBACK_LISTS,
    LIST_KINDS
};

enum {
    NO_LIST = -1,
    LISTS_OF_A_CLASS = 2, /* a control is in the pools of its match and of its fallback */
};

typedef struct {
    const annfeed_population_options *options;
    int64_t *class_sizes; /* the rows that take part */
    int64_t *list_sizes;
    bool has_controls;
} census;

static int32_t list_number(const annfeed_population_options *options, int kind, int32_t number)
{
    return number < 0 ? NO_LIST : kind * options->class_count + number;
}

static int32_t list_of(const annfeed_population_options *options, int32_t class_number, int which)
{
    const annfeed_set_class *about = &options->set_classes[class_number];
    if (about->group >= 0)
        return which == 0 ? list_number(options, GROUP_LISTS, about->group) : NO_LIST;
    return which == 0 ? list_number(options, MATCH_LISTS, about->match)
                      : list_number(options, FALLBACK_LISTS, about->fallback);
}

/* The list from which a class draws its controls; NO_LIST if that would be empty. */
static int32_t pool_of(const census *counted, int32_t class_number)
{
    const annfeed_set_class *about = &counted->options->set_classes[class_number];
    int32_t pool = list_number(counted->options, MATCH_LISTS, about->match);
    if (counted->list_sizes[pool] == 0)
        pool = list_number(counted->options, FALLBACK_LISTS, about->fallback);
    return pool != NO_LIST && counted->list_sizes[pool] > 0 ? pool : NO_LIST;
}

static bool needs_controls(const census *counted, int32_t class_number)
{
    return counted->has_controls && counted->class_sizes[class_number] > 0 &&
           counted->options->set_classes[class_number].group >= 0;
}

static annfeed_status check_options(const annfeed_population_options *options, annfeed_error *error)
{
    if (!options->set_classes || !options->classes || options->class_weights ||
        options->class_count < 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "sets need classes and set_classes, and take no weights");
    if (options->set_size < 1 || options->set_size > INT32_MAX)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "set_size must be between 1 and %d",
                       INT32_MAX);
    if (options->end_row > INT32_MAX || options->class_count > INT32_MAX / LIST_KINDS)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "sets can be made of at most %d rows in %d classes", INT32_MAX,
                       INT32_MAX / LIST_KINDS);
    for (int32_t i = 0, count = options->class_count; i < count; i++) {
        const annfeed_set_class *about = &options->set_classes[i];
        if (about->group >= count || about->match < 0 || about->match >= count ||
            about->fallback >= count)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "class %d needs a match, and numbers below the %d classes", i, count);
    }
    return ANNFEED_OK;
}

static annfeed_status take_census(const annfeed_population_options *options, census *counted,
                                  annfeed_error *error)
{
    *counted = (census){.options = options};
    AF_TRY(af_check_population_range(options, error));
    AF_TRY(check_options(options, error));
    AF_TRY(AF_NEW(counted->class_sizes, options->class_count, error));
    AF_TRY(AF_NEW(counted->list_sizes, LIST_KINDS * options->class_count, error));
    for (int64_t row = options->first_row; row < options->end_row; row++) {
        if (!af_takes_part(options, row))
            continue;
        AF_TRY(af_check_class(options, row, error));
        counted->class_sizes[options->classes[row]]++;
    }
    for (int32_t i = 0; i < options->class_count; i++) {
        counted->has_controls |= options->set_classes[i].group < 0;
        for (int which = 0; which < LISTS_OF_A_CLASS; which++) {
            if (list_of(options, i, which) != NO_LIST)
                counted->list_sizes[list_of(options, i, which)] += counted->class_sizes[i];
        }
    }
    return ANNFEED_OK;
}

static void free_census(census *counted)
{
    free(counted->class_sizes);
    free(counted->list_sizes);
}

annfeed_status annfeed_find_unmatched_classes(const annfeed_population_options *options,
                                              uint8_t *is_unmatched, annfeed_error *error)
{
    census counted;
    annfeed_status status = take_census(options, &counted, error);
    for (int32_t i = 0; i < options->class_count && status == ANNFEED_OK; i++)
        is_unmatched[i] = needs_controls(&counted, i) && pool_of(&counted, i) == NO_LIST;
    free_census(&counted);
    return status;
}

static annfeed_status lay_out_lists(const census *counted, af_sets *sets, annfeed_error *error)
{
    int64_t list_count = LIST_KINDS * sets->group_count;
    AF_TRY(AF_NEW(sets->list_starts, list_count + 1, error));
    AF_TRY(AF_NEW(sets->set_starts, sets->group_count + 1, error));
    for (int64_t i = 0; i < list_count; i++)
        sets->list_starts[i + 1] = sets->list_starts[i] + counted->list_sizes[i];
    for (int64_t i = 0; i < sets->group_count; i++)
        sets->set_starts[i + 1] =
            sets->set_starts[i] + af_divide_up(counted->list_sizes[i], sets->set_size);
    if (af_set_count(sets) == 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "there is no row to make sets of: all that take part are controls");
    return AF_NEW(sets->rows, sets->list_starts[list_count], error);
}

static annfeed_status choose_pools(const census *counted, af_sets *sets, annfeed_error *error)
{
    /* No pool has the number 0, which stands for a group that has none yet. */
    AF_TRY(AF_NEW(sets->group_pools, sets->group_count, error));
    bool some_are_mixed = false;
    for (int32_t i = 0; i < counted->options->class_count; i++) {
        if (!needs_controls(counted, i))
            continue;
        int32_t group = counted->options->set_classes[i].group, pool = pool_of(counted, i);
        if (pool == NO_LIST)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "no control that takes part matches class %d, of group %d", i, group);
        int32_t *known = &sets->group_pools[group];
        *known = *known == 0 || *known == pool ? pool : AF_MIXED_POOLS;
        some_are_mixed |= *known == AF_MIXED_POOLS;
    }
    return some_are_mixed ? AF_NEW(sets->row_pools, sets->list_starts[sets->group_count], error)
                          : ANNFEED_OK;
}

static annfeed_status fill_lists(const census *counted, af_sets *sets, annfeed_error *error)
{
    const annfeed_population_options *options = counted->options;
    int64_t *filled;
    AF_TRY(AF_NEW(filled, LIST_KINDS * sets->group_count, error));
    for (int64_t row = options->first_row; row < options->end_row; row++) {
        for (int which = 0; which < LISTS_OF_A_CLASS && af_takes_part(options, row); which++) {
            int32_t list = list_of(options, options->classes[row], which);
            if (list == NO_LIST)
                continue;
            int64_t entry = sets->list_starts[list] + filled[list]++;
            sets->rows[entry] = (uint32_t)row;
            if (sets->row_pools && list < sets->group_count)
                sets->row_pools[entry] = pool_of(counted, options->classes[row]);
        }
    }
    free(filled);
    return ANNFEED_OK;
}

annfeed_status af_sets_create(const annfeed_population_options *options, af_sets *sets,
                              annfeed_error *error)
{
    census counted;
    annfeed_status status;
    AF_CHECK(take_census(options, &counted, error));
    *sets = (af_sets){.set_size = options->set_size,
                      .has_controls = counted.has_controls,
                      .group_count = options->class_count};
    AF_CHECK(lay_out_lists(&counted, sets, error));
    AF_CHECK(choose_pools(&counted, sets, error));
    AF_CHECK(fill_lists(&counted, sets, error));
done:
    free_census(&counted);
    return status;
}

void af_sets_free(af_sets *sets)
{
    free(sets->list_starts);
    free(sets->rows);
    free(sets->set_starts);
    free(sets->group_pools);
    free(sets->row_pools);
    *sets = (af_sets){0};
}
