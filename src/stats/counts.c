#include "stats/counts.h"

#include <math.h>

#define MOST_OUTLIER_BYTES (16 * AF_MIB) /* of a thread */

/* Small counts are added as one word: their number, their sum and that of their squares. */
enum {
    LARGEST_SMALL = 255,
    SUM_SHIFT = 12,
    SQUARES_SHIFT = 32,
    MOST_WORD_ROWS = (1 << SUM_SHIFT) - 1,
    MOST_ENTRIES = 1 << 21,
    BLOCK = 64,
};

typedef struct {
    uint32_t entry;
    uint32_t count;
} outlier;

#define WORD(v) ((uint64_t)(v) * (v) << SQUARES_SHIFT | (v) << SUM_SHIFT | ((v) > 0))
#define WORDS_4(v) WORD(v), WORD((v) + 1), WORD((v) + 2), WORD((v) + 3)
#define WORDS_16(v) WORDS_4(v), WORDS_4((v) + 4), WORDS_4((v) + 8), WORDS_4((v) + 12)
#define WORDS_64(v) WORDS_16(v), WORDS_16((v) + 16), WORDS_16((v) + 32), WORDS_16((v) + 48)
static const uint64_t WORDS[] = {WORDS_64(0), WORDS_64(64), WORDS_64(128), WORDS_64(192)};

bool af_counts_fit(const af_study *study)
{
    return study->group_count * study->genes <= MOST_ENTRIES;
}

annfeed_status af_counts_prepare(af_count_tables *tables, annfeed_error *error)
{
    int64_t count = tables->study->group_count * tables->study->genes;
    AF_TRY(AF_NEW(tables->sums, count, error));
    AF_TRY(AF_NEW(tables->words, count, error));
    AF_TRY(AF_NEW(tables->word_rows, tables->study->group_count, error));
    tables->outliers.are_wanted = tables->study->outliers.are_wanted;
    tables->outliers.are_complete = true;
    if (tables->limits || tables->outliers.are_wanted)
        AF_TRY(AF_NEW(tables->caps, count, error));
    for (int64_t i = 0; tables->limits && i < count; i++) {
        double limit = tables->limits[i];
        tables->caps[i] = limit >= LARGEST_SMALL ? LARGEST_SMALL : limit > 0 ? (uint8_t)limit : 0;
    }
    return ANNFEED_OK;
}

static uint32_t sum_in(uint64_t word)
{
    return (uint32_t)word >> SUM_SHIFT;
}

static void unpack_words(af_count_tables *tables, int64_t group)
{
    int64_t genes = tables->study->genes;
    for (int64_t i = group * genes; i < (group + 1) * genes; i++) {
        uint64_t word = tables->words[i];
        tables->words[i] = 0;
        tables->sums[i].count += word & MOST_WORD_ROWS;
        tables->sums[i].sum += sum_in(word);
        tables->sums[i].squares += word >> SQUARES_SHIFT;
    }
    tables->word_rows[group] = 0;
}

/* The largest count that is no outlier among counts of that sum. Limits are near the root of the
 * squared deviations, which for counts is seldom far below that of their sum. */
static uint32_t largest_usual(uint64_t sum)
{
    return (uint32_t)af_max((int64_t)sqrt((double)sum) / 2, 1);
}

static void list_outliers(af_outliers *outliers, const void *more, size_t bytes)
{
    outliers->are_complete = outliers->are_complete &&
                             af_buffer_append(&outliers->list, more, bytes, NULL) == ANNFEED_OK;
}

/* It goes by the sum so far, and so lists more than the whole sum would. */
static void note_if_outlier(af_count_tables *tables, int64_t entry, uint32_t count)
{
    uint32_t usual = largest_usual(tables->sums[entry].sum + sum_in(tables->words[entry]));
    tables->caps[entry] = (uint8_t)af_min(usual, LARGEST_SMALL);
    if (count > usual) {
        tables->outliers.are_complete &= tables->outliers.list.size < MOST_OUTLIER_BYTES;
        list_outliers(&tables->outliers, &(outlier){(uint32_t)entry, count}, sizeof(outlier));
    }
}

