/* The kernels for x86-64 with AVX-512 as Ice Lake and Zen 4 have it. They replace a few of those
 * for AVX2. Elsewhere their files are empty. */
#ifndef AF_KERNEL_X86_AVX512_H
#define AF_KERNEL_X86_AVX512_H

#include "kernel/x86/avx2.h"

#ifdef __x86_64__

#define AF_AVX512                                                                                  \
    __attribute__((target("avx512f,avx512bw,avx512vl,avx512vbmi,avx512vbmi2,vpclmulqdq,bmi2")))

AF_KERNEL(try_copy_gaps) af_try_copy_gaps_avx512;
AF_KERNEL(sum_gaps) af_sum_gaps_avx512;
AF_KERNEL(thin) af_thin_avx512;
AF_KERNEL(to_counts) af_to_counts_avx512;
AF_KERNEL(take_expressed) af_take_expressed_avx512;
AF_KERNEL(to_whole) af_to_whole_avx512;
AF_KERNEL(count_values) af_count_values_avx512;
AF_KERNEL(draw_bins) af_draw_bins_avx512;
AF_KERNEL(mixed_numbers) af_mixed_numbers_avx512;
AF_KERNEL(rank_counts) af_rank_counts_avx512;
AF_KERNEL(crc32c) af_crc32c_avx512;

/* These three are for lanes of four bytes. */
AF_AVX512 static inline __m512i af_all_lanes(uint32_t bits)
{
    return _mm512_set1_epi32((int32_t)bits);
}

AF_AVX512 static inline __mmask16 af_lanes_before(size_t end)
{
    return (__mmask16)_bzhi_u32(UINT16_MAX, (unsigned)af_min_size(end, 16));
}

AF_AVX512 static inline __m512i af_lane_numbers(void)
{
    return _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

#endif

#endif
