#include "sampler/order.h"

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
    ROTATION_STREAM,
    CLASS_STREAM,
    ROW_STREAM,
    SET_STREAM
};

#define MAX_SIZE ((int64_t)1 << 60)

static bool in_range(int64_t size)
{
    return size >= 0 && size <= MAX_SIZE;
}

static annfeed_status check_options(const annfeed_plan_options *options, annfeed_error *error)
{
    if (!in_range(options->batch_size) || !in_range(options->chunk_size) ||
        !in_range(options->preload_nchunks) || !in_range(options->num_samples))
        return af_fail(
            error, ANNFEED_ERROR_ARGUMENT,
            "batch_size, chunk_size, preload_nchunks and num_samples must be between 1 and 2^60");
    if (options->replacement && !options->shuffle)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "sampling with replacement, weights or classes needs shuffle");
    if (options->one_class_per_batch && !options->population->class_weights.starts)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "one class per batch needs classes");
    int64_t rows = options->population->mask.count;
    if (options->num_samples > rows && (!options->replacement || rows == 0))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "num_samples (%" PRId64 ") is more than the %" PRId64
                       " rows to sample from; lower it, or sample with replacement",
                       options->num_samples, rows);
    return ANNFEED_OK;
}

/* A batch of sets and their controls is planned as one batch of twice the rows. */
static annfeed_status size_sets(annfeed_plan_options *options, annfeed_error *error)
{
    const af_sets *sets = &options->population->sets;
    if (!options->shuffle || options->replacement || options->num_samples)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "sets need shuffle, and take neither replacement nor num_samples");
    if (options->batch_size % sets->set_size != 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "batch_size (%" PRId64 ") must be a multiple of set_size (%" PRId64 ")",
                       options->batch_size, sets->set_size);
    int64_t sides = 1 + sets->has_controls;
    options->batch_size = sides * af_max(options->batch_size, sets->set_size);
    options->num_samples = sides * sets->set_size * af_set_count(sets);
    return ANNFEED_OK;
}

static void set_sizes(af_epoch_order *order)
{
    annfeed_plan_options *options = &order->options;
    int64_t rows = options->population->mask.count;
    options->batch_size = options->batch_size ? options->batch_size : 1;
    options->chunk_size = options->chunk_size ? options->chunk_size : DEFAULT_CHUNK_SIZE;
    if (options->preload_nchunks == 0)
        options->preload_nchunks = DEFAULT_PRELOAD_NCHUNKS;
    int64_t asked;
    if (!af_multiply_fits(options->chunk_size, options->preload_nchunks, &asked))
        asked = MAX_SIZE;
    order->window_rows = af_max(asked - asked % options->batch_size, options->batch_size);
    order->stream_length = options->num_samples ? options->num_samples : rows;
    if (options->drop_last)
        order->stream_length -= order->stream_length % options->batch_size;
    options->chunk_size = af_min(options->chunk_size, af_max(rows, 1));
}

/* Rotating the grid gives each epoch other chunks, and makes all rows alike: none is more often at
 * the end of the stream, where rows are dropped. */
static void draw_keys(af_epoch_order *order, uint64_t key)
{
    int64_t rows = order->options.population->mask.count;
    order->chunk_key = af_random(key, CHUNK_STREAM);
    order->class_key = af_random(key, CLASS_STREAM);
    order->window_key = af_random(key, WINDOW_STREAM);
    const af_sets *sets = &order->options.population->sets;
    int64_t chunk_size = order->options.chunk_size;
    if (sets->set_size) {
        order->set_order = af_permutation_make(af_random(key, SET_STREAM), af_set_count(sets));
        order->set_draws = (af_set_draws){order->class_key, order->chunk_key, chunk_size};
    } else {
        order->chunks = af_chunk_order_make(order->chunk_key, rows, chunk_size,
                                            af_random_below(key, ROTATION_STREAM, rows));
    }
}

