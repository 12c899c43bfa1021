/* The kernels for x86-64 with AVX2, BMI2, SSE4.2, PCLMUL and F16C. Elsewhere their files are empty.
 */
#ifndef AF_KERNEL_X86_AVX2_H
#define AF_KERNEL_X86_AVX2_H

#include "kernel/internal.h"

#ifdef __x86_64__

#include <immintrin.h>

#define AF_AVX2 __attribute__((target("avx2,f16c")))
#define AF_VECTORS AF_AVX2 /* for the loops in kernel/vector */

AF_KERNEL(try_copy) af_try_copy_avx2;
AF_KERNEL(try_copy_gaps) af_try_copy_gaps_avx2;
AF_KERNEL(try_copy_narrow_gaps) af_try_copy_narrow_gaps_avx2;
AF_KERNEL(try_sort) af_try_sort_avx2;
AF_KERNEL(try_planar_counts) af_try_planar_counts_avx2;
AF_KERNEL(try_copy_grid) af_try_copy_grid_avx2;
AF_KERNEL(finish_streaming) af_finish_streaming_avx2;
AF_KERNEL(close_up) af_close_up_avx2;
AF_KERNEL(reduce) af_reduce_avx2;
AF_KERNEL(unpack) af_unpack_avx2;
AF_KERNEL(unpack_long) af_unpack_long_avx2;
AF_KERNEL(add_up) af_add_up_avx2;
AF_KERNEL(restore_missing) af_restore_missing_avx2;
AF_KERNEL(keep_low_bytes) af_keep_low_bytes_avx2;
AF_KERNEL(from_float16) af_from_float16_avx2;
AF_KERNEL(add_floats) af_add_floats_avx2;
AF_KERNEL(compute_floats) af_compute_floats_avx2;
AF_KERNEL(narrow_floats) af_narrow_floats_avx2;
AF_KERNEL(scale_floats) af_scale_floats_avx2;
AF_KERNEL(tabulate_binomial) af_tabulate_binomial_avx2;
AF_KERNEL(thin) af_thin_avx2;
AF_KERNEL(to_counts) af_to_counts_avx2;
AF_KERNEL(add_counts) af_add_counts_avx2;
AF_KERNEL(check_narrow_indices) af_check_narrow_indices_avx2;
AF_KERNEL(take_expressed) af_take_expressed_avx2;
AF_KERNEL(round_amounts) af_round_amounts_avx2;
AF_KERNEL(falling_keys) af_falling_keys_avx2;
AF_KERNEL(to_whole) af_to_whole_avx2;
AF_KERNEL(draw_bins) af_draw_bins_avx2;
AF_KERNEL(sort_items) af_sort_items_avx2;
AF_KERNEL(mixed_numbers) af_mixed_numbers_avx2;
AF_KERNEL(rank_counts) af_rank_counts_avx2;
AF_KERNEL(stream_pattern) af_stream_pattern_avx2;
AF_KERNEL(spread_bits) af_spread_bits_avx2;
AF_KERNEL(split_planes) af_split_planes_avx2;
AF_KERNEL(decode_lz4) af_decode_lz4_avx2;
AF_KERNEL(crc32c) af_crc32c_avx2;

/* What moves the two halves of 16 bytes on by `step` bytes, in a carry-less multiplication. */
void af_find_fold_factors(int step, uint64_t factors[2]);

#endif

#endif
