/* The steps of a transform. */
#include "kernel/floats.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

AF_AVX2 void af_from_float16_avx2(const void *halves, size_t count, float *values)
{
    const uint8_t *next = halves;
    size_t done = 0;
    for (; done + 8 <= count; done += 8, next += 16)
        _mm256_storeu_ps(values + done, _mm256_cvtph_ps(_mm_loadu_si128((const void *)next)));
    af_from_float16_portable(next, count - done, values + done);
}

AF_AVX2 void af_add_floats_avx2(const float *values, size_t count, double *sums)
{
    af_add_floats(values, count, sums);
}

AF_AVX2 void af_compute_floats_avx2(float *values, size_t count, float scale, bool log1p)
{
    af_compute_floats(values, count, scale, log1p);
}

AF_AVX2 void af_scale_floats_avx2(float *values, size_t count, const af_column_scales *scales,
                                  size_t first, float clip)
{
    af_scale_floats(values, count, scales, first, clip);
}

AF_AVX2 bool af_narrow_floats_avx2(const float *values, size_t count, annfeed_dtype dtype,
                                   uint16_t *target)
{
    if (dtype == ANNFEED_BFLOAT16) {
        af_to_bfloat16(values, count, target);
        return af_floats_fit(values, count, dtype);
    }
    for (size_t i = 0; i < count; i += 8)
        _mm_storeu_si128((void *)(target + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(values + i), _MM_FROUND_TO_NEAREST_INT));
    return af_floats_fit(values, count, dtype);
}

#endif
