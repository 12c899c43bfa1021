#include "kernel/arm/neon.h"
#include "kernel/row_loops.h"

#ifdef __aarch64__

#ifdef __linux__
#include <sys/auxv.h>
#endif

/* They are optional before Armv8.1. All of Apple's processors have them. */
static bool has_crc_instructions(void)
{
#if defined(__ARM_FEATURE_CRC32) || defined(__APPLE__)
    return true;
#elif defined(__linux__)
    return getauxval(AT_HWCAP) & HWCAP_CRC32;
#else
    return false;
#endif
}

static bool try_sort(const af_sparse_row *from, uint64_t *room, af_sparse_row *to, bool *overflowed)
{
    return af_sort_by_bitmap(from, room, to, overflowed);
}

bool af_offer_neon(af_kernel_set *set)
{
    set->name = "neon";
    set->try_copy = af_try_copy_neon;
    set->try_copy_gaps = af_try_copy_gaps_neon;
    set->try_copy_narrow_gaps = af_try_copy_narrow_gaps_neon;
    set->try_sort = try_sort;
    set->unpack = af_unpack_neon;
    set->unpack_long = af_unpack_long_neon;
    set->add_up = af_add_up_neon;
    set->from_float16 = af_from_float16_neon;
    set->add_floats = af_add_floats_neon;
    set->compute_floats = af_compute_floats_neon;
    set->narrow_floats = af_narrow_floats_neon;
    set->check_narrow_indices = af_check_narrow_indices_neon;
    set->decode_lz4 = af_decode_lz4_neon;
    if (has_crc_instructions())
        set->crc32c = af_crc32c_neon;
    return true;
}

#endif
