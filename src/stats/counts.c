#include "stats/counts.h"

#include <math.h>

#include "kernel/addends.h"
#include "kernel/set.h"

#define MOST_OUTLIER_BYTES (16 * AF_MIB) /* of a thread */
#define MOST_ENTRIES (1 << 21)

typedef struct {
    uint32_t entry;
    uint32_t count;
} outlier;

bool af_counts_fit(const af_study *study)
{
    return study->group_count * study->genes <= MOST_ENTRIES;
}

/* The largest count that is no outlier among counts of that sum. Limits are near the root of the
 * squared deviations, which for counts is seldom far below that of their sum. */
static uint32_t largest_usual(uint64_t sum)
{
    return (uint32_t)af_max((int64_t)sqrt((double)sum) / 2, 1);
}

/* The least square of an excess that must fill the word, so that its count is looked at. */
static uint64_t watched_square(const af_count_tables *tables, int64_t entry)
{
    if (tables->limits && tables->limits[entry] < AF_FULL_EXCESS) {
        uint64_t excess = tables->limits[entry] > 1 ? (uint64_t)tables->limits[entry] : 1;
        return excess * excess;
    }
    if (!tables->outliers.are_wanted)
        return AF_FULL_FIELD;
    uint64_t excess = largest_usual(tables->sums[entry].sum);
    return af_min_size(excess * excess, AF_FULL_FIELD);
}

static inline void start_word(af_count_tables *tables, int64_t entry)
{
    uint64_t head_start = AF_FULL_FIELD - watched_square(tables, entry);
    tables->words[entry] = head_start << AF_SQUARES_SHIFT;
    tables->sums[entry].squares -= head_start;
}

/* Adds the word to the sums. It must then be started again. */
static inline void empty_word(af_count_tables *tables, int64_t entry, uint32_t gene)
{
    af_count_sums *sums = &tables->sums[entry];
    uint64_t word = tables->words[entry];
    uint64_t count = (uint32_t)word / (AF_ADDEND_ONE + gene);
    uint64_t excess = (uint16_t)(word >> AF_EXCESS_SHIFT);
    sums->squares += word >> AF_SQUARES_SHIFT;
    if (tables->limits && tables->limits[entry] < 1) {
        sums->clipped += count;
    } else {
        sums->count += count;
        sums->sum += count + excess;
        sums->squares += count + 2 * excess;
    }
}

static void empty_words(af_count_tables *tables, int64_t group, bool start_again)
{
    int64_t genes = tables->study->genes;
    for (int64_t gene = 0; gene < genes; gene++) {
        empty_word(tables, group * genes + gene, (uint32_t)gene);
        if (start_again)
            start_word(tables, group * genes + gene);
    }
    tables->word_rows[group] = 0;
}

annfeed_status af_counts_prepare(af_count_tables *tables, annfeed_error *error)
{
    int64_t count = tables->study->group_count * tables->study->genes;
    AF_TRY(AF_NEW(tables->sums, count, error));
    AF_TRY(AF_NEW(tables->words, count, error));
    AF_TRY(AF_NEW(tables->word_rows, tables->study->group_count, error));
    AF_TRY(AF_NEW(tables->left, tables->study->genes, error));
    tables->outliers.are_wanted = tables->study->outliers.are_wanted;
    tables->outliers.are_complete = true;
    for (int64_t i = 0; i < count; i++)
        start_word(tables, i);
    return ANNFEED_OK;
}

static void list_outliers(af_outliers *outliers, const void *more, size_t bytes)
{
    outliers->are_complete = outliers->are_complete &&
                             af_buffer_append(&outliers->list, more, bytes, NULL) == ANNFEED_OK;
}

/* Outliers go by the sum so far, and so more are listed than the whole sum would list. */
static void add_alone(af_count_tables *tables, int64_t entry, uint32_t count)
{
    af_count_sums *sums = &tables->sums[entry];
    if (tables->limits && count > tables->limits[entry]) {
        sums->clipped++;
        return;
    }
    sums->count++;
    sums->sum += count;
    sums->squares += (uint64_t)count * count;
    if (tables->outliers.are_wanted && count > largest_usual(sums->sum)) {
        tables->outliers.are_complete &= tables->outliers.list.size < MOST_OUTLIER_BYTES;
        list_outliers(&tables->outliers, &(outlier){(uint32_t)entry, count}, sizeof(outlier));
    }
}

void af_counts_add_row(af_count_tables *tables, int64_t group, const af_row_slot *row)
{
    int64_t first = group * tables->study->genes;
    const uint16_t *genes = row->indices, *counts = row->values;
    size_t count = af_kernels->add_counts(tables->words + first, genes, counts, (size_t)row->length,
                                          tables->left);
    for (const uint16_t *at = tables->left; at < tables->left + count; at++) {
        empty_word(tables, first + genes[*at], genes[*at]);
        add_alone(tables, first + genes[*at], counts[*at]);
        start_word(tables, first + genes[*at]);
    }
    if (++tables->word_rows[group] == AF_FULL_FIELD)
        empty_words(tables, group, true);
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
        empty_words(tables, group, false);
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
    free(tables->left);
    free(tables->word_rows);
}
