#include "sampler/plan.h"

#include <inttypes.h>

#include "base/arithmetic.h"

/* Batches, by their numbers in the whole epoch or, where it says so, within a plan. */
typedef struct {
    int64_t first;
    int64_t end;
} stretch;

static const stretch *stretches_of(const annfeed_plan *plan, const stretch **end)
{
    const stretch *first = (const stretch *)plan->stretches.data;
    *end = first + plan->stretches.size / sizeof *first;
    return first;
}

static annfeed_status create_empty(const af_epoch_order *order, annfeed_plan **plan,
                                   annfeed_error *error)
{
    AF_TRY(AF_NEW(*plan, 1, error));
    (*plan)->order = *order;
    af_retain(&order->options.population->references);
    return af_buffer_resize(&(*plan)->stretches, 0, error);
}

static annfeed_status add(annfeed_plan *plan, stretch batches, annfeed_error *error)
{
    if (batches.first >= batches.end)
        return ANNFEED_OK;
    plan->batch_count += batches.end - batches.first;
    return af_buffer_append(&plan->stretches, &batches, sizeof batches, error);
}

/* Adds the batches that are `wanted` within `source`. */
static annfeed_status add_part_of(annfeed_plan *plan, const annfeed_plan *source, stretch wanted,
                                  annfeed_error *error)
{
    int64_t before = 0;
    for (const stretch *end, *at = stretches_of(source, &end); at < end; at++) {
        AF_TRY(add(plan,
                   (stretch){at->first + af_max(wanted.first - before, 0),
                             af_min(at->first + wanted.end - before, at->end)},
                   error));
        before += at->end - at->first;
    }
    return ANNFEED_OK;
}

static annfeed_status keep_if_made(annfeed_plan **plan, annfeed_status status)
{
    if (status != ANNFEED_OK) {
        annfeed_plan_free(*plan);
        *plan = NULL;
    }
    return status;
}

static int64_t epoch_batches(const af_epoch_order *order)
{
    return af_divide_up(order->stream_length, order->options.batch_size);
}

annfeed_status annfeed_plan_create(const annfeed_plan_options *options, annfeed_plan **plan,
                                   annfeed_error *error)
{
    *plan = NULL;
    annfeed_plan_options chosen = options ? *options : (annfeed_plan_options){0};
    annfeed_population_options range = {.first_row = chosen.first_row, .end_row = chosen.end_row};
    annfeed_population *own = NULL;
    af_epoch_order order;
    annfeed_status status;
    if (!chosen.population) {
        AF_CHECK(annfeed_population_create(&range, &own, error));
        chosen.population = own;
    }
    AF_CHECK(af_epoch_order_make(&chosen, &order, error));
    AF_CHECK(create_empty(&order, plan, error));
    AF_CHECK(add(*plan, (stretch){0, epoch_batches(&order)}, error));
done:
    annfeed_population_free(own);
    return keep_if_made(plan, status);
}

/* Within the plan. */
static stretch share_of(const annfeed_plan *plan, annfeed_deal deal, int64_t index)
{
    const stretch *end;
    stretches_of(plan, &end);
    bool ends_short = plan->batch_count > 0 && end[-1].end == epoch_batches(&plan->order) &&
                      plan->order.stream_length % plan->order.options.batch_size != 0;
    int64_t each = (plan->batch_count - (deal.equal && ends_short)) / deal.count;
    int64_t longer = deal.equal ? 0 : plan->batch_count % deal.count;
    int64_t first = index * each + af_min(index, longer);
    return (stretch){first, first + each + (index < longer)};
}

annfeed_status annfeed_plan_share(const annfeed_plan *plan, annfeed_deal deal, int64_t index,
                                  annfeed_plan **share, annfeed_error *error)
{
    *share = NULL;
    if (index < 0 || index >= deal.count)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "there is no share %" PRId64 " among %" PRId64, index, deal.count);
    annfeed_status status = create_empty(&plan->order, share, error);
    if (status == ANNFEED_OK)
        status = add_part_of(*share, plan, share_of(plan, deal, index), error);
    return keep_if_made(share, status);
}

