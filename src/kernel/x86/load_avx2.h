/* Loads that each yield one cache line of output from a span. */
#ifndef AF_KERNEL_X86_LOAD_AVX2_H
#define AF_KERNEL_X86_LOAD_AVX2_H

#include "kernel/vector/line_source.h"
#include "kernel/x86/avx2.h"

typedef struct {
    __m256i low;
    __m256i high;
} af_line;

AF_AVX2 AF_SPECIALISED af_line af_line_at(const uint8_t *bytes)
{
    return (af_line){_mm256_loadu_si256((const void *)bytes),
                     _mm256_loadu_si256((const void *)(bytes + 32))};
}

/* Sixteen 16-bit items from `plane` and the next, as two vectors of eight. Planes are joined at
 * half width because AVX2 cannot interleave across its two lanes. */
typedef struct {
    __m128i low;
    __m128i high;
} af_words;

AF_AVX2 AF_SPECIALISED af_words af_join_two(const af_line_source *source, size_t plane, size_t item)
{
    __m128i low = _mm_loadu_si128(af_plane_at(source, plane, item));
    __m128i high = _mm_loadu_si128(af_plane_at(source, plane + 1, item));
    return (af_words){_mm_unpacklo_epi8(low, high), _mm_unpackhi_epi8(low, high)};
}

AF_AVX2 AF_SPECIALISED af_words af_load_words(const af_line_source *source, size_t item)
{
    if (source->planar)
        return af_join_two(source, 0, item);
    return (af_words){_mm_loadu_si128((const void *)(source->items + 2 * item)),
                      _mm_loadu_si128((const void *)(source->items + 2 * item + 16))};
}

AF_AVX2 AF_SPECIALISED __m256i af_join_words(__m128i low, __m128i high)
{
    return _mm256_set_m128i(_mm_unpackhi_epi16(low, high), _mm_unpacklo_epi16(low, high));
}

/* Sixteen 32-bit items from `plane` and the next three. */
AF_AVX2 AF_SPECIALISED af_line af_join_four(const af_line_source *source, size_t plane, size_t item)
{
    af_words low = af_join_two(source, plane, item);
    af_words high = af_join_two(source, plane + 2, item);
    return (af_line){af_join_words(low.low, high.low), af_join_words(low.high, high.high)};
}

/* Eight 64-bit items from eight planes. */
AF_AVX2 AF_SPECIALISED af_line af_join_eight(const af_line_source *source, size_t item)
{
    __m128i words[4];
#pragma GCC unroll 4
    for (size_t w = 0; w < 4; w++)
        words[w] = _mm_unpacklo_epi8(_mm_loadl_epi64(af_plane_at(source, 2 * w, item)),
                                     _mm_loadl_epi64(af_plane_at(source, 2 * w + 1, item)));
    __m128i low[2] = {_mm_unpacklo_epi16(words[0], words[1]),
                      _mm_unpackhi_epi16(words[0], words[1])};
    __m128i high[2] = {_mm_unpacklo_epi16(words[2], words[3]),
                       _mm_unpackhi_epi16(words[2], words[3])};
    return (af_line){
        _mm256_set_m128i(_mm_unpackhi_epi32(low[0], high[0]), _mm_unpacklo_epi32(low[0], high[0])),
        _mm256_set_m128i(_mm_unpackhi_epi32(low[1], high[1]), _mm_unpacklo_epi32(low[1], high[1]))};
}

/* As many items as fill a line, unchanged. */
AF_AVX2 AF_SPECIALISED af_line af_load_unchanged(const af_line_source *source, size_t item)
{
    if (!source->planar)
        return af_line_at(source->items + item * source->size);
    if (source->size == 1)
        return af_line_at(af_plane_at(source, 0, item));
    if (source->size == 2) {
        af_words first = af_join_two(source, 0, item);
        af_words second = af_join_two(source, 0, item + 16);
        return (af_line){_mm256_set_m128i(first.high, first.low),
                         _mm256_set_m128i(second.high, second.low)};
    }
    return source->size == 4 ? af_join_four(source, 0, item) : af_join_eight(source, item);
}

/* The low halves of eight 64-bit items, or all ones for an item whose high half is not zero. */
AF_AVX2 AF_SPECIALISED __m256i af_saturate(af_line items)
{
    __m256 first = _mm256_castsi256_ps(items.low);
    __m256 second = _mm256_castsi256_ps(items.high);
    __m256i low = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0x88));
    __m256i high = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0xdd));
    __m256i fits = _mm256_cmpeq_epi32(high, _mm256_setzero_si256());
    return _mm256_permute4x64_epi64(_mm256_blendv_epi8(_mm256_set1_epi32(-1), low, fits), 0xd8);
}

/* Sixteen integers as 32 bits each: small ones extended, 64-bit ones saturated. */
AF_AVX2 AF_SPECIALISED af_line af_load_integers(const af_line_source *source, size_t item,
                                                bool is_signed)
{
    if (source->size == 4)
        return af_load_unchanged(source, item);
    if (source->size == 8)
        return (af_line){af_saturate(af_load_unchanged(source, item)),
                         af_saturate(af_load_unchanged(source, item + 8))};
    if (source->size == 1) {
        __m128i low =
            _mm_loadu_si128(source->planar ? af_plane_at(source, 0, item) : source->items + item);
        __m128i high = _mm_unpackhi_epi64(low, low);
        return is_signed ? (af_line){_mm256_cvtepi8_epi32(low), _mm256_cvtepi8_epi32(high)}
                         : (af_line){_mm256_cvtepu8_epi32(low), _mm256_cvtepu8_epi32(high)};
    }
    af_words words = af_load_words(source, item);
    return is_signed
               ? (af_line){_mm256_cvtepi16_epi32(words.low), _mm256_cvtepi16_epi32(words.high)}
               : (af_line){_mm256_cvtepu16_epi32(words.low), _mm256_cvtepu16_epi32(words.high)};
}

AF_AVX2 AF_SPECIALISED __m256i af_doubles_to_floats(af_line doubles)
{
    return _mm256_castps_si256(_mm256_set_m128(_mm256_cvtpd_ps(_mm256_castsi256_pd(doubles.high)),
                                               _mm256_cvtpd_ps(_mm256_castsi256_pd(doubles.low))));
}

AF_AVX2 AF_SPECIALISED __m256i af_integers_to_floats(__m256i integers, bool may_pass_int32)
{
    if (!may_pass_int32)
        return _mm256_castps_si256(_mm256_cvtepi32_ps(integers));
    /* Both halves convert exactly, so only their sum rounds. */
    __m256 low = _mm256_cvtepi32_ps(_mm256_and_si256(integers, _mm256_set1_epi32(0xffff)));
    __m256 high = _mm256_cvtepi32_ps(_mm256_srli_epi32(integers, 16));
    return _mm256_castps_si256(_mm256_add_ps(_mm256_mul_ps(high, _mm256_set1_ps(0x1p16F)), low));
}

/* Sixteen float32 from float64 or from integers of up to 32 bits. */
AF_AVX2 AF_SPECIALISED af_line af_load_floats(const af_line_source *source, size_t item,
                                              bool is_signed)
{
    if (source->size == 8)
        return (af_line){af_doubles_to_floats(af_load_unchanged(source, item)),
                         af_doubles_to_floats(af_load_unchanged(source, item + 8))};
    af_line integers = af_load_integers(source, item, is_signed);
    bool may_pass_int32 = source->size == 4 && !is_signed;
    return (af_line){af_integers_to_floats(integers.low, may_pass_int32),
                     af_integers_to_floats(integers.high, may_pass_int32)};
}

#endif
