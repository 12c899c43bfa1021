/* The kernels for aarch64, where every processor has NEON. Elsewhere their files are empty. */
#ifndef AF_KERNEL_ARM_NEON_H
#define AF_KERNEL_ARM_NEON_H

#include "kernel/internal.h"

#ifdef __aarch64__

#include <arm_neon.h>

#define AF_VECTORS /* the loops in kernel/vector need no attribute */

AF_KERNEL(try_copy) af_try_copy_neon;
AF_KERNEL(try_copy_gaps) af_try_copy_gaps_neon;
AF_KERNEL(try_copy_narrow_gaps) af_try_copy_narrow_gaps_neon;
AF_KERNEL(unpack) af_unpack_neon;
AF_KERNEL(unpack_long) af_unpack_long_neon;
AF_KERNEL(add_up) af_add_up_neon;
AF_KERNEL(from_float16) af_from_float16_neon;
AF_KERNEL(add_floats) af_add_floats_neon;
AF_KERNEL(compute_floats) af_compute_floats_neon;
AF_KERNEL(narrow_floats) af_narrow_floats_neon;
AF_KERNEL(check_narrow_indices) af_check_narrow_indices_neon;
AF_KERNEL(decode_lz4) af_decode_lz4_neon;
AF_KERNEL(crc32c) af_crc32c_neon; /* needs the CRC instructions too */

#endif

#endif
