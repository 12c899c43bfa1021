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
    for (size_t first = 0; first < count; first += AF_LINE_NUMBERS) {
        af_prefetch_line(all.next, first);
#pragma GCC unroll 4
        for (size_t i = first, end = af_min_size(first + AF_LINE_NUMBERS, count); i < end; i++)
            any_id |= all.ids[i] = (uint32_t)id_of[all.columns[i]];
    }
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

/* Writes the number of each count's entry in the table. */
AF_SPECIALISED void af_find_entries(af_rank_table table, af_ranking row, uint32_t *restrict entries,
                                    af_equal_bits *equal)
{
    for (size_t i = 0; i < row.length; i++) {
        uint32_t lower = row.counts[i] - 1U;
        entries[i] =
            (lower * table.width + row.columns[i] + 1) & -(uint32_t)(lower < AF_DIRECT_COUNTS);
    }
    for (size_t first = 0; first < row.length; first += 64) {
        for (uint64_t rest = equal(entries + first, 0) & af_bits_up_to(row.length - first); rest;
             rest &= rest - 1) {
            size_t i = first + (size_t)__builtin_ctzll(rest);
            const uint32_t *start = table.starts + row.columns[i];
            uint32_t beyond = row.counts[i] - (AF_DIRECT_COUNTS + 1U);
            entries[i] = (start[0] + 1 + beyond) & -(uint32_t)(beyond < start[1] - start[0]);
        }
    }
}

/* An id takes its value along, so that each gene writes to one scattered place. */
AF_SPECIALISED void af_place_gene(af_ranking row, size_t gene)
{
    size_t word = row.entries[gene].word;
    __asm__("" : "+r"(word)); /* vectors would only gather and scatter, which is slower */
    uint64_t up_to = row.marks[word] << row.entries[gene].later_bits % 64;
    size_t end = row.before[word] + (uint32_t)__builtin_popcountll(up_to);
    uint32_t *pair = (uint32_t *)(row.ranked_ids + end - 1);
    memcpy(pair, &row.entries[gene].id, sizeof *pair);
    memcpy(pair + 1, row.values + gene, sizeof *pair);
}

AF_SPECIALISED void af_place_ranked(af_ranking row)
{
    size_t first = 0;
    for (; first + AF_LINE_NUMBERS <= row.length; first += AF_LINE_NUMBERS) {
        af_prefetch_line(row.next, first);
#pragma GCC unroll 16
        for (size_t i = 0; i < AF_LINE_NUMBERS; i++)
            af_place_gene(row, first + i);
    }
    for (size_t i = first; i < row.length; i++)
        af_place_gene(row, i);
    for (; first < (size_t)row.next.length; first += AF_LINE_NUMBERS)
        af_prefetch_line(row.next, first);
}

AF_SPECIALISED void af_split_ranked(int64_t *restrict ids, size_t count, float *restrict values)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)((uint64_t)ids[i] >> 32);
        memcpy(values + i, &bits, sizeof bits);
        ids[i] &= UINT32_MAX;
    }
}

/* Writes for each word how many bits those before it have, starting from `reached`. It may go on
 * for AF_TOKEN_SLACK more. */
typedef void af_bits_before(const uint64_t *words, size_t count, size_t reached, uint32_t *before);

AF_SPECIALISED void af_count_bits_before(const uint64_t *words, size_t count, size_t reached,
                                         uint32_t *before)
{
#pragma GCC unroll 8
    for (size_t word = 0; word < count; word++) {
        before[word] = (uint32_t)reached;
        reached += (size_t)__builtin_popcountll(words[word]);
    }
}

/* A bit marks each gene's place in the table, and the bits before it give its place in the row. */
AF_SPECIALISED size_t af_rank_counts(af_rank_table table, af_ranking *ranking, af_equal_bits *equal,
                                     af_bits_before *count_before)
{
    af_ranking row = *ranking;
    size_t words = table.count / 64 + 1, others = 0, tabled = row.length;
    af_find_entries(table, row, row.numbers, equal);
    memset(row.marks, 0, words * sizeof *row.marks);
#pragma GCC unroll 8
    for (size_t i = 0; i < row.length; i++) {
        const af_rank_entry *entry = &table.entries[row.numbers[i]];
        row.marks[entry->word] |= UINT64_C(1) << 63 >> entry->later_bits % 64;
        row.entries[i] = *entry;
    }
    for (size_t first = 0; first < row.length; first += 32) { /* an entry is two numbers */
        uint64_t lacking = equal((const uint32_t *)(row.entries + first), AF_NOT_TABLED) &
                           af_bits_up_to(2 * (row.length - first));
        for (; lacking; lacking &= lacking - 1, tabled--) {
            size_t i = first + (size_t)__builtin_ctzll(lacking) / 2;
            row.others[others] = (uint32_t)i;
            others += (row.counts[i] > 0) & (table.id_of[row.columns[i]] >= 0);
        }
    }
    count_before(row.marks, words, others, row.before);
    af_place_ranked(row);
    af_split_ranked(row.ranked_ids + others, tabled, row.ranked_values + others);
    ranking->other_count = others;
    return others + tabled;
}

#endif
