/* Ranking a row's counts by a table: plain C, which each set compiles with its own instructions. */
#ifndef AF_KERNEL_TOKENS_RANKING_H
#define AF_KERNEL_TOKENS_RANKING_H

#include "kernel/tokens/loops.h"

/* Lists the items whose number is `value`, and counts them. It may read and write AF_TOKEN_SLACK
 * more. */
typedef size_t af_list_equal(const uint32_t *numbers, size_t count, uint32_t value, uint32_t *list);

/* Makes `sorted` of the row's places, for which so many words of its marks are set. */
typedef void af_sort_places(af_ranking row, size_t words);

/* Writes the number of each count's entry in the table, where its place will be. */
AF_SPECIALISED void af_find_entries(af_rank_table table, af_ranking row, uint32_t *restrict entries,
                                    af_list_equal *list_equal)
{
    for (size_t i = 0; i < row.length; i++) {
        uint32_t lower = row.counts[i] - 1U;
        entries[i] =
            (lower * table.width + row.columns[i] + 1) & -(uint32_t)(lower < AF_DIRECT_COUNTS);
    }
    for (size_t at = 0, end = list_equal(entries, row.length, 0, row.spare); at < end; at++) {
        size_t i = af_in_register(row.spare[at]);
        const uint32_t *start = table.starts + row.columns[i];
        uint32_t beyond = row.counts[i] - (AF_DIRECT_COUNTS + 1U);
        entries[i] = (start[0] + 1 + beyond) & -(uint32_t)(beyond < start[1] - start[0]);
    }
}

AF_SPECIALISED void af_mark_place(af_rank_table table, af_ranking row, size_t gene)
{
    uint32_t place = row.places[gene] = table.places[row.places[gene]];
    row.marks[place / 64] |= UINT64_C(1) << place % 64;
}

AF_SPECIALISED void af_mark_places(af_rank_table table, af_ranking row)
{
    size_t first = 0;
    for (; first + AF_LINE_NUMBERS <= row.length; first += AF_LINE_NUMBERS) {
        af_prefetch_line(row.next, first);
#pragma GCC unroll 16
        for (size_t i = 0; i < AF_LINE_NUMBERS; i++)
            af_mark_place(table, row, first + i);
    }
    for (size_t i = first; i < row.length; i++)
        af_mark_place(table, row, i);
    for (; first < (size_t)row.next.length; first += AF_LINE_NUMBERS)
        af_prefetch_line(row.next, first);
}

/* The marks before a place say where it belongs. */
AF_SPECIALISED void af_sort_by_marks(af_ranking row, size_t words)
{
    uint32_t *before = row.spare;
    size_t reached = 0;
#pragma GCC unroll 8
    for (size_t word = 0; word < words; word++) {
        before[word] = (uint32_t)reached;
        reached += (size_t)__builtin_popcountll(row.marks[word]);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < row.length; i++) {
        size_t place = af_in_register(row.places[i]);
        uint64_t earlier = row.marks[place / 64] & ((UINT64_C(1) << place % 64) - 1);
        row.sorted[before[place / 64] + (uint32_t)__builtin_popcountll(earlier)] = (uint32_t)place;
    }
}

AF_SPECIALISED void af_write_ranked(af_rank_table table, uint32_t *restrict sorted, size_t count,
                                    int64_t *restrict ids, float *restrict counts)
{
    af_look_up(table.tokens, sorted, count);
    for (size_t i = 0; i < count; i++) {
        ids[i] = sorted[i] & ((1U << table.id_bits) - 1);
        counts[i] = (float)(int32_t)(sorted[i] >> table.id_bits);
    }
}

/* No two genes have the same place in the table, so a bit for each sorts them. */
AF_SPECIALISED size_t af_rank_counts(af_rank_table table, af_ranking *ranking,
                                     af_list_equal *list_equal, af_sort_places *sort_places)
{
    af_ranking row = *ranking;
    size_t words = af_round_up(table.count / 64 + 1, AF_LINE_BYTES / sizeof *row.marks), others = 0;
    af_find_entries(table, row, row.places, list_equal);
    memset(row.marks, 0, words * sizeof *row.marks);
    af_mark_places(table, row);
    size_t lacking = list_equal(row.places, row.length, table.count, row.others);
    for (size_t at = 0; at < lacking; at++) {
        uint32_t i = row.others[others] = row.others[at];
        others += (row.counts[i] > 0) & (table.id_of[row.columns[i]] >= 0);
    }
    sort_places(row, words);
    size_t tabled = row.length - lacking;
    af_write_ranked(table, row.sorted, tabled, row.ranked_ids + others, row.ranked_counts + others);
    ranking->other_count = others;
    return others + tabled;
}

#endif
