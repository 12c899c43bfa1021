#include "load/direct_io.h"

#include <math.h>

/* In bytes a second. Two cores decode about so much through the page cache: when it has none of the
 * data, and when it has nearly all. */
#define COLD_RATE 0.8e9
#define WARM_RATE 2e9

enum {
    SAMPLED_PARTS = 4,
    TRIAL_NANOSECONDS = 400000000,
};

/* Adds the stored and the decoded size of a chunk in the middle. The epoch reports any damage. */
static void sample(af_reader *reader, const af_array *array, double *stored, double *decoded)
{
    int64_t chunk = array->grid[0] / 2 * af_array_tiles_per_band(array);
    if (array->shape[0] == 0 || array->row_items == 0 ||
        af_reader_locate(reader, array, chunk, NULL) != ANNFEED_OK)
        return;
    *stored += reader->place.kind == AF_CHUNK_STORED ? (double)reader->place.size : 0;
    *decoded += (double)af_stored_items(array, chunk);
}

static double stored_bytes(af_reader *reader, const af_stack *stack)
{
    double bytes[2] = {0}, items[2] = {0}, all_items = 0;
    for (size_t i = 0; i < stack->part_count; i++) {
        const af_matrix *matrix = stack->parts[i].matrix;
        all_items += (double)matrix->values->shape[0] * (double)matrix->values->row_items;
        if (i % (stack->part_count / SAMPLED_PARTS + 1) != 0)
            continue;
        sample(reader, matrix->values, &bytes[0], &items[0]);
        if (matrix->indices)
            sample(reader, matrix->indices, &bytes[1], &items[1]);
    }
    return all_items * (bytes[0] / fmax(items[0], 1) + bytes[1] / fmax(items[1], 1));
}

double af_guess_stored_bytes(const annfeed_loader *loader)
{
    /* Stored indices may be twice as wide as a batch's. */
    double most = 2 * (double)loader->mean_row_bytes * (double)loader->source->x.about.shape[0];
    if (loader->options.direct_io || loader->options.buffered_io || loader->is_remote ||
        most <= (double)loader->memory_limit)
        return 0;
    af_reader reader = {0};
    double bytes = 0;
    for (size_t i = 0; i < loader->input_count; i++)
        bytes += stored_bytes(&reader, &loader->inputs[i].source->x);
    af_reader_free(&reader);
    return bytes;
}

void af_direct_io_choose(af_direct_io *direct, const annfeed_loader *loader, double share)
{
    double room = (double)loader->memory_limit / fmax(loader->stored_bytes * share, 1);
    direct->is_on = loader->options.direct_io || room < 1;
    /* Each epoch has another order, so few of the rows that the cache holds are read in time. */
    double still_cached = room * room * room;
    if (room < 1)
        direct->least_rate = fmin(COLD_RATE / (1 - still_cached), WARM_RATE);
}

void af_direct_io_note(af_direct_io *direct, size_t bytes, int64_t start, int64_t end)
{
    /* Windows are fetched one after the other, so this one waited until the last was. */
    int64_t spent = af_max(end - af_max(start, atomic_exchange(&direct->last_end, end)), 0);
    double all_bytes = (double)atomic_fetch_add(&direct->bytes, (int64_t)bytes) + (double)bytes;
    int64_t all_spent = atomic_fetch_add(&direct->nanoseconds, spent) + spent;
    if (all_spent > TRIAL_NANOSECONDS && all_bytes < direct->least_rate * (double)all_spent / 1e9)
        direct->is_on = false;
}
