/* Loops over a row's genes: plain C, which each set compiles with its own instructions. */
#ifndef AF_KERNEL_TOKENS_LOOPS_H
#define AF_KERNEL_TOKENS_LOOPS_H

#include <float.h>

#include "kernel/internal.h"

/* Keeps a loop scalar, where vectors would only gather and scatter, which is slower. */
AF_SPECIALISED size_t af_in_register(size_t number)
{
    __asm__("" : "+r"(number));
    return number;
}

AF_SPECIALISED int af_bit_length(uint32_t value)
{
    return value ? 32 - __builtin_clz(value) : 0;
}

AF_SPECIALISED bool af_sorts_before(const af_sort_by *by, uint32_t item, uint32_t other)
{
    for (size_t level = 0; level < AF_SORT_LEVELS; level++) {
        if (by->levels[level][item] != by->levels[level][other])
            return by->levels[level][item] < by->levels[level][other];
    }
    return item < other;
}

/* Which genes stay is settled for 64 at a time, so that no store's address waits for a load. */
AF_SPECIALISED size_t af_close_up_expressed(af_expressed genes)
{
    size_t kept = 0;
    for (size_t first = 0; first < genes.count; first += 64) {
        uint64_t stays = 0;
        for (size_t i = 0, end = af_min_size(64, genes.count - first); i < end; i++)
            stays |=
                (uint64_t)((genes.ids[first + i] <= INT32_MAX) & (genes.amounts[first + i] != 0))
                << i;
        for (; stays; stays &= stays - 1, kept++) {
            size_t at = first + (size_t)__builtin_ctzll(stays);
            genes.columns[kept] = genes.columns[at];
            genes.ids[kept] = genes.ids[at];
            genes.amounts[kept] = genes.amounts[at];
        }
    }
    return kept;
}

#define AF_LINE_NUMBERS (AF_LINE_BYTES / sizeof(uint32_t))

/* Of the next row, a line at a time while this one is worked on, since a burst of them is dropped.
 * It takes items for four bytes, and so fetches only part of larger ones. */
AF_SPECIALISED void af_prefetch_line(af_sparse_row next, size_t first)
{
    if (first < (size_t)next.length) {
        __builtin_prefetch((const uint32_t *)next.values + first, 0, 2);
        __builtin_prefetch((const uint32_t *)next.indices + first, 0, 2);
    }
}

AF_SPECIALISED void af_take_expressed(const af_sparse_row *row, const int32_t *id_of,
                                      af_expressed *genes)
{
    af_expressed all = *genes;
    size_t count = all.count = (size_t)row->length;
    if (count > 0 && row->indices)
        memcpy(all.columns, row->indices, count * sizeof *all.columns);
    for (size_t i = 0, end = row->indices ? 0 : count; i < end; i++)
        all.columns[i] = (uint32_t)i;
    const void *values = row->values;
    bool is_double = row->dtype == ANNFEED_FLOAT64;
    uint64_t zeros = 0;
    for (size_t i = 0; i < count; i++) {
        all.amounts[i] = is_double ? ((const double *)values)[i] : ((const float *)values)[i];
        zeros += all.amounts[i] == 0;
    }
    uint32_t any_id = 0;
    size_t first = 0;
    for (; first + AF_LINE_NUMBERS <= count; first += AF_LINE_NUMBERS) {
        af_prefetch_line(all.next, first);
#pragma GCC unroll 16
        for (size_t i = 0; i < AF_LINE_NUMBERS; i++)
            all.ids[first + i] = (uint32_t)id_of[af_in_register(all.columns[first + i])];
    }
    for (size_t i = first; i < count; i++)
        all.ids[i] = (uint32_t)id_of[all.columns[i]];
    for (size_t i = 0; i < count; i++)
        any_id |= all.ids[i];
    genes->count = zeros || any_id > INT32_MAX ? af_close_up_expressed(all) : count;
}

AF_SPECIALISED bool af_round_amounts(const double *restrict amounts, size_t count,
                                     float *restrict values)
{
    uint32_t highest = 0; /* as bits, so that negative numbers and NaN are high */
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)amounts[i];
        uint32_t bits = af_load32(&values[i]);
        highest = bits > highest ? bits : highest;
    }
    return highest <= af_load32(&(float){FLT_MAX});
}

/* The bits of positive doubles order as they do. */
AF_SPECIALISED void af_falling_keys(const af_expressed *genes, const double *restrict divisors,
                                    uint32_t *restrict high, uint32_t *restrict low)
{
    const double *amounts = genes->amounts;
    const int32_t *columns = (const int32_t *)genes->columns;
    for (size_t i = 0, count = genes->count; i < count; i++) {
        double key = divisors ? amounts[i] / divisors[columns[i]] : amounts[i];
        uint64_t bits;
        memcpy(&bits, &key, sizeof bits);
        high[i] = (uint32_t)(~bits >> 32);
        low[i] = (uint32_t)~bits;
    }
}

AF_SPECIALISED uint32_t af_to_whole(const double *restrict amounts, size_t count, uint32_t limit,
                                    uint32_t *restrict whole)
{
    /* Adding this leaves a whole number in the low bits, and rounds any other. */
    const double shift = 0x1p52;
    uint64_t stray = 0;
    uint32_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        double moved = amounts[i] + shift;
        uint64_t bits;
        memcpy(&bits, &moved, sizeof bits);
        whole[i] = (uint32_t)bits;
        stray |= (uint64_t)(moved - shift != amounts[i]) | (uint64_t)(amounts[i] > limit);
        highest = whole[i] > highest ? whole[i] : highest;
    }
    return stray ? 0 : highest;
}

AF_SPECIALISED void af_look_up(const uint32_t *restrict table, uint32_t *restrict numbers,
                               size_t count)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        numbers[i] = table[af_in_register(numbers[i])];
}

/* Takes each gene's own range. */
AF_SPECIALISED void af_draw_from_ranges(const uint32_t *ranges, const uint32_t *numbers,
                                        size_t count, float *restrict bins)
{
    for (size_t i = 0; i < count; i++)
        bins[i] = (float)(int32_t)((ranges[i] & ((1U << AF_RANGE_SHIFT) - 1)) +
                                   af_scale_draw(numbers[i], ranges[i] >> AF_RANGE_SHIFT));
}

/* A 32-bit mixer, which vectors have the multiplications for. */
AF_SPECIALISED void af_mixed_numbers(uint64_t key, size_t count, uint32_t *numbers)
{
    for (uint32_t i = 0; i < (uint32_t)count; i++) {
        uint32_t bits = i * 0x9e3779b9U + (uint32_t)key;
        bits = (bits ^ bits >> 16) * 0x21f0aaadU + (uint32_t)(key >> 32);
        bits = (bits ^ bits >> 15) * 0x735a2d97U;
        numbers[i] = bits ^ bits >> 15;
    }
}

#endif
