/* Which of a row's genes become tokens, and in what order. */
#include "load/tokens/tokenizer.h"

void af_draw_numbers(const af_token_row *row, af_token_draw purpose, size_t count,
                     uint32_t *numbers)
{
    af_kernels->mixed_numbers(af_random(row->key, purpose), count, numbers);
}

/* Brings a uniform sample of the items to the front, in random order. */
static void sample_to_front(const af_token_row *row, af_token_draw purpose, int64_t *items,
                            size_t count, size_t wanted)
{
    uint32_t *others = row->spare[0];
    af_draw_numbers(row, purpose, wanted, others);
    /* In a loop of its own, so that the swaps know early which items they touch. */
    for (uint32_t i = 0; i < (uint32_t)wanted; i++)
        others[i] = i + af_scale_draw(others[i], (uint32_t)count - i);
#pragma GCC unroll 4
    for (size_t i = 0; i < wanted; i++) {
        int64_t item = items[others[i]];
        items[others[i]] = items[i];
        items[i] = item;
    }
}

/* An id takes its value along, so that each gene is moved once. */
static void write_subset(af_token_row row)
{
    int64_t *restrict pairs = row.chosen_ids;
    for (size_t i = 0; i < row.genes.count; i++)
        pairs[i] = (int64_t)((uint64_t)af_load32(row.values + i) << 32 | row.genes.ids[i]);
    sample_to_front(&row, AF_DRAW_GENES, pairs, row.genes.count, row.chosen);
    for (size_t i = 0; i < row.chosen; i++) {
        uint32_t bits = (uint32_t)((uint64_t)pairs[i] >> 32);
        memcpy(row.chosen_values + i, &bits, sizeof bits);
        pairs[i] &= UINT32_MAX;
    }
}

void af_rank_expressed(af_token_row *row, const double *divisors, const uint32_t *ties)
{
    af_kernels->falling_keys(&row->genes, divisors, row->spare[0], row->spare[1]);
    af_sort_by by = {{row->spare[0], row->spare[1], ties}};
    af_kernels->sort_items(&by, row->genes.count, row->order, (uint64_t *)row->wide_spare[1]);
}

static void rank(af_token_row *row)
{
    const af_tokenizer *tokenizer = row->tokenizer;
    af_expressed *genes = &row->genes;
    const uint32_t *ties = genes->ids;
    if (tokenizer->options.random_ties) {
        af_draw_numbers(row, AF_DRAW_GENES, genes->count, row->spare[3]);
        ties = row->spare[3];
    }
    af_rank_expressed(row, tokenizer->divisors, ties);
}

/* The genes lie end to end, each as long as its weight. A table says in which of them each of as
 * many equal stretches begins, so that a draw is a step or two from its gene. */
static void draw_by_weight(af_token_row *row)
{
    size_t count = row->genes.count;
    double *ends = row->wide_spare[0];
    float *weights = row->values;
    if (!row->transform.log1p) {
        weights = (float *)row->wide_spare[1];
        af_transform logarithm = {.scale = 1, .log1p = true, .output = row->transform.output};
        (void)af_transform_values(row->values, ANNFEED_FLOAT32, (int64_t)count, &logarithm,
                                  weights);
    }
    double total = 0;
    for (size_t i = 0; i < count; i++)
        ends[i] = total += weights[i];
    uint32_t *starts = row->spare[0], *numbers = row->spare[1];
    double stretch = total / (double)count;
    for (size_t i = 0, gene = 0; i < count; i++) {
        while (gene + 1 < count && ends[gene] <= (double)i * stretch)
            gene++;
        starts[i] = (uint32_t)gene;
    }
    af_draw_numbers(row, AF_DRAW_GENES, row->chosen, numbers);
    for (size_t i = 0; i < row->chosen; i++) {
        double place = numbers[i] * 0x1p-32 * total;
        uint32_t gene = starts[af_scale_draw(numbers[i], (uint32_t)count)];
        while (gene + 1 < count && ends[gene] <= place)
            gene++;
        row->order[i] = gene;
    }
}

