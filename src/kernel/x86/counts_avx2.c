#include "kernel/addends.h"
#include "kernel/counts.h"
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

#include "kernel/x86/load_avx2.h"

enum {
    LANES = sizeof(__m256i) / sizeof(uint16_t),
    BLOCK = 128, /* addends that are made at a time */
};

AF_AVX2 AF_SPECIALISED __m256i load(const void *bytes)
{
    return _mm256_loadu_si256(bytes);
}

AF_AVX2 bool af_to_counts_avx2(const void *values, annfeed_dtype dtype, size_t count,
                               uint16_t *target)
{
    return af_to_counts_loop(values, dtype, count, target);
}

/* Sixteen counts from the halves of floats. Any that is none sets bits in `changed`. */
AF_AVX2 AF_SPECIALISED __m256i counts_of_halves(__m256i low, __m256i high, __m256i *changed)
{
    __m256i floats[] = {_mm256_unpacklo_epi16(low, high), _mm256_unpackhi_epi16(low, high)};
    __m256i whole[2];
    for (int i = 0; i < 2; i++) {
        whole[i] = _mm256_and_si256(_mm256_cvttps_epi32(_mm256_castsi256_ps(floats[i])),
                                    _mm256_set1_epi32(UINT16_MAX));
        __m256i back = _mm256_castps_si256(_mm256_cvtepi32_ps(whole[i]));
        *changed = _mm256_or_si256(*changed, _mm256_xor_si256(back, floats[i]));
    }
    return _mm256_packus_epi32(whole[0], whole[1]);
}

/* The last step overlaps the one before it. */
AF_AVX2 bool af_try_planar_counts_avx2(const af_span *span, size_t start, size_t count,
                                       uint16_t *target)
{
    const size_t step = sizeof(__m256i);
    if (span->items || span->dtype != ANNFEED_FLOAT32 || count < step)
        return false;
    af_line_source source = af_line_source_at(sizeof(float), true, span, start);
    __m256i changed = _mm256_setzero_si256();
    for (size_t first = 0; first < count; first += step) {
        size_t at = af_min_size(first, count - step);
        __m256i bytes[sizeof(float)];
        for (size_t b = 0; b < sizeof(float); b++)
            bytes[b] = load(af_plane_at(&source, b, at));
        __m256i even = counts_of_halves(_mm256_unpacklo_epi8(bytes[0], bytes[1]),
                                        _mm256_unpacklo_epi8(bytes[2], bytes[3]), &changed);
        __m256i odd = counts_of_halves(_mm256_unpackhi_epi8(bytes[0], bytes[1]),
                                       _mm256_unpackhi_epi8(bytes[2], bytes[3]), &changed);
        _mm256_storeu_si256((void *)(target + at), _mm256_permute2x128_si256(even, odd, 0x20));
        _mm256_storeu_si256((void *)(target + at + LANES),
                            _mm256_permute2x128_si256(even, odd, 0x31));
    }
    return _mm256_testz_si256(changed, changed);
}

