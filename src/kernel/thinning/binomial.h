/* Binomial draws. Small counts look their result up in a table of whole numbers, so that every
 * processor gives the same. */
#ifndef AF_KERNEL_THINNING_BINOMIAL_H
#define AF_KERNEL_THINNING_BINOMIAL_H

#include "base/random.h"
#include "kernel/internal.h"
#include "kernel/whole.h"

enum {
    AF_TABLED_COUNTS = 32,
    AF_PIECE = AF_TABLED_COUNTS - 1, /* of a larger count, each of which is thinned alone */
    AF_COUNTS_IN_PIECES = 1024,
    AF_THINNING_BLOCK = 2048,
    AF_THINNING_LANES = 8,
};

struct af_binomial {
    double chance;
    /* more_than[n][k] is the chance, in 2^-31, that more than k of n stay. */
    uint32_t more_than[AF_TABLED_COUNTS][AF_TABLED_COUNTS];
    /* Its corner with n and k swapped, and k in the order in which a search needs it. */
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

#define AF_SHARED_DRAW_BITS 16

static inline uint32_t af_shared_draw(uint64_t key)
{
    return (uint32_t)(key * AF_COLUMN_FACTOR_2 >> (64 - AF_SHARED_DRAW_BITS));
}

/* 31 random bits. Going by the column, they are the same whether the row is dense or sparse, and in
 * any order. The lowest, which seldom matter, are the row's, so that 16-bit lanes can compare. */
static inline uint32_t af_column_draw(uint64_t key, uint32_t column)
{
    uint32_t bits = (column ^ (uint32_t)key) * AF_COLUMN_FACTOR_1 + (uint32_t)(key >> 32);
    bits = (bits ^ bits >> 15) * AF_COLUMN_FACTOR_2;
    return bits >> (AF_SHARED_DRAW_BITS + 1) << AF_SHARED_DRAW_BITS | af_shared_draw(key);
}

typedef uint32_t af_binomial_look_up(const af_binomial *binomial, uint32_t count, uint32_t draw);

/* How many stay of a count below AF_COUNTS_IN_PIECES. `draw` is that of the column. */
AF_SPECIALISED uint32_t af_draw_in_pieces(const af_binomial *binomial, uint32_t count, uint64_t key,
                                          uint32_t column, uint32_t draw,
                                          af_binomial_look_up *look_up)
{
    uint32_t staying = 0;
    for (uint32_t piece = 0; count > AF_PIECE; count -= AF_PIECE, piece++)
        staying += look_up(binomial, AF_PIECE, af_column_draw(af_random(key, column), piece));
    return staying + look_up(binomial, count, draw);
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

/* Thins one value of the block. If the table cannot, it lists it as that one of `others`, and
 * returns false. */
AF_SPECIALISED bool af_thin_value(af_thinning_block *block, size_t at, uint32_t draw, size_t other,
                                  af_binomial_look_up *look_up)
{
    uint32_t changed = 0, count = af_whole_of_float(af_load32(block->values + at), &changed);
    if (changed || count >= AF_COUNTS_IN_PIECES) {
        block->others[other] = (uint16_t)at;
        return false;
    }
    if (count > 0)
        block->values[at] = (float)(int32_t)af_draw_in_pieces(
            block->binomial, count, block->key, (uint32_t)block->columns[at], draw, look_up);
    return true;
}

static inline size_t af_corner_row(size_t k)
{
    static const uint8_t ROWS[] = {0, 4, 2, 6, 1, 5, 3};
    return ROWS[k];
}

AF_SPECIALISED void af_fill_corner(af_binomial *binomial)
{
#pragma GCC unroll 8
    for (size_t n = 1; n < AF_THINNING_LANES; n++) {
#pragma GCC unroll 8
        for (size_t k = 0; k < n; k++)
            binomial->corner[af_corner_row(k)][n] = binomial->more_than[n][k];
    }
}

/* A chance in 2^-32. */
static inline uint32_t af_chance_factor(double chance)
{
    return chance * 0x1p32 < UINT32_MAX ? (uint32_t)(chance * 0x1p32 + 0.5) : UINT32_MAX;
}

/* How many stay of any count up to 2^53 in that column. The chance is below 1. */
int64_t af_draw_binomial(const af_binomial *binomial, int64_t count, uint64_t key, int64_t column);

#endif
