/* Medians in bounded memory. Each pass counts values in buckets between two keys, and the next goes
 * on within the bucket that holds the middle one. */
#include <math.h>

#include "stats/moments.h"

#define HISTOGRAM_BYTES (128 * AF_MIB)

enum {
    FEWEST_BUCKET_BITS = 3,
    MOST_BUCKET_BITS = 11,
    MIDDLES = 2, /* an even number of values has two */
};

/* Looks for the value of a rank among those with keys from `lowest` on, in a range of 2^bits. */
typedef struct {
    int64_t rank;
    int32_t lowest;
    int32_t bits;
} search;

static size_t search_count(const af_study *study)
{
    return (size_t)(study->group_count * study->genes) * MIDDLES;
}

static int bucket_bits(const af_study *study)
{
    int bits = MOST_BUCKET_BITS;
    while (bits > FEWEST_BUCKET_BITS &&
           search_count(study) * sizeof(uint32_t) << bits > HISTOGRAM_BYTES)
        bits--;
    return bits;
}

int af_median_passes(const af_study *study)
{
    return (int)af_divide_up(AF_KEY_BITS, bucket_bits(study));
}

static int32_t bits_left(const search *self, int bits)
{
    return self->bits > bits ? self->bits - bits : 0;
}

static void add(const af_share *share)
{
    int64_t width = share->pass->settings.width;
    int bits = __builtin_ctzll((uint64_t)width);
    const search *searches = (const search *)share->pass->guide.data;
    uint32_t *counts = share->result;
    af_value_block block;
    for (const af_grouped_row *row = share->rows; row < share->rows + share->row_count; row++) {
        af_stretch stretch = af_share_of_row(share, row->row);
        while (af_take_values(share->x, &stretch, &block)) {
            for (int64_t i = 0; i < block.count; i++) {
                if (af_is_missing(share->pass, block.values[i]))
                    continue;
                int32_t key = af_median_key(block.values[i]);
                int64_t first = (row->group * share->study->genes + block.genes[i]) * MIDDLES;
                for (int64_t at = first; at < first + MIDDLES; at++) {
                    uint32_t offset = (uint32_t)(key - searches[at].lowest);
                    if (searches[at].bits > 0 && offset >> searches[at].bits == 0)
                        counts[at * width + (offset >> bits_left(&searches[at], bits))]++;
                }
            }
        }
    }
}

static size_t guide_bytes(const af_study *study, const af_pass *pass)
{
    (void)pass;
    return search_count(study) * sizeof(search);
}

static size_t result_bytes(const af_study *study, const af_pass *pass, int64_t rows)
{
    (void)rows;
    return search_count(study) * (size_t)pass->settings.width * sizeof(uint32_t);
}

static void merge(void *total, const void *section, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint32_t); i++)
        ((uint32_t *)total)[i] += ((const uint32_t *)section)[i];
}

const af_tally af_histograms_tally = {
    "finding medians", .is_exact = true, guide_bytes, result_bytes, add, .merge = merge};

static search begin_search(const af_moments *moments, int64_t middle)
{
    search self = {(moments->count - 1 + middle) / 2, moments->lowest, 0};
    while ((moments->highest - moments->lowest) >> self.bits)
        self.bits++;
    return self;
}

static void narrow_down(search *self, const uint32_t *counts, int bits)
{
    int32_t bucket = 0;
    for (; self->bits > 0 && bucket + 1 < 1 << bits && self->rank >= counts[bucket]; bucket++)
        self->rank -= counts[bucket];
    self->bits = bits_left(self, bits);
    self->lowest += bucket << self->bits;
}

static bool any_is_open(const search *searches, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (searches[i].bits > 0)
            return true;
    }
    return false;
}

static double value_of(int32_t key)
{
    uint64_t bits = (uint64_t)abs(key) << AF_KEY_SHIFT;
    double size;
    memcpy(&size, &bits, sizeof size);
    return key < 0 ? -size : size;
}

annfeed_status af_find_medians(af_study *study, af_pass_settings settings,
                               const af_moments *moments, double *medians, annfeed_error *error)
{
    if (study->end_row > UINT32_MAX)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "medians need fewer than 2^32 rows");
    size_t count = search_count(study);
    int bits = bucket_bits(study);
    search *searches;
    AF_TRY(AF_NEW(searches, count, error));
    for (size_t i = 0; i < count; i++)
        searches[i] = begin_search(&moments[i / MIDDLES], (int64_t)(i % MIDDLES));
    af_pass pass = {settings, {(const uint8_t *)searches, count * sizeof *searches}};
    pass.settings.kind = AF_PASS_HISTOGRAMS;
    pass.settings.width = (int64_t)1 << bits;
    annfeed_status status = ANNFEED_OK;
    while (status == ANNFEED_OK && any_is_open(searches, count)) {
        uint32_t *counts;
        AF_CHECK(AF_NEW(counts, count << bits, error));
        status = af_run_pass(study, &pass, counts, error);
        for (size_t i = 0; i < count; i++)
            narrow_down(&searches[i], counts + (i << bits), bits);
        free(counts);
    }
    for (size_t i = 0; i < count / MIDDLES; i++) {
        const search *middles = &searches[i * MIDDLES];
        medians[i] = moments[i].count == 0 || isnan(moments[i].sum)
                         ? NAN
                         : value_of(middles[0].lowest) / 2 + value_of(middles[1].lowest) / 2;
    }
done:
    free(searches);
    return status;
}
