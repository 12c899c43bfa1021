#include "kernel/set.h"

static const af_kernel_set PORTABLE = {
    .name = "portable",
    .close_up = af_close_up_portable,
    .reduce = af_reduce_portable,
    .unpack = af_unpack_portable,
    .unpack_long = af_unpack_long_portable,
    .add_up = af_add_up_portable,
    .sum_gaps = af_sum_gaps_portable,
    .restore_missing = af_restore_missing_portable,
    .keep_low_bytes = af_keep_low_bytes_portable,
    .from_float16 = af_from_float16_portable,
    .add_floats = af_add_floats_portable,
    .compute_floats = af_compute_floats_portable,
    .narrow_floats = af_narrow_floats_portable,
    .scale_floats = af_scale_floats_portable,
    .tabulate_binomial = af_tabulate_binomial_portable,
    .thin = af_thin_portable,
    .to_counts = af_to_counts_portable,
    .add_counts = af_add_counts_portable,
    .check_narrow_indices = af_check_narrow_indices_portable,
    .take_expressed = af_take_expressed_portable,
    .round_amounts = af_round_amounts_portable,
    .falling_keys = af_falling_keys_portable,
    .to_whole = af_to_whole_portable,
    .count_values = af_count_values_portable,
    .draw_bins = af_draw_bins_portable,
    .sort_items = af_sort_items_portable,
    .mixed_numbers = af_mixed_numbers_portable,
    .rank_counts = af_rank_counts_portable,
    .stream_pattern = af_stream_pattern_portable,
    .spread_bits = af_spread_bits_portable,
    .split_planes = af_split_planes_portable,
    .decode_lz4 = af_decode_lz4_portable,
    .crc32c = af_crc32c_portable,
};

enum {
    MOST_SETS = 3
};

static af_kernel_set sets[MOST_SETS];
static size_t set_count;

const af_kernel_set *af_kernels = &PORTABLE;

const af_kernel_set *af_kernel_set_at(size_t number)
{
    return number < set_count ? &sets[number] : NULL;
}

/* At load time, since getenv on a thread would race with the host program's setenv. */
__attribute__((constructor)) static void choose_kernels(void)
{
    for (size_t i = 0; i < MOST_SETS; i++)
        sets[i] = PORTABLE;
    set_count = 1;
#if defined(__x86_64__)
    set_count += af_offer_avx2(&sets[set_count]);
    set_count += af_offer_avx512(&sets[set_count]);
#elif defined(__aarch64__)
    set_count += af_offer_neon(&sets[set_count]);
#endif
    const char *wanted = getenv("ANNFEED_KERNELS");
    if (!wanted || !af_use_kernels(wanted))
        af_kernels = &sets[set_count - 1];
}

bool af_use_kernels(const char *name)
{
    for (size_t i = 0; i < set_count; i++) {
        if (strcmp(name, sets[i].name) == 0) {
            af_kernels = &sets[i];
            return true;
        }
    }
    return false;
}

const char *annfeed_kernels(void)
{
    return af_kernels->name;
}
