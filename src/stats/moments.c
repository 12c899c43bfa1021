#include "stats/moments.h"

#include <math.h>

/* A group's part of the tables. */
typedef struct {
    af_moments *moments;
    const double *limits; /* or NULL */
} group_tables;

static inline void add_value(group_tables tables, int64_t gene, double value)
{
    af_moments *moments = &tables.moments[gene];
    if (tables.limits && value > tables.limits[gene])
        value = tables.limits[gene];
    if (moments->count++ == 0 && isfinite(value))
        moments->origin = value;
    double distance = value - moments->origin;
    moments->sum += distance;
    moments->squares += distance * distance;
}

static void widen_range(af_moments *moments, int32_t lowest, int32_t highest)
{
    if (moments->count == 0 || lowest < moments->lowest)
        moments->lowest = lowest;
    if (moments->count == 0 || highest > moments->highest)
        moments->highest = highest;
}

void af_moments_merge(af_moments *total, const af_moments *more)
{
    total->missing += more->missing;
    if (more->count == 0)
        return;
    widen_range(total, more->lowest, more->highest);
    if (total->count == 0)
        total->origin = more->origin;
    double offset = more->origin - total->origin, count = (double)more->count;
    total->squares += more->squares + offset * (2 * more->sum + count * offset);
    total->sum += more->sum + count * offset;
    total->count += more->count;
}

static void take_out_missing(const af_pass *pass, af_moments *moments, af_value_block *block)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < block->count; i++) {
        if (af_is_missing(pass, block->values[i])) {
            moments[block->genes[i]].missing++;
        } else {
            block->genes[kept] = block->genes[i];
            block->values[kept++] = block->values[i];
        }
    }
    block->count = kept;
}

static void add_values(const af_share *share, group_tables tables, af_stretch stretch)
{
    af_value_block block;
    while (af_take_values(share->x, &stretch, &block)) {
        if (share->pass->settings.missing_value != 0)
            take_out_missing(share->pass, tables.moments, &block);
        for (int64_t i = 0; share->pass->settings.notes_range && i < block.count; i++) {
            int32_t key = af_median_key(block.values[i]);
            widen_range(&tables.moments[block.genes[i]], key, key);
        }
        for (int64_t i = 0; i < block.count; i++)
            add_value(tables, block.genes[i], block.values[i]);
    }
}

static void add(const af_share *share)
{
    const af_bytes *guide = &share->pass->guide;
    for (const af_grouped_row *row = share->rows; row < share->rows + share->row_count; row++) {
        int64_t start = row->group * share->study->genes;
        group_tables tables = {(af_moments *)share->result + start,
                               guide->size ? (const double *)guide->data + start : NULL};
        add_values(share, tables, af_share_of_row(share, row->row));
    }
}

static size_t guide_bytes(const af_study *study, const af_pass *pass)
{
    return pass->guide.size ? (size_t)(study->group_count * study->genes) * sizeof(double) : 0;
}

/* A result has moments for each group and gene, and then as many sums of counts. */
#define ENTRY_BYTES (sizeof(af_moments) + sizeof(af_count_sums))

static size_t result_bytes(const af_study *study, const af_pass *pass, int64_t rows)
{
    (void)pass, (void)rows;
    return (size_t)(study->group_count * study->genes) * ENTRY_BYTES;
}

static af_count_sums *count_sums(const af_study *study, void *result)
{
    return (af_count_sums *)((af_moments *)result + study->group_count * study->genes);
}

static void merge(void *total, const void *section, size_t bytes)
{
    size_t count = bytes / ENTRY_BYTES;
    af_moments *moments = total;
    const af_moments *more = section;
    for (size_t i = 0; i < count; i++)
        af_moments_merge(&moments[i], &more[i]);
    af_count_sums_merge((af_count_sums *)(moments + count), (const af_count_sums *)(more + count),
                        count);
}

const af_tally af_moments_tally = {"summing", .guide_bytes = guide_bytes, result_bytes, add, merge,
                                   count_sums};

static void merge_count_sums(const af_study *study, const double *limits, af_moments *moments)
{
    for (int64_t i = 0; i < study->group_count * study->genes; i++) {
        af_count_sums sums = count_sums(study, moments)[i];
        af_moments whole = {(int64_t)sums.count, .sum = (double)sums.sum,
                            .squares = (double)sums.squares};
        af_moments_merge(&moments[i], &whole);
        if (limits)
            af_moments_merge(&moments[i],
                             &(af_moments){(int64_t)sums.clipped, .origin = limits[i]});
    }
}

annfeed_status af_find_moments(af_study *study, af_pass_settings settings, af_moments **moments,
                               annfeed_error *error)
{
    size_t count = (size_t)(study->group_count * study->genes);
    AF_TRY(AF_KEEP(*moments, af_allocate(count, ENTRY_BYTES), error));
    settings.kind = AF_PASS_MOMENTS;
    AF_TRY(af_run_pass(study, &(af_pass){.settings = settings}, *moments, error));
    merge_count_sums(study, NULL, *moments);
    return ANNFEED_OK;
}

annfeed_status af_clip_moments(af_study *study, af_moments *plain, const double *limits,
                               af_moments **clipped, annfeed_error *error)
{
    size_t count = (size_t)(study->group_count * study->genes);
    AF_TRY(AF_KEEP(*clipped, af_allocate(count, ENTRY_BYTES), error));
    af_count_sums *sums =
        memcpy(count_sums(study, *clipped), count_sums(study, plain), count * sizeof *sums);
    bool are_all_counts = true;
    for (size_t i = 0; i < count; i++)
        are_all_counts &= (uint64_t)plain[i].count == sums[i].count;
    study->outliers.are_wanted = false;
    if (!are_all_counts || !af_counts_clip(study, limits, sums)) {
        af_pass pass = {{.kind = AF_PASS_MOMENTS},
                        {(const uint8_t *)limits, count * sizeof *limits}};
        memset(sums, 0, count * sizeof *sums);
        AF_TRY(af_run_pass(study, &pass, *clipped, error));
    }
    merge_count_sums(study, limits, *clipped);
    return ANNFEED_OK;
}

af_summary af_summarize(const af_moments *moments, int64_t rows)
{
    double count = (double)moments->count, all = (double)rows;
    double sum = count * moments->origin + moments->sum, deviations = 0;
    if (count > 0) {
        double among = moments->squares - moments->sum / count * moments->sum;
        double from_zeros = all > count ? sum / count * sum * ((all - count) / all) : 0;
        deviations = (among < 0 ? 0 : among) + from_zeros;
    }
    return (af_summary){sum, rows > 0 ? sum / all : NAN, rows > 1 ? deviations / (all - 1) : NAN};
}
