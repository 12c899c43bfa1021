#include "kernel/x86/avx2.h"

#ifdef __x86_64__

#include <cpuid.h>

static void put_entries(af_kernel_set *set)
{
    set->name = "avx2";
    set->try_copy = af_try_copy_avx2;
    set->try_copy_gaps = af_try_copy_gaps_avx2;
    set->try_copy_narrow_gaps = af_try_copy_narrow_gaps_avx2;
    set->try_sort = af_try_sort_avx2;
    set->try_planar_counts = af_try_planar_counts_avx2;
    set->try_copy_grid = af_try_copy_grid_avx2;
    set->finish_streaming = af_finish_streaming_avx2;
    set->close_up = af_close_up_avx2;
    set->reduce = af_reduce_avx2;
    set->unpack = af_unpack_avx2;
    set->unpack_long = af_unpack_long_avx2;
    set->add_up = af_add_up_avx2;
    set->restore_missing = af_restore_missing_avx2;
    set->keep_low_bytes = af_keep_low_bytes_avx2;
    set->from_float16 = af_from_float16_avx2;
    set->add_floats = af_add_floats_avx2;
    set->compute_floats = af_compute_floats_avx2;
    set->narrow_floats = af_narrow_floats_avx2;
    set->scale_floats = af_scale_floats_avx2;
    set->tabulate_binomial = af_tabulate_binomial_avx2;
    set->thin = af_thin_avx2;
    set->to_counts = af_to_counts_avx2;
    set->add_counts = af_add_counts_avx2;
    set->check_narrow_indices = af_check_narrow_indices_avx2;
    set->take_expressed = af_take_expressed_avx2;
    set->round_amounts = af_round_amounts_avx2;
    set->falling_keys = af_falling_keys_avx2;
    set->to_whole = af_to_whole_avx2;
    set->draw_bins = af_draw_bins_avx2;
    set->sort_items = af_sort_items_avx2;
    set->mixed_numbers = af_mixed_numbers_avx2;
    set->rank_counts = af_rank_counts_avx2;
    set->stream_pattern = af_stream_pattern_avx2;
    set->spread_bits = af_spread_bits_avx2;
    set->split_planes = af_split_planes_avx2;
    set->decode_lz4 = af_decode_lz4_avx2;
    set->crc32c = af_crc32c_avx2;
}

/* Older compilers cannot ask for it by name. */
static bool has_f16c(void)
{
    unsigned a, b, features = 0, d;
    return __get_cpuid(1, &a, &b, &features, &d) && features & bit_F16C;
}

bool af_offer_avx2(af_kernel_set *set)
{
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2") ||
        !__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("pclmul") || !has_f16c())
        return false;
    put_entries(set);
    return true;
}

#endif
