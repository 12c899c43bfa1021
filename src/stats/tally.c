#include "stats/tally.h"

#include "kernel/kernel.h"

enum {
    SAMPLED_ROWS = 15,
    STRIDE = 16,
};

static int64_t number_at(const void *numbers, annfeed_dtype dtype, int64_t at)
{
    return dtype == ANNFEED_UINT16  ? ((const uint16_t *)numbers)[at]
           : dtype == ANNFEED_INT32 ? ((const int32_t *)numbers)[at]
                                    : ((const int64_t *)numbers)[at];
}

static af_stretch whole_row(const annfeed_matrix *x, int64_t row)
{
    return (af_stretch){number_at(x->indptr, x->indptr_dtype, row),
                        number_at(x->indptr, x->indptr_dtype, row + 1)};
}

static int64_t guess_start(af_stretch row, int64_t part, int64_t parts)
{
    return row.first + (row.end - row.first) * part / parts;
}

/* Walks from a guess, which touches fewer cache lines than halving does. */
static int64_t find_gene(const annfeed_matrix *x, af_stretch row, int64_t gene, int64_t at)
{
    while (at > row.first && number_at(x->indices, x->indices_dtype, at - 1) >= gene)
        at = af_max(at - STRIDE, row.first);
    while (at + STRIDE < row.end && number_at(x->indices, x->indices_dtype, at + STRIDE) < gene)
        at += STRIDE;
    while (at < row.end && number_at(x->indices, x->indices_dtype, at) < gene)
        at++;
    return at;
}

af_stretch af_share_of_row(const af_share *share, int64_t row)
{
    const annfeed_matrix *x = share->x;
    int64_t width = x->shape[1];
    if (x->layout == ANNFEED_DENSE)
        return (af_stretch){row * width + share->first_gene, row * width + share->end_gene};
    af_stretch all = whole_row(x, row), own = all;
    if (share->first_gene > 0)
        own.first =
            find_gene(x, all, share->first_gene, guess_start(all, share->part, share->parts));
    if (share->end_gene < width)
        own.end =
            find_gene(x, all, share->end_gene, guess_start(all, share->part + 1, share->parts));
    return own;
}

bool af_take_values(const annfeed_matrix *x, af_stretch *stretch, af_value_block *block)
{
    int64_t first = stretch->first, count = af_min(stretch->end - first, AF_TALLY_BLOCK);
    if (count <= 0)
        return false;
    stretch->first += count;
    af_cast((const uint8_t *)x->values + (size_t)first * annfeed_dtype_size(x->dtype), x->dtype,
            block->values, ANNFEED_FLOAT64, count);
    if (x->layout == ANNFEED_DENSE) {
        for (int64_t i = 0, gene = first % x->shape[1]; i < count; i++)
            block->genes[i] = (int32_t)(gene + i);
    } else {
        af_cast((const uint8_t *)x->indices + (size_t)first * annfeed_dtype_size(x->indices_dtype),
                x->indices_dtype, block->genes, ANNFEED_INT32, count);
    }
    int64_t kept = 0;
    while (kept < count && block->values[kept] != 0)
        kept++;
    for (int64_t i = kept; i < count; i++) {
        block->genes[kept] = block->genes[i];
        block->values[kept] = block->values[i];
        kept += block->values[i] != 0;
    }
    block->count = kept;
    return true;
}

int64_t af_first_gene_of_part(const annfeed_matrix *x, int64_t part, int64_t parts)
{
    if (x->layout == ANNFEED_DENSE || part == 0 || part == parts)
        return x->shape[1] * part / parts;
    int64_t sum = 0, count = 0;
    for (int64_t i = 0; i < SAMPLED_ROWS; i++) {
        af_stretch row = whole_row(x, x->shape[0] * i / SAMPLED_ROWS);
        if (row.first < row.end) {
            sum += number_at(x->indices, x->indices_dtype, guess_start(row, part, parts));
            count++;
        }
    }
    return count ? sum / count : x->shape[1] * part / parts;
}