/* Pairs of lanes in the order that two interleavings within each half undo. */
AF_AVX2 AF_SPECIALISED __m256i deal(__m256i lanes)
{
    return _mm256_permutevar8x32_epi32(lanes, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
}

AF_AVX2 AF_SPECIALISED void store_joined(uint64_t *addends, __m256i low, __m256i high)
{
    _mm256_storeu_si256((void *)addends, _mm256_unpacklo_epi32(low, high));
    _mm256_storeu_si256((void *)(addends + 4), _mm256_unpackhi_epi32(low, high));
}

AF_AVX2 AF_SPECIALISED void write_addends(__m256i genes, __m256i counts, uint64_t *addends)
{
    __m256i count = _mm256_min_epu16(deal(counts), _mm256_set1_epi16(AF_FULL_EXCESS + 1));
    __m256i one = _mm256_min_epu16(count, _mm256_set1_epi16(1));
    __m256i gene = _mm256_sign_epi16(deal(genes), one);
    __m256i excess = _mm256_sub_epi16(count, one);
    __m256i square = _mm256_min_epu16(_mm256_mullo_epi16(excess, excess),
                                      _mm256_set1_epi16((int16_t)AF_FULL_FIELD));
    store_joined(addends, _mm256_unpacklo_epi16(gene, one), _mm256_unpacklo_epi16(excess, square));
    store_joined(addends + LANES / 2, _mm256_unpackhi_epi16(gene, one),
                 _mm256_unpackhi_epi16(excess, square));
}

/* Whether the word's top bit is then set. Compilers spend an instruction more on its address. */
AF_AVX2 AF_SPECIALISED bool add_to_word(uint64_t *word, uint64_t addend)
{
    bool is_full;
    __asm__("addq %2, %0" : "+m"(*word), "=@ccs"(is_full) : "r"(addend));
    return is_full;
}

/* add_counts for sixteen addends, from place `first` on. Returns the end of the list. */
AF_AVX2 AF_SPECIALISED uint16_t *add_addends(uint64_t *words, const uint16_t *genes,
                                             const uint64_t *addends, size_t first, uint16_t *left)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < LANES; i++) {
        if (__builtin_expect(add_to_word(&words[(uint16_t)addends[i]], addends[i]), 0)) {
            words[genes[first + i]] -= addends[i];
            *left++ = (uint16_t)(first + i);
        }
    }
    return left;
}

AF_AVX2 size_t af_add_counts_avx2(uint64_t *words, const uint16_t *genes, const uint16_t *counts,
                                  size_t count, uint16_t *left)
{
    if (count < LANES)
        return af_add_counts_portable(words, genes, counts, count, left);
    _Alignas(AF_LINE_BYTES) uint64_t addends[BLOCK];
    uint16_t *end = left;
    size_t whole = count / LANES * LANES;
    for (size_t done = 0; done < whole; done += BLOCK) {
        size_t part = af_min_size(whole - done, BLOCK);
        for (size_t at = 0; at < part; at += LANES)
            write_addends(load(genes + done + at), load(counts + done + at), addends + at);
        for (size_t at = 0; at < part; at += LANES)
            end = add_addends(words, genes, addends + at, done + at, end);
    }
    /* The last vector overlaps the one before it, whose counts become zeros. */
    size_t last = count - LANES;
    __m256i is_new =
        _mm256_cmpgt_epi16(_mm256_setr_epi16(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16),
                           _mm256_set1_epi16((int16_t)(whole - last)));
    write_addends(load(genes + last), _mm256_and_si256(load(counts + last), is_new), addends);
    end = add_addends(words, genes, addends, last, end);
    return (size_t)(end - left);
}

/* The last vector overlaps the one before it. */
AF_AVX2 void af_check_narrow_indices_avx2(const uint8_t *indices, size_t count,
                                          af_index_check *check)
{
    const size_t size = sizeof(uint16_t);
    af_check_narrow_indices_portable(indices, count > LANES ? 1 : count, check);
    if (count <= LANES)
        return;
    const uint8_t *last = indices + (count - LANES) * size;
    __m256i highest = load(last), least_rise = _mm256_subs_epu16(highest, load(last - size));
#pragma GCC unroll 4
    for (const uint8_t *at = indices + size; at < last; at += LANES * size) {
        least_rise = _mm256_min_epu16(least_rise, _mm256_subs_epu16(load(at), load(at - size)));
        highest = _mm256_max_epu16(highest, load(at));
    }
    __m256i beyond = _mm256_subs_epu16(highest, _mm256_set1_epi16((int16_t)(check->width - 1)));
    check->out_of_range |= !_mm256_testz_si256(beyond, beyond);
    check->unsorted |=
        _mm256_movemask_epi8(_mm256_cmpeq_epi16(least_rise, _mm256_setzero_si256())) != 0;
    check->previous = af_load16(indices + (count - 1) * size);
}

#endif
