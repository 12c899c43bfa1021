/* Ranks counts without sorting them. Nearly all are low, so the order of every gene's low counts is
 * worked out once. The table ends at one ratio of count to divisor for all genes, so the few counts
 * beyond it rank before all that it has. */
#include <math.h>

#include "base/sort.h"
#include "load/tokens/tokenizer.h"

enum {
    COUNTS_A_GENE = 2,     /* on average; more would push the table out of the cache */
    MOST_PLACES = 1 << 17, /* each row goes through a bit for every place */
    PLACES_A_COUNT = 1024, /* rows with fewer counts than that makes are sorted sooner */
};

_Static_assert(MOST_PLACES / 64 < AF_LEAST_TOKEN_CAPACITY, "a spare array holds the bits");

static double divisor_of(const af_tokenizer *self, int64_t column)
{
    return self->divisors ? self->divisors[column] : 1;
}

/* How many of a column's counts have a ratio of at most `highest`. */
static uint32_t tabled_counts(const af_tokenizer *self, int64_t column, double highest)
{
    uint32_t counts = 0;
    while (self->id_of[column] >= 0 && (counts + 1) / divisor_of(self, column) <= highest)
        counts++;
    return counts;
}

static double highest_ratio(const af_tokenizer *self, const int64_t *columns, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += divisor_of(self, columns[i]);
    double highest = (double)af_min(COUNTS_A_GENE * count, MOST_PLACES) / sum;
    /* The rounding of other quotients could add any number of places. */
    return isnormal(highest) ? highest : 0;
}

annfeed_status af_make_rank_table(af_tokenizer *self, const int64_t *columns, int64_t count,
                                  annfeed_error *error)
{
    af_rank_table *table = &self->ranks;
    size_t width = self->options.id_count;
    double highest = highest_ratio(self, columns, count);
    AF_TRY(AF_NEW(table->starts, width + 1, error));
    table->starts[0] = (uint32_t)width;
    for (size_t column = 0; column < width; column++) {
        uint32_t counts = tabled_counts(self, (int64_t)column, highest);
        table->starts[column + 1] = table->starts[column] + counts - (counts > 0);
        table->count += counts;
    }
    size_t size = table->count, entry_count = table->starts[width] + (size_t)1;
    AF_TRY(AF_NEW(table->places, entry_count, error));
    af_fill_items(table->places, (int64_t)entry_count, &table->count, sizeof table->count);
    int64_t *keys;
    AF_TRY(AF_NEW(keys, 4 * size, error));
    int64_t *entries = keys + size, listed = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t column = columns[i], counts = tabled_counts(self, column, highest);
        for (int64_t value = 1; value <= counts; value++) {
            double ratio = (double)value / divisor_of(self, column);
            keys[listed] = INT64_MAX - (int64_t)af_load64(&ratio); /* the bits order as it does */
            entries[listed++] = value == 1 ? column + 1 : table->starts[column] + value - 1;
        }
    }
    af_sort_pairs(keys, entries, listed, entries + size);
    for (int64_t place = 0; place < listed; place++)
        table->places[entries[place]] = (uint32_t)place;
    free(keys);
    return ANNFEED_OK;
}

static void rank_others(af_token_row *row, const uint32_t *others, size_t count)
{
    af_token_row part = *row;
    part.genes = (af_expressed){count, row->spare[4], row->spare[5], row->wide_spare[0]};
    for (size_t i = 0; i < count; i++) {
        part.genes.columns[i] = row->genes.columns[others[i]];
        part.genes.ids[i] = row->genes.ids[others[i]];
        part.genes.amounts[i] = row->genes.amounts[others[i]];
    }
    af_rank_expressed(&part, row->tokenizer->divisors, part.genes.ids);
    for (size_t i = 0; i < count; i++)
        row->order[i] = others[row->order[i]];
}

bool af_rank_by_table(af_token_row *row)
{
    const af_rank_table *table = &row->tokenizer->ranks;
    af_rank_room room = {row->spare[2], (uint64_t *)row->wide_spare[1], row->spare[0],
                         row->spare[3]};
    if (table->count == 0 || row->genes.count < table->count / PLACES_A_COUNT ||
        !af_kernels->to_whole(row->genes.amounts, row->genes.count, INT32_MAX, room.counts))
        return false;
    size_t others = af_kernels->order_by_table(table, &row->genes, &room, row->order);
    if (others > 0)
        rank_others(row, room.others, others);
    return true;
}