annfeed_status af_epoch_order_make(const annfeed_plan_options *options, af_epoch_order *order,
                                   annfeed_error *error)
{
    *order = (af_epoch_order){.options = *options};
    order->options.replacement |= !af_population_is_uniform(options->population);
    AF_TRY(check_options(&order->options, error));
    if (options->population->sets.set_size)
        AF_TRY(size_sets(&order->options, error));
    set_sizes(order);
    uint64_t key = af_random(af_mix(options->seed), options->epoch);
    order->row_key = af_random(key, ROW_STREAM);
    if (options->shuffle && options->population->mask.count > 0)
        draw_keys(order, key);
    return ANNFEED_OK;
}

/* These write the rest of the chunk at a position of the stream, or `most` rows of it, and return
 * how many that was. */

static int64_t take_permuted(const af_epoch_order *order, int64_t position, int64_t most,
                             int64_t *rows)
{
    af_neighbours taken = af_chunk_order_at(&order->chunks, position, most);
    af_take_members(order->options.population, taken.first, taken.count, rows);
    return taken.count;
}

/* A class is drawn for each group: a chunk or, where batches must not mix classes, a batch or as
 * many as one chunk holds. */
static int64_t take_drawn(const af_epoch_order *order, int64_t position, int64_t most,
                          int64_t *rows)
{
    const annfeed_plan_options *options = &order->options;
    int64_t size = options->chunk_size;
    int64_t group = options->one_class_per_batch
                        ? af_max(size / options->batch_size, 1) * options->batch_size
                        : size;
    int64_t in_group = position % group;
    int64_t offset = in_group % size;
    int64_t count = af_min(most, af_min(size - offset, group - in_group));
    int32_t class_number = af_draw_class(options->population,
                                         af_random(order->class_key, (uint64_t)(position / group)));
    af_draw_chunk(options->population, af_random(order->chunk_key, (uint64_t)(position - offset)),
                  class_number, offset, count, rows);
    return count;
}

/* Mixes the rows within each batch, and the full batches among each other. */
static void mix_batches(uint64_t key, int64_t *rows, int64_t count, int64_t size)
{
    for (int64_t batch = 0; batch * size < count; batch++)
        af_shuffle(af_random(key, (uint64_t)batch + 1), rows + batch * size,
                   af_min(size, count - batch * size));
    for (int64_t batch = count / size - 1; batch > 0; batch--) {
        int64_t other = af_random_below(af_random(key, 0), (uint64_t)batch, batch + 1);
        for (int64_t i = 0; i < size; i++) {
            int64_t row = rows[batch * size + i];
            rows[batch * size + i] = rows[other * size + i];
            rows[other * size + i] = row;
        }
    }
}

/* Of the batch that has `count` rows from this position of the stream on. */
static void take_sets(const af_epoch_order *order, int64_t position, int64_t count, int64_t *rows)
{
    const af_sets *sets = &order->options.population->sets;
    int64_t sides = 1 + sets->has_controls, cells = count / sides;
    for (int64_t done = 0; done < cells; done += sets->set_size) {
        int64_t set = af_permute(&order->set_order, (position / sides + done) / sets->set_size);
        af_draw_set(sets, &order->set_draws, set, rows + done,
                    sets->has_controls ? rows + cells + done : NULL);
    }
}

int64_t af_epoch_order_window(const af_epoch_order *order, int64_t window, int64_t *rows)
{
    const annfeed_plan_options *options = &order->options;
    int64_t start = window * order->window_rows;
    int64_t count = af_min(order->window_rows, order->stream_length - start);
    if (!options->shuffle) {
        af_take_members(options->population, start, count, rows);
        return count;
    }
    if (options->population->sets.set_size) {
        for (int64_t done = 0; done < count; done += options->batch_size)
            take_sets(order, start + done, af_min(options->batch_size, count - done), rows + done);
        return count;
    }
    for (int64_t done = 0; done < count;)
        done += (options->replacement ? take_drawn : take_permuted)(order, start + done,
                                                                    count - done, rows + done);
    uint64_t key = af_random(order->window_key, (uint64_t)window);
    if (options->one_class_per_batch)
        mix_batches(key, rows, count, options->batch_size);
    else
        af_shuffle(key, rows, count);
    return count;
}