static __attribute__((noinline)) void add_large(af_count_tables *tables, int64_t entry,
                                                uint32_t count)
{
    af_count_sums *sums = &tables->sums[entry];
    if (tables->limits && count > tables->limits[entry]) {
        sums->clipped++;
        return;
    }
    sums->count++;
    sums->sum += count;
    sums->squares += (uint64_t)count * count;
    if (tables->caps && !tables->limits)
        note_if_outlier(tables, entry, count);
}

static inline __attribute__((always_inline)) void add_values(af_count_tables *tables, int64_t first,
                                                             const uint16_t *genes,
                                                             const uint16_t *counts, int64_t length,
                                                             bool has_caps, bool are_small)
{
    const uint8_t *caps = has_caps ? tables->caps + first : NULL;
    uint64_t *words = tables->words + first;
#pragma GCC unroll 8
    for (int64_t i = 0; i < length; i++) {
        if (!are_small &&
            __builtin_expect(counts[i] > (has_caps ? caps[genes[i]] : LARGEST_SMALL), 0))
            add_large(tables, first + genes[i], counts[i]);
        else
            words[genes[i]] += WORDS[counts[i]];
    }
}

/* Vector instructions find that a whole block is small, which spares each count its test. */
static void add_uncapped(af_count_tables *tables, int64_t first, const af_row_slot *row)
{
    const uint16_t *genes = row->indices, *counts = row->values, *end = counts + row->length;
    for (; end - counts >= BLOCK; genes += BLOCK, counts += BLOCK) {
        uint16_t seen = 0;
        for (int i = 0; i < BLOCK; i++)
            seen |= counts[i];
        if (seen <= LARGEST_SMALL)
            add_values(tables, first, genes, counts, BLOCK, false, true);
        else
            add_values(tables, first, genes, counts, BLOCK, false, false);
    }
    add_values(tables, first, genes, counts, end - counts, false, false);
}

void af_counts_add_row(af_count_tables *tables, int64_t group, const af_row_slot *row)
{
    int64_t first = group * tables->study->genes;
    if (tables->caps)
        add_values(tables, first, row->indices, row->values, row->length, true, false);
    else
        add_uncapped(tables, first, row);
    if (++tables->word_rows[group] == MOST_WORD_ROWS)
        unpack_words(tables, group);
}

void af_count_sums_merge(af_count_sums *total, const af_count_sums *more, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        total[i].count += more[i].count;
        total[i].sum += more[i].sum;
        total[i].squares += more[i].squares;
        total[i].clipped += more[i].clipped;
    }
}

void af_counts_collect(af_count_tables *tables, af_count_sums *total, af_outliers *outliers)
{
    outliers->are_complete &= tables->outliers.are_complete;
    list_outliers(outliers, tables->outliers.list.data, tables->outliers.list.size);
    for (int64_t group = 0; group < tables->study->group_count; group++)
        unpack_words(tables, group);
    af_count_sums_merge(total, tables->sums,
                        (size_t)(tables->study->group_count * tables->study->genes));
}

bool af_counts_clip(const af_study *study, const double *limits, af_count_sums *sums)
{
    if (!study->outliers.are_complete)
        return false;
    for (int64_t i = 0; i < study->group_count * study->genes; i++) {
        if (limits[i] < 1)
            sums[i] = (af_count_sums){.clipped = sums[i].count};
        else if (largest_usual(sums[i].sum) > limits[i])
            return false;
    }
    const outlier *list = (const outlier *)study->outliers.list.data;
    for (size_t i = 0; i < study->outliers.list.size / sizeof *list; i++) {
        af_count_sums *own = &sums[list[i].entry];
        uint64_t count = list[i].count;
        if (own->count > 0 && (double)count > limits[list[i].entry])
            *own = (af_count_sums){own->count - 1, own->sum - count, own->squares - count * count,
                                   own->clipped + 1};
    }
    return true;
}

void af_counts_free(af_count_tables *tables)
{
    af_buffer_free(&tables->outliers.list);
    free(tables->sums);
    free(tables->words);
    free(tables->caps);
    free(tables->word_rows);
}
