#include "kernel/x86/avx512.h"

#ifdef __x86_64__

bool af_offer_avx512(af_kernel_set *set)
{
    if (!af_offer_avx2(set) || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512vbmi") ||
        !__builtin_cpu_supports("avx512vbmi2") || !__builtin_cpu_supports("vpclmulqdq"))
        return false;
    set->name = "avx512";
    set->try_copy_gaps = af_try_copy_gaps_avx512;
    set->sum_gaps = af_sum_gaps_avx512;
    set->thin = af_thin_avx512;
    set->to_counts = af_to_counts_avx512;
    set->take_expressed = af_take_expressed_avx512;
    set->to_whole = af_to_whole_avx512;
    set->count_values = af_count_values_avx512;
    set->draw_bins = af_draw_bins_avx512;
    set->mixed_numbers = af_mixed_numbers_avx512;
    set->rank_counts = af_rank_counts_avx512;
    set->crc32c = af_crc32c_avx512;
    return true;
}

#endif
