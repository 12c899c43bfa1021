/* Bins by the quantiles of a row. They are worked out once for each distinct value. */
#include "load/tokens/tokenizer.h"

typedef struct {
    size_t count;
    double *values; /* ascending */
    uint32_t *ends; /* how many genes have at most that value */
    uint32_t *codes;
    uint32_t *code_of; /* for each gene, that of its value; below the row's capacity */
} distinct_values;

/* Small whole numbers are their own codes. False if the row has others. */
static bool find_by_counting(af_token_row *row, distinct_values *found)
{
    size_t count = row->genes.count;
    uint32_t highest = af_kernels->to_whole(row->genes.amounts, count, (uint32_t)row->capacity - 1,
                                            found->code_of);
    if (highest == 0)
        return false;
    uint32_t *tables[] = {row->spare[0], row->spare[1], row->spare[2], row->order};
    af_kernels->count_values(found->code_of, count, highest, tables);
    size_t distinct = 0;
    for (uint32_t value = 1, end = 0; value <= highest; value++) {
        uint32_t size = tables[0][value];
        found->codes[distinct] = value;
        found->ends[distinct] = end += size;
        distinct += size > 0;
    }
    found->count = distinct;
    af_cast(found->codes, ANNFEED_UINT32, found->values, ANNFEED_FLOAT64, (int64_t)distinct);
    return true;
}

static void find_by_sorting(af_token_row *row, distinct_values *found)
{
    af_rank_expressed(row, NULL, row->spare[1]); /* which leaves ties as they are */
    size_t count = row->genes.count, last = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t gene = row->order[count - 1 - i];
        double amount = row->genes.amounts[gene];
        last += i > 0 && amount != found->values[last];
        found->values[last] = amount;
        found->ends[last] = (uint32_t)i + 1;
        found->code_of[gene] = found->codes[last] = (uint32_t)last;
    }
    found->count = last + 1;
}

static void transform(const af_token_row *row, distinct_values *found)
{
    int64_t count = (int64_t)found->count;
    af_cast(found->values, ANNFEED_FLOAT64, row->values, ANNFEED_FLOAT32, count);
    (void)af_transform_values(row->values, ANNFEED_FLOAT32, count, &row->transform, row->values);
    af_cast(row->values, ANNFEED_FLOAT32, found->values, ANNFEED_FLOAT64, count);
}

/* Rounds as NumPy's linspace and quantile do, since that decides whether a value equals an edge. */
static void find_edges(const distinct_values *found, size_t count, double *edges)
{
    size_t last_gene = found->ends[found->count - 1] - 1, at = 0;
    double step = count > 1 ? 1 / (double)(count - 1) : 0;
    for (size_t i = 0; i < count; i++) {
        double share = i > 0 && i == count - 1 ? 1 : (double)i * step;
        double place = (double)last_gene * share;
        size_t below = (size_t)place;
        while (found->ends[at] <= below)
            at++;
        double low = found->values[at];
        double high = found->values[at + (below < last_gene && found->ends[at] == below + 1)];
        double part = place - (double)below;
        double rise = (high - low) * (part < 0.5 ? part : 1 - part);
        edges[i] = part < 0.5 ? low + rise : high - rise;
    }
}

void af_bin_values(af_token_row *row)
{
    const annfeed_tokens *options = &row->tokenizer->options;
    size_t count = row->genes.count, edge_count = (size_t)options->bins - 1;
    if (count == 0)
        return;
    distinct_values found = {0, row->wide_spare[0], row->spare[3], row->spare[4], row->spare[5]};
    if (!find_by_counting(row, &found))
        find_by_sorting(row, &found);
    if (af_changes_values(row))
        transform(row, &found);
    double *edges = row->wide_spare[1];
    find_edges(&found, edge_count, edges);
    uint32_t *ranges = row->spare[0], *numbers = row->spare[1];
    for (size_t i = 0, below = 0, up_to = 0; i < found.count; i++) {
        while (below < edge_count && edges[below] < found.values[i])
            below++;
        while (up_to < edge_count && edges[up_to] <= found.values[i])
            up_to++;
        size_t lowest = below + (up_to > below || !options->random_ties);
        ranges[found.codes[i]] = (uint32_t)((up_to - below) << AF_RANGE_SHIFT | lowest);
    }
    if (options->random_ties)
        af_draw_numbers(row, AF_DRAW_BINS, count, numbers);
    else
        memset(numbers, 0, count * sizeof *numbers);
    af_kernels->draw_bins(ranges, found.code_of, numbers, count, row->values);
}