annfeed_status annfeed_plan_rest(const annfeed_plan *plan, annfeed_deal deal, int64_t batches,
                                 annfeed_plan **rest, annfeed_error *error)
{
    *rest = NULL;
    if (deal.count < 1 || batches < 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%" PRId64 " shares cannot have had %" PRId64 " batches", deal.count,
                       batches);
    annfeed_status status = create_empty(&plan->order, rest, error);
    for (int64_t index = 0; index < af_min(deal.count, plan->batch_count) && status == ANNFEED_OK;
         index++) {
        stretch left = share_of(plan, deal, index);
        left.first += af_min(batches, left.end - left.first);
        left.end =
            index == af_min(deal.count, plan->batch_count) - 1 ? plan->batch_count : left.end;
        status = add_part_of(*rest, plan, left, error);
    }
    return keep_if_made(rest, status);
}

annfeed_plan *af_plan_retain(const annfeed_plan *plan)
{
    annfeed_plan *shared = (annfeed_plan *)plan;
    af_retain(&shared->references);
    return shared;
}

void annfeed_plan_free(annfeed_plan *plan)
{
    if (plan && af_release(&plan->references)) {
        annfeed_population_free(plan->order.options.population);
        af_buffer_free(&plan->stretches);
        free(plan);
    }
}

int64_t annfeed_plan_batch_count(const annfeed_plan *plan)
{
    return plan->batch_count;
}

bool annfeed_plan_has_controls(const annfeed_plan *plan)
{
    return plan->order.options.population->sets.has_controls;
}

static int64_t batches_per_window(const annfeed_plan *plan)
{
    return plan->order.window_rows / plan->order.options.batch_size;
}

/* A stretch takes its part of each of the epoch's windows that it touches. */
static int64_t windows_touched(const annfeed_plan *plan, const stretch *batches)
{
    return (batches->end - 1) / batches_per_window(plan) -
           batches->first / batches_per_window(plan) + 1;
}

int64_t annfeed_plan_window_count(const annfeed_plan *plan)
{
    int64_t count = 0;
    for (const stretch *end, *at = stretches_of(plan, &end); at < end; at++)
        count += windows_touched(plan, at);
    return count;
}

int64_t annfeed_plan_window_capacity(const annfeed_plan *plan)
{
    return af_min(plan->order.window_rows, plan->order.stream_length);
}

/* Turns the number of a plan's window into that in the whole epoch. NULL if there is none. */
static const stretch *find_window(const annfeed_plan *plan, int64_t *window)
{
    const stretch *end;
    const stretch *at = stretches_of(plan, &end);
    for (; at < end && *window >= windows_touched(plan, at); at++)
        *window -= windows_touched(plan, at);
    if (at == end || *window < 0)
        return NULL;
    *window += at->first / batches_per_window(plan);
    return at;
}

int64_t af_plan_first_batch(const annfeed_plan *plan, int64_t window)
{
    const stretch *at = find_window(plan, &window);
    return at ? af_max(at->first, window * batches_per_window(plan)) : 0;
}

int64_t annfeed_plan_window_rows(const annfeed_plan *plan, int64_t window, int64_t *rows)
{
    const stretch *at = find_window(plan, &window);
    if (!at)
        return 0;
    int64_t count = af_epoch_order_window(&plan->order, window, rows);
    int64_t first_batch = window * batches_per_window(plan);
    int64_t size = plan->order.options.batch_size;
    int64_t skipped = af_max(at->first - first_batch, 0) * size;
    count = af_min(count, (at->end - first_batch) * size) - skipped;
    memmove(rows, rows + skipped, (size_t)count * sizeof *rows);
    return count;
}

void annfeed_shuffled_places(uint64_t seed, int64_t rows, int64_t *places)
{
    af_permutation permutation = af_row_permutation(seed, af_max(rows, 1));
    for (int64_t row = 0; row < rows; row++)
        places[row] = af_permute(&permutation, row);
}
