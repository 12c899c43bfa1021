#include "stats/counts.h"

/* Small counts are added as one word: their number, their sum and that of their squares. */
enum {
    LARGEST_SMALL = 255,
    SUM_SHIFT = 12,
    SQUARES_SHIFT = 32,
    MOST_WORD_ROWS = (1 << SUM_SHIFT) - 1,
    MOST_ENTRIES = 1 << 21,
};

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
    if (tables->limits)
        AF_TRY(AF_NEW(tables->caps, count, error));
    for (int64_t i = 0; tables->limits && i < count; i++) {
        double limit = tables->limits[i];
        tables->caps[i] = limit >= LARGEST_SMALL ? LARGEST_SMALL : limit > 0 ? (uint8_t)limit : 0;
    }
    return ANNFEED_OK;
}

static void unpack_words(af_count_tables *tables, int64_t group)
{
    int64_t genes = tables->study->genes;
    for (int64_t i = group * genes; i < (group + 1) * genes; i++) {
        uint64_t word = tables->words[i];
        tables->words[i] = 0;
        tables->sums[i].count += word & MOST_WORD_ROWS;
        tables->sums[i].sum += (uint32_t)word >> SUM_SHIFT;
        tables->sums[i].squares += word >> SQUARES_SHIFT;
    }
    tables->word_rows[group] = 0;
}

static void add_large(const af_count_tables *tables, int64_t entry, uint32_t count)
{
    af_count_sums *sums = &tables->sums[entry];
    if (tables->limits && count > tables->limits[entry]) {
        sums->clipped++;
        return;
    }
    sums->count++;
    sums->sum += count;
    sums->squares += (uint64_t)count * count;
}

static inline __attribute__((always_inline)) void
add_row(const af_count_tables *tables, int64_t first, const af_row_slot *row, bool has_limits)
{
    const uint16_t *genes = row->indices, *counts = row->values;
    const uint8_t *caps = has_limits ? tables->caps + first : NULL;
    uint64_t *words = tables->words + first;
    int64_t length = row->length;
#pragma GCC unroll 8
    for (int64_t i = 0; i < length; i++) {
        if (__builtin_expect(counts[i] > (has_limits ? caps[genes[i]] : LARGEST_SMALL), 0))
            add_large(tables, first + genes[i], counts[i]);
        else
            words[genes[i]] += WORDS[counts[i]];
    }
}

void af_counts_add_row(af_count_tables *tables, int64_t group, const af_row_slot *row)
{
    if (tables->limits)
        add_row(tables, group * tables->study->genes, row, true);
    else
        add_row(tables, group * tables->study->genes, row, false);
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

void af_counts_collect(af_count_tables *tables, af_count_sums *total)
{
    for (int64_t group = 0; group < tables->study->group_count; group++)
        unpack_words(tables, group);
    af_count_sums_merge(total, tables->sums,
                        (size_t)(tables->study->group_count * tables->study->genes));
}

void af_counts_free(af_count_tables *tables)
{
    free(tables->sums);
    free(tables->words);
    free(tables->caps);
    free(tables->word_rows);
}
