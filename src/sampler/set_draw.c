/* Draws one set and its controls. Both come in chunks of rows that are neighbours in their list,
 * and so in a grouped collection also on the disk. */
#include "base/arithmetic.h"
#include "base/sort.h"
#include "sampler/chunk_order.h"
#include "sampler/sets.h"

enum {
    CHUNK_STREAM,
    ROTATION_STREAM
};

enum {
    CONTROL_STREAM,
    MIXING_STREAM
};

/* Up to so many rows, shuffling a whole group for each set is quicker than a permutation. */
enum {
    SMALL_GROUP = 64
};

/* While a set is made, each of its cells is one number, so that it can be sorted and shuffled in
 * place: its row, and above that first the pool of its control and then that control's row. */
enum {
    ROW_BITS = 32
};

static int64_t cell(int64_t partner, int64_t row)
{
    return partner << ROW_BITS | row;
}

static int64_t row_of(int64_t packed)
{
    return packed & UINT32_MAX;
}

static int64_t partner_of(int64_t packed)
{
    return packed >> ROW_BITS;
}

static int64_t list_length(const af_sets *sets, int64_t list)
{
    return sets->list_starts[list + 1] - sets->list_starts[list];
}

static void take_cells(const af_sets *sets, int64_t group, af_neighbours taken, int64_t *cells)
{
    int64_t length = list_length(sets, group);
    for (int64_t i = 0; i < taken.count; i++) {
        int64_t entry = sets->list_starts[group] + (taken.first + i) % length;
        cells[i] = cell(sets->row_pools ? sets->row_pools[entry] : sets->group_pools[group],
                        sets->rows[entry]);
    }
}

static void cut_from_small_group(const af_sets *sets, uint64_t key, int64_t group, int64_t position,
                                 int64_t *cells)
{
    int64_t length = list_length(sets, group), all[SMALL_GROUP];
    take_cells(sets, group, (af_neighbours){0, length}, all);
    af_shuffle(key, all, length);
    for (int64_t i = 0; i < sets->set_size; i++)
        cells[i] = all[(position + i) % length];
}

/* The group's sets cut one random order of it, and the last goes on at that order's start. So it
 * repeats a row only if the group is smaller than a set. */
static void cut_from_group(const af_sets *sets, const af_set_draws *draws, int64_t group,
                           int64_t position, int64_t *cells)
{
    int64_t length = list_length(sets, group), size = sets->set_size;
    uint64_t key = af_random(draws->group_key, (uint64_t)group);
    int64_t rotation = af_random_below(key, ROTATION_STREAM, length);
    /* Permuting a few chunks is slow, and here it would not change who is in a set with whom. */
    if (length <= size || size == 1) {
        take_cells(sets, group, (af_neighbours){rotation + position, size}, cells);
        return;
    }
    if (length <= SMALL_GROUP && draws->chunk_size == 1) {
        cut_from_small_group(sets, af_random(key, CHUNK_STREAM), group, position, cells);
        return;
    }
    af_chunk_order order = af_chunk_order_make(af_random(key, CHUNK_STREAM), length,
                                               af_min(draws->chunk_size, length), rotation);
    for (int64_t done = 0; done < size;) {
        af_neighbours taken = af_chunk_order_at(&order, (position + done) % length, size - done);
        take_cells(sets, group, taken, cells + done);
        done += taken.count;
    }
}

/* A chunk starts anywhere in the pool and wraps round, so that for each cell every control is
 * exactly as likely. */
static void draw_controls(const af_sets *sets, uint64_t key, int64_t chunk_size, int64_t *cells)
{
    for (int64_t first = 0, end = 0; first < sets->set_size; first = end) {
        int64_t pool = partner_of(cells[first]), length = list_length(sets, pool);
        const uint32_t *controls = sets->rows + sets->list_starts[pool];
        int64_t start = af_random_below(key, (uint64_t)first, length);
        for (; end < af_min(first + chunk_size, sets->set_size) && partner_of(cells[end]) == pool;
             end++)
            cells[end] = cell(controls[(start + end - first) % length], row_of(cells[end]));
    }
}

static int compare_cells(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

void af_draw_set(const af_sets *sets, const af_set_draws *draws, int64_t number, int64_t *rows,
                 int64_t *controls)
{
    int64_t size = sets->set_size;
    int64_t group = af_find_interval(sets->set_starts, sets->group_count, number);
    uint64_t key = af_random(draws->set_key, (uint64_t)number);
    cut_from_group(sets, draws, group, (number - sets->set_starts[group]) * size, rows);
    if (sets->group_pools[group] == AF_MIXED_POOLS)
        qsort(rows, (size_t)size, sizeof *rows, compare_cells);
    if (sets->has_controls)
        draw_controls(sets, af_random(key, CONTROL_STREAM), draws->chunk_size, rows);
    af_shuffle(af_random(key, MIXING_STREAM), rows, size);
    for (int64_t i = 0; i < size && sets->has_controls; i++) {
        controls[i] = partner_of(rows[i]);
        rows[i] = row_of(rows[i]);
    }
}
