#include "kernel/counts.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

AF_AVX2 bool af_to_counts_avx2(const void *values, annfeed_dtype dtype, size_t count,
                               uint16_t *target)
{
    return af_to_counts_loop(values, dtype, count, target);
}

/* The last vector overlaps the one before it. */
AF_AVX2 void af_check_narrow_indices_avx2(const uint8_t *indices, size_t count,
                                          af_index_check *check)
{
    const size_t size = sizeof(uint16_t), lanes = sizeof(__m256i) / size;
    af_check_narrow_indices_portable(indices, count > lanes ? 1 : count, check);
    if (count <= lanes)
        return;
    __m256i highest = _mm256_setzero_si256(), least_rise = _mm256_set1_epi16(1), now = highest;
    for (size_t first = 1; first < count; first += lanes) {
        const uint8_t *at = indices + af_min_size(first, count - lanes) * size;
        now = _mm256_loadu_si256((const void *)at);
        __m256i before = _mm256_loadu_si256((const void *)(at - size));
        least_rise = _mm256_min_epu16(least_rise, _mm256_subs_epu16(now, before));
        highest = _mm256_max_epu16(highest, now);
    }
    __m256i beyond = _mm256_subs_epu16(highest, _mm256_set1_epi16((int16_t)(check->width - 1)));
    check->out_of_range |= !_mm256_testz_si256(beyond, beyond);
    check->unsorted |=
        _mm256_movemask_epi8(_mm256_cmpeq_epi16(least_rise, _mm256_setzero_si256())) != 0;
    check->previous = (uint16_t)_mm256_extract_epi16(now, 15);
}

#endif
