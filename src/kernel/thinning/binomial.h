/* Binomial draws. Small counts look their result up in a table of whole numbers, so that every
 * processor gives the same. */
#ifndef AF_KERNEL_THINNING_BINOMIAL_H
#define AF_KERNEL_THINNING_BINOMIAL_H

#include "kernel/internal.h"
#include "kernel/whole.h"

enum {
    AF_TABLED_COUNTS = 64,
    AF_THINNING_BLOCK = 2048,
    AF_THINNING_LANES = 8,
};

struct af_binomial {
    double chance;
    /* more_than[n][k] is the chance, in 2^-31, that more than k of n stay. */
    uint32_t more_than[AF_TABLED_COUNTS][AF_TABLED_COUNTS];
    /* Parts of that, for vectors: every eighth of each row, and its corner with n and k swapped. */
    uint32_t eighths[AF_TABLED_COUNTS][AF_THINNING_LANES];
    uint32_t corner[AF_THINNING_LANES][AF_THINNING_LANES];
};

/* Some values of one row. */
struct af_thinning_block {
    const af_binomial *binomial;
    uint64_t key; /* of the row */
    const int32_t *columns;
    float *values;
    size_t count;
    uint16_t others[AF_THINNING_BLOCK];
    int32_t room[AF_THINNING_BLOCK]; /* for columns that are not stored in that type */
};

#define AF_COLUMN_FACTOR_1 0x7feb352dU
#define AF_COLUMN_FACTOR_2 0x846ca68bU

/* 31 random bits. Going by the column, they are the same whether the row is dense or sparse, and in
 * any order. */
static inline uint32_t af_column_draw(uint64_t key, uint32_t column)
{
    uint32_t bits = (column ^ (uint32_t)key) * AF_COLUMN_FACTOR_1 + (uint32_t)(key >> 32);
    return (bits ^ bits >> 15) * AF_COLUMN_FACTOR_2 >> 1;
}

/* How many stay of a count below AF_TABLED_COUNTS. */
static inline uint32_t af_look_up_binomial(const af_binomial *binomial, uint32_t count,
                                           uint32_t draw)
{
    const uint32_t *more_than = binomial->more_than[count];
    size_t staying = 0;
#pragma GCC unroll 8
    for (size_t step = AF_TABLED_COUNTS / 2; step > 0; step /= 2)
        staying += step & -(size_t)(draw < more_than[staying + step - 1]);
    return (uint32_t)staying;
}

/* Whether the table has the value, which is then `count`. */
static inline bool af_is_tabled(float value, uint32_t *count)
{
    uint32_t changed = 0;
    *count = af_whole_of_float(af_load32(&value), &changed);
    return !changed && *count < AF_TABLED_COUNTS;
}

/* More than k of n stay if more than k of the first n - 1 do, or just k of them and the last. */
AF_SPECIALISED uint32_t af_with_one_more(uint32_t at_least, uint32_t more_than, uint32_t factor)
{
    return more_than + (uint32_t)((uint64_t)(at_least - more_than) * factor >> 32);
}

/* The kernel tabulate_binomial. */
AF_SPECIALISED void af_tabulate_binomial(af_binomial *binomial, double chance)
{
    uint32_t factor = chance * 0x1p32 < UINT32_MAX ? (uint32_t)(chance * 0x1p32 + 0.5) : UINT32_MAX;
    binomial->chance = chance;
    for (size_t n = 1; n < AF_TABLED_COUNTS; n++) {
        const uint32_t *restrict before = binomial->more_than[n - 1];
        uint32_t *restrict more_than = binomial->more_than[n];
        more_than[0] = af_with_one_more(INT32_MAX, before[0], factor);
        for (size_t k = 1; k <= af_min_size(af_round_up(n - 1, 8), AF_TABLED_COUNTS - 1); k++)
            more_than[k] = af_with_one_more(before[k - 1], before[k], factor);
    }
    for (size_t n = 1; n < AF_TABLED_COUNTS; n++) {
        for (size_t i = 0; i < n / AF_THINNING_LANES; i++)
            binomial->eighths[n][i] = binomial->more_than[n][(i + 1) * AF_THINNING_LANES - 1];
    }
    for (size_t n = 1; n < AF_THINNING_LANES; n++) {
        for (size_t k = 0; k < n; k++)
            binomial->corner[k][n] = binomial->more_than[n][k];
    }
}

/* How many stay of any count up to 2^53 in that column. The chance is below 1. */
int64_t af_draw_binomial(const af_binomial *binomial, int64_t count, uint64_t key, int64_t column);

#endif
