/* Adds up the gaps between column indices while it writes them, two cache lines at a time. */
#include "kernel/x86/avx512.h"

#ifdef __x86_64__

enum {
    LINE_ITEMS = AF_LINE_BYTES / sizeof(int32_t),
    STEP = 2 * LINE_ITEMS,
};

/* For each four of the last step's gaps, in all their lanes: their sum, that with the four and with
 * the twelve before them, and their last number. */
typedef struct {
    __m512i fours;
    __m512i eights;
    __m512i sixteens;
    __m512i numbers;
} sums;

/* The sums saturate, so a gap that wraps round shows in all that follow. */
AF_AVX512 static inline void add_up(sums *last, __m512i gaps, __m512i lines[2])
{
    const __m512i last_of_fours =
        _mm512_broadcast_i32x4(_mm_setr_epi32(0x07060706, 0x07060706, 0x0f0e0f0e, 0x0f0e0f0e));
    gaps = _mm512_adds_epu16(gaps, _mm512_slli_epi64(gaps, 16));
    gaps = _mm512_adds_epu16(gaps, _mm512_slli_epi64(gaps, 32));
    sums next = {.fours = _mm512_shuffle_epi8(gaps, last_of_fours)};
    next.eights = _mm512_adds_epu16(next.fours, _mm512_alignr_epi64(next.fours, last->fours, 7));
    next.sixteens =
        _mm512_adds_epu16(next.eights, _mm512_alignr_epi64(next.eights, last->eights, 6));
    next.numbers = _mm512_adds_epu16(
        last->numbers,
        _mm512_adds_epu16(next.sixteens, _mm512_alignr_epi64(next.sixteens, last->sixteens, 4)));
    __m512i numbers = _mm512_adds_epu16(_mm512_alignr_epi64(next.numbers, last->numbers, 7), gaps);
    *last = next;
    lines[0] = _mm512_cvtepu16_epi32(_mm512_castsi512_si256(numbers));
    lines[1] = _mm512_cvtepu16_epi32(_mm512_extracti64x4_epi64(numbers, 1));
}

AF_AVX512 bool af_try_copy_gaps_avx512(af_gaps *gaps, size_t count, int32_t *target,
                                       af_index_check *check)
{
    if (count < LINE_ITEMS)
        return false;
    const uint16_t *from = gaps->lanes + gaps->position;
    uint16_t first = (uint16_t)(gaps->reached + from[0]);
    sums last = {.numbers = _mm512_set1_epi16((int16_t)first)};
    __m512i lines[2];
    /* The partial lines at the ends are shared with other rows, so they take ordinary stores. */
    size_t done = LINE_ITEMS - (uintptr_t)target / sizeof *target % LINE_ITEMS;
    __mmask32 added = _bzhi_u32(~1U, (unsigned)done);
    __m512i least = _mm512_mask_loadu_epi16(_mm512_set1_epi16(-1), added, from);
    add_up(&last, _mm512_maskz_mov_epi16(added, least), lines);
    _mm512_mask_storeu_epi32(target, af_lanes_before(done), lines[0]);
    for (; done + STEP <= count; done += STEP) {
        __m512i all = _mm512_loadu_si512(from + done);
        least = _mm512_min_epu16(least, all);
        add_up(&last, all, lines);
        _mm512_stream_si512((void *)(target + done), lines[0]);
        _mm512_stream_si512((void *)(target + done + LINE_ITEMS), lines[1]);
    }
    added = _bzhi_u32(UINT32_MAX, (unsigned)(count - done));
    __m512i rest = _mm512_maskz_loadu_epi16(added, from + done);
    least = _mm512_mask_min_epu16(least, added, least, rest);
    add_up(&last, rest, lines);
    if (count - done >= LINE_ITEMS) {
        _mm512_stream_si512((void *)(target + done), lines[0]);
        lines[0] = lines[1];
        done += LINE_ITEMS;
    }
    _mm512_mask_storeu_epi32(target + done, af_lanes_before(count - done), lines[0]);
    uint16_t highest = (uint16_t)_mm_extract_epi16(_mm512_extracti32x4_epi32(last.numbers, 3), 7);
    if (_mm512_testn_epi16_mask(least, least) || highest == UINT16_MAX)
        return false;
    af_note_gaps_copied(gaps, count, first, highest, check);
    return true;
}

AF_AVX512 uint16_t af_sum_gaps_avx512(const uint16_t *gaps, size_t count)
{
    size_t whole = count - count % STEP;
    __m512i rest = _mm512_maskz_loadu_epi16(_bzhi_u32(UINT32_MAX, count % STEP), gaps + whole);
    __m512i totals[] = {rest, _mm512_setzero_si512()};
#pragma GCC unroll 2
    for (size_t at = 0; at < whole; at += STEP) {
        __m512i total = _mm512_add_epi16(totals[0], _mm512_loadu_si512(gaps + at));
        totals[0] = totals[1]; /* in turns, so that an addition need not wait for the last */
        totals[1] = total;
    }
    return (uint16_t)_mm512_reduce_add_epi32(
        _mm512_madd_epi16(_mm512_add_epi16(totals[0], totals[1]), _mm512_set1_epi16(1)));
}

#endif
