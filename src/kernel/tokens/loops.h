/* Loops over a row's genes: plain C, which each set compiles with its own instructions. */
#ifndef AF_KERNEL_TOKENS_LOOPS_H
#define AF_KERNEL_TOKENS_LOOPS_H

#include <float.h>

#include "kernel/internal.h"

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
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        any_id |= all.ids[i] = (uint32_t)id_of[all.columns[i]];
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

/* A bit for each of 64 numbers, set if it equals `value`. */
typedef uint64_t af_equal_bits(const uint32_t *numbers, uint32_t value);

AF_SPECIALISED uint64_t af_bits_up_to(size_t count)
{
    return count < 64 ? ((uint64_t)1 << count) - 1 : UINT64_MAX;
}

/* Replaces each count by the number of its entry in the table. Most are 1, and take no look-up. */
AF_SPECIALISED void af_find_entries(af_rank_table table, const af_expressed *genes,
                                    uint32_t *restrict counts, af_equal_bits *equal)
{
    for (size_t first = 0, count = genes->count; first < count; first += 64) {
        const uint32_t *columns = genes->columns + first;
        uint64_t higher = ~equal(counts + first, 1) & af_bits_up_to(count - first);
        uint32_t entries[64];
        for (size_t i = 0; i < 64; i++)
            entries[i] = columns[i] + 1;
        for (; higher; higher &= higher - 1) {
            size_t i = (size_t)__builtin_ctzll(higher);
            const uint32_t *start = table.starts + columns[i];
            uint32_t at = start[0] + counts[first + i] - 1;
            entries[i] = at & -(uint32_t)(at <= start[1]);
        }
        memcpy(counts + first, entries, sizeof entries);
    }
}

/* A bit marks each gene's place in the table, and the bits before it give its place in the row. */
AF_SPECIALISED size_t af_order_by_table(af_rank_table table, const af_expressed *genes,
                                        af_rank_room room, uint32_t *restrict order,
                                        af_equal_bits *equal)
{
    uint32_t *restrict places = room.counts;
    size_t count = genes->count, words = table.count / 64 + 1, others = 0;
    af_find_entries(table, genes, places, equal);
    memset(room.marks, 0, words * sizeof *room.marks);
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        places[i] = table.places[places[i]];
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        room.marks[places[i] / 64] |= (uint64_t)1 << places[i] % 64;
    for (size_t first = 0; first < count; first += 64) {
        uint64_t lacking = equal(places + first, table.count) & af_bits_up_to(count - first);
        for (; lacking; lacking &= lacking - 1)
            room.others[others++] = (uint32_t)first + (uint32_t)__builtin_ctzll(lacking);
    }
#pragma GCC unroll 8
    for (size_t word = 0, reached = others; word < words; word++) {
        room.before[word] = (uint32_t)reached;
        reached += (size_t)__builtin_popcountll(room.marks[word]);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        uint64_t up_to = room.marks[places[i] / 64] << (~places[i] % 64);
        order[room.before[places[i] / 64] + (size_t)__builtin_popcountll(up_to) - 1] = (uint32_t)i;
    }
    return others;
}

#endif
