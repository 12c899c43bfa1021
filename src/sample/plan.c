#include "sample/plan.h"

#include <inttypes.h>

#include "base/arithmetic.h"

enum {
    DEFAULT_CHUNK_SIZE = 512,
    DEFAULT_PRELOAD_NCHUNKS = 32
};

/* The independent random streams of an epoch. */
enum {
    CHUNK_STREAM,
    WINDOW_STREAM,
    ROTATION_STREAM
};

#define MAX_ROWS ((int64_t)1 << 60)

static annfeed_status check_options(const annfeed_plan_options *options, annfeed_error *error)
{
    if (options->first_row < 0 || options->end_row < options->first_row ||
        options->end_row > MAX_ROWS)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "rows %" PRId64 " to %" PRId64 " are not a range", options->first_row,
                       options->end_row);
    if (options->batch_size < 0 || options->chunk_size < 0 || options->preload_nchunks < 0 ||
        options->num_samples < 0 || options->num_samples > MAX_ROWS)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "batch_size, chunk_size, preload_nchunks and num_samples must be positive");
    if (options->replacement && !options->shuffle)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "sampling with replacement needs shuffle");
    int64_t rows = options->end_row - options->first_row;
    if (options->num_samples > rows && (!options->replacement || rows == 0))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "num_samples (%" PRId64 ") is more than the %" PRId64
                       " rows to sample from; lower it, or sample with replacement",
                       options->num_samples, rows);
    return ANNFEED_OK;
}

static void set_sizes(annfeed_plan *plan)
{
    annfeed_plan_options *options = &plan->options;
    options->batch_size = options->batch_size ? options->batch_size : 1;
    options->chunk_size = options->chunk_size ? options->chunk_size : DEFAULT_CHUNK_SIZE;
    if (options->preload_nchunks == 0)
        options->preload_nchunks = DEFAULT_PRELOAD_NCHUNKS;
    int64_t asked;
    if (!af_multiply_fits(options->chunk_size, options->preload_nchunks, &asked))
        asked = MAX_ROWS;
    plan->window_rows = af_max(asked - asked % options->batch_size, options->batch_size);
    plan->row_count = options->end_row - options->first_row;
    plan->stream_length = options->num_samples ? options->num_samples : plan->row_count;
    if (options->drop_last)
        plan->stream_length -= plan->stream_length % options->batch_size;
    options->chunk_size = af_min(options->chunk_size, af_max(plan->row_count, 1));
}

/* Rotating the grid gives each epoch other chunks, and makes all rows alike: none is more often at
 * the end of the stream, where rows are dropped. */
static void draw_order(annfeed_plan *plan)
{
    uint64_t key = af_random(af_mix(plan->options.seed), plan->options.epoch);
    int64_t chunk_count = af_divide_up(plan->row_count, plan->options.chunk_size);
    plan->chunk_key = af_random(key, CHUNK_STREAM);
    plan->window_key = af_random(key, WINDOW_STREAM);
    plan->rotation = af_random_below(key, ROTATION_STREAM, plan->row_count);
    plan->chunk_order = af_permutation_make(plan->chunk_key, chunk_count);
    plan->short_slot = af_unpermute(&plan->chunk_order, chunk_count - 1);
}

annfeed_status annfeed_plan_create(const annfeed_plan_options *options, annfeed_plan **plan,
                                   annfeed_error *error)
{
    static const annfeed_plan_options defaults;
    *plan = NULL;
    options = options ? options : &defaults;
    AF_TRY(check_options(options, error));
    AF_TRY(AF_NEW(*plan, 1, error));
    (*plan)->options = *options;
    set_sizes(*plan);
    if (options->shuffle && (*plan)->row_count > 0)
        draw_order(*plan);
    return ANNFEED_OK;
}

annfeed_plan *af_plan_retain(const annfeed_plan *plan)
{
    annfeed_plan *shared = (annfeed_plan *)plan;
    af_retain(&shared->references);
    return shared;
}

void annfeed_plan_free(annfeed_plan *plan)
{
    if (plan && af_release(&plan->references))
        free(plan);
}

int64_t annfeed_plan_batch_count(const annfeed_plan *plan)
{
    return af_divide_up(plan->stream_length, plan->options.batch_size);
}

int64_t annfeed_plan_window_count(const annfeed_plan *plan)
{
    return af_divide_up(plan->stream_length, plan->window_rows);
}

int64_t annfeed_plan_window_capacity(const annfeed_plan *plan)
{
    return af_min(plan->window_rows, plan->stream_length);
}

/* Rows that follow each other, counted among those that take part, and wrapping round. */
typedef struct {
    int64_t first;
    int64_t count;
} run;

/* The rest of the chunk at a position of the stream. */
static run run_at(const annfeed_plan *plan, int64_t position)
{
    int64_t size = plan->options.chunk_size;
    if (!plan->options.shuffle)
        return (run){position, plan->row_count - position};
    if (plan->options.replacement) {
        int64_t start =
            af_random_below(plan->chunk_key, (uint64_t)(position / size), plan->row_count);
        return (run){start + position % size, size - position % size};
    }
    int64_t shortfall = plan->chunk_order.size * size - plan->row_count;
    if (position >= (plan->short_slot + 1) * size - shortfall)
        position += shortfall;
    int64_t slot = position / size;
    int64_t offset = position % size;
    return (run){plan->rotation + af_permute(&plan->chunk_order, slot) * size + offset,
                 size - offset - (slot == plan->short_slot ? shortfall : 0)};
}

int64_t annfeed_plan_window_rows(const annfeed_plan *plan, int64_t window, int64_t *rows)
{
    if (window < 0 || window >= annfeed_plan_window_count(plan))
        return 0;
    int64_t start = window * plan->window_rows;
    int64_t count = af_min(plan->window_rows, plan->stream_length - start);
    for (int64_t done = 0; done < count;) {
        run next = run_at(plan, start + done);
        int64_t row = next.first % plan->row_count;
        for (int64_t end = af_min(done + next.count, count); done < end; done++) {
            rows[done] = plan->options.first_row + row;
            row = row + 1 == plan->row_count ? 0 : row + 1;
        }
    }
    if (plan->options.shuffle)
        af_shuffle(af_random(plan->window_key, (uint64_t)window), rows, count);
    return count;
}