static void write_first(af_token_row row)
{
    for (size_t i = 0; i < row.chosen; i++)
        row.chosen_ids[i] = row.genes.ids[i];
    memcpy(row.chosen_values, row.values, row.chosen * sizeof *row.values);
}

static void write_chosen(af_token_row row)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < row.chosen; i++) {
        row.chosen_ids[i] = row.genes.ids[row.order[i]];
        row.chosen_values[i] = row.values[row.order[i]];
    }
}

void af_choose_genes(af_token_row *row)
{
    annfeed_token_choice choice = row->tokenizer->options.choice;
    size_t count = row->genes.count, room = row->tokenizer->room;
    row->chosen = choice == ANNFEED_TOKENS_SAMPLED && count > 0 ? room : af_min_size(count, room);
    if (choice == ANNFEED_TOKENS_RANKED) {
        if (af_ranks_by_values(row))
            af_cast(row->values, ANNFEED_FLOAT32, row->genes.amounts, ANNFEED_FLOAT64,
                    (int64_t)count);
        if (af_suits_rank_table(row, row->genes.amounts, ANNFEED_FLOAT64, count)) {
            af_rank_by_table(row, row->genes.columns, count);
            return;
        }
        rank(row);
    } else if (choice == ANNFEED_TOKENS_SAMPLED) {
        draw_by_weight(row);
    } else if (choice == ANNFEED_TOKENS_SUBSET && count > room) {
        write_subset(*row);
        return;
    } else {
        write_first(*row);
        return;
    }
    write_chosen(*row);
}

/* False if that bit was set already. */
static bool take(uint32_t *taken, size_t place)
{
    uint32_t bit = 1U << place % 32, before = taken[place / 32];
    taken[place / 32] = before | bit;
    return !(before & bit);
}

/* Sets a bit for each id that cannot fill the row, and returns how many can. */
static size_t mark_taken(const af_token_row *row, uint32_t *taken)
{
    const af_tokenizer *tokenizer = row->tokenizer;
    size_t left = row->measured ? 0 : tokenizer->id_count;
    memset(taken, row->measured ? UINT8_MAX : 0, (tokenizer->id_count / 32 + 1) * sizeof *taken);
    for (size_t column = 0; row->measured && column < tokenizer->width; column++) {
        uint32_t place = tokenizer->place_of[column];
        uint32_t bit = (uint32_t)(row->measured[column] & (tokenizer->id_of[column] >= 0))
                       << place % 32;
        left += (taken[place / 32] & bit) != 0;
        taken[place / 32] &= ~bit;
    }
    for (size_t i = 0; i < row->genes.count; i++)
        left -= take(taken, tokenizer->place_of[row->genes.columns[i]]);
    return left;
}

size_t af_choose_unexpressed(af_token_row *row, int64_t *ids)
{
    const af_tokenizer *tokenizer = row->tokenizer;
    if (row->chosen == tokenizer->room)
        return 0;
    uint32_t *taken = row->spare[1];
    size_t all = tokenizer->id_count, left = mark_taken(row, taken);
    size_t wanted = af_min_size(tokenizer->room - row->chosen, left);
    bool is_random =
        tokenizer->options.choice != ANNFEED_TOKENS_RANKED || tokenizer->options.random_ties;
    size_t found = 0;
    if (is_random && 2 * (all - left + wanted) <= all) { /* most draws find a free gene */
        uint64_t key = af_random(row->key, AF_DRAW_FILLING);
        for (uint64_t draw = 0; found < wanted; draw++) {
            size_t place = (size_t)af_random_below(key, draw, (int64_t)all);
            ids[found] = tokenizer->ids[place];
            found += take(taken, place);
        }
        return wanted;
    }
    int64_t *rest = (int64_t *)row->wide_spare[0];
    for (size_t place = 0; place < all && (is_random || found < wanted); place++) {
        rest[found] = tokenizer->ids[place];
        found += take(taken, place);
    }
    if (is_random)
        sample_to_front(row, AF_DRAW_FILLING, rest, found, wanted);
    memcpy(ids, rest, wanted * sizeof *ids);
    return wanted;
}
