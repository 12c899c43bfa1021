/* Ranks counts without sorting them. Nearly all are low, so the order of every gene's low counts is
 * worked out once. The table ends at one ratio of count to divisor for all genes, so the few counts
 * beyond it rank before all that it has. */
#include <math.h>

#include "base/sort.h"
#include "kernel/tokens/loops.h"
#include "load/tokens/tokenizer.h"

enum {
    COUNTS_A_GENE = 3,     /* on average; more would push the table out of the cache */
    MOST_PLACES = 1 << 17, /* each row goes through a bit for every place */
    MOST_COLUMNS = 1 << 24,
    PLACES_A_COUNT = 1024, /* rows with fewer counts than that makes are sorted sooner */
};

_Static_assert(MOST_PLACES / 64 + AF_TOKEN_SLACK < AF_LEAST_TOKEN_CAPACITY,
               "a spare array holds the bits");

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
    double sum = 0, largest = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += divisor_of(self, columns[i]);
        largest = fmax(largest, divisor_of(self, columns[i]));
    }
    uint32_t most_count = UINT32_MAX >> self->ranks.id_bits; /* that a token has room for */
    double highest =
        fmin((double)af_min(COUNTS_A_GENE * count, MOST_PLACES) / sum, most_count / largest);
    /* The rounding of other quotients could add any number of places. */
    return isnormal(highest) ? highest : 0;
}

/* Writes the places and the tokens, given the starts. `room` has four numbers for each place. */
static void order_counts(af_tokenizer *self, const int64_t *columns, int64_t count, double highest,
                         int64_t *room)
{
    af_rank_table *table = &self->ranks;
    for (size_t entry = 0; entry <= table->starts[table->width]; entry++)
        table->places[entry] = table->count;
    int64_t *keys = room, *entries = keys + table->count, listed = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t column = columns[i], counts = tabled_counts(self, column, highest);
        for (int64_t value = 1; value <= counts; value++) {
            double ratio = (double)value / divisor_of(self, column);
            int64_t entry = value <= AF_DIRECT_COUNTS
                                ? (value - 1) * table->width + column + 1
                                : table->starts[column] + value - AF_DIRECT_COUNTS;
            keys[listed] = INT64_MAX - (int64_t)af_load64(&ratio); /* the bits order as it does */
            entries[listed++] = entry;
            /* The token waits there for its place. */
            table->places[entry] = (uint32_t)(value << table->id_bits | self->id_of[column]);
        }
    }
    af_sort_pairs(keys, entries, listed, entries + listed);
    for (int64_t place = 0; place < listed; place++) {
        table->tokens[place] = table->places[entries[place]];
        table->places[entries[place]] = (uint32_t)place;
    }
}

annfeed_status af_make_rank_table(af_tokenizer *self, const int64_t *columns, int64_t count,
                                  annfeed_error *error)
{
    af_rank_table *table = &self->ranks;
    size_t width = self->options.id_count;
    if (width > MOST_COLUMNS)
        return ANNFEED_OK;
    table->id_bits = af_bit_length((uint32_t)self->id_of[columns[count - 1]]);
    double highest = highest_ratio(self, columns, count);
    AF_TRY(AF_NEW(table->starts, width + 1, error));
    table->id_of = self->id_of;
    table->width = (uint32_t)width;
    table->starts[0] = AF_DIRECT_COUNTS * table->width;
    for (size_t column = 0; column < width; column++) {
        uint32_t counts = tabled_counts(self, (int64_t)column, highest);
        table->starts[column + 1] =
            table->starts[column] + counts - (uint32_t)af_min(counts, AF_DIRECT_COUNTS);
        table->count += counts;
    }
    AF_TRY(AF_NEW(table->places, table->starts[width] + (size_t)1, error));
    AF_TRY(AF_NEW(table->tokens, table->count, error));
    int64_t *room;
    AF_TRY(AF_NEW(room, 4 * (size_t)table->count, error));
    order_counts(self, columns, count, highest, room);
    free(room);
    return ANNFEED_OK;
}

static void rank_others(af_token_row *row, const af_ranking *ranking)
{
    af_token_row part = *row;
    const uint32_t *others = ranking->others;
    part.genes = (af_expressed){ranking->other_count, row->spare[4], row->spare[5],
                                .amounts = row->wide_spare[0]};
    for (size_t i = 0; i < part.genes.count; i++) {
        part.genes.columns[i] = ranking->columns[others[i]];
        part.genes.ids[i] = (uint32_t)row->tokenizer->id_of[part.genes.columns[i]];
        part.genes.amounts[i] = ranking->counts[others[i]];
    }
    af_rank_expressed(&part, row->tokenizer->divisors, part.genes.ids);
    for (size_t i = 0; i < part.genes.count; i++) {
        row->chosen_ids[i] = part.genes.ids[row->order[i]];
        row->chosen_values[i] = (float)part.genes.amounts[row->order[i]];
    }
}

bool af_suits_rank_table(af_token_row *row, const void *amounts, annfeed_dtype dtype, size_t count)
{
    const af_rank_table *table = &row->tokenizer->ranks;
    return table->count > 0 && count >= table->count / PLACES_A_COUNT &&
           af_kernels->to_counts(amounts, dtype, count, row->counts);
}

void af_rank_by_table(af_token_row *row, const uint32_t *columns, size_t count)
{
    af_ranking ranking = {count,
                          columns,
                          row->counts,
                          row->chosen_ids,
                          row->chosen_values,
                          .others = row->spare[3],
                          .next = row->genes.next,
                          .places = row->spare[2],
                          .sorted = row->spare[1],
                          .marks = (uint64_t *)row->wide_spare[1],
                          .spare = row->spare[0]};
    row->chosen = af_min_size(af_kernels->rank_counts(&row->tokenizer->ranks, &ranking),
                              row->tokenizer->room);
    if (ranking.other_count > 0)
        rank_others(row, &ranking);
    if (af_changes_values(row) && !af_ranks_by_values(row))
        (void)af_transform_values(row->chosen_values, ANNFEED_FLOAT32, (int64_t)row->chosen,
                                  &row->transform, row->chosen_values);
}
