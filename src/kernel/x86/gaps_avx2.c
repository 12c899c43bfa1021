/* Adds up the gaps between column indices while it writes them. The streaming stores leave the
 * core idle for much of the time that the sums take. */
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

enum {
    LINE_ITEMS = AF_LINE_BYTES / sizeof(int32_t)
};

/* Each of the last eight gaps, its sum with the one and the three before it, and its number. */
typedef struct {
    __m128i ones;
    __m128i twos;
    __m128i fours;
    __m128i numbers;
} sums;

AF_AVX2 AF_SPECIALISED sums start_after(int32_t number)
{
    return (sums){.numbers = _mm_set1_epi16((int16_t)number)};
}

/* Writes eight indices. The sums saturate, so a gap that wraps round shows in all that follow. */
AF_AVX2 AF_SPECIALISED void add_eight(sums *last, __m128i gaps, int32_t *target, bool streams)
{
    sums next = {.ones = gaps};
    next.twos = _mm_adds_epu16(next.ones, _mm_alignr_epi8(next.ones, last->ones, 14));
    next.fours = _mm_adds_epu16(next.twos, _mm_alignr_epi8(next.twos, last->twos, 12));
    __m128i eights = _mm_adds_epu16(next.fours, _mm_alignr_epi8(next.fours, last->fours, 8));
    next.numbers = _mm_adds_epu16(last->numbers, eights);
    *last = next;
    __m128i low = _mm_unpacklo_epi16(next.numbers, _mm_setzero_si128());
    __m128i high = _mm_unpackhi_epi16(next.numbers, _mm_setzero_si128());
    if (streams) {
        _mm_stream_si128((void *)target, low);
        _mm_stream_si128((void *)(target + 4), high);
    } else {
        _mm_storeu_si128((void *)target, low);
        _mm_storeu_si128((void *)(target + 4), high);
    }
}

/* A line at either end of a row, in which only gaps first .. end - 1 count. Returns the least. */
AF_AVX2 AF_SPECIALISED __m128i add_edge(sums *last, const uint16_t *from, int16_t first,
                                        int16_t end, int32_t *line)
{
    __m128i least = _mm_set1_epi16(-1);
#pragma GCC unroll 2
    for (int at = 0; at < LINE_ITEMS; at += 8) {
        __m128i lanes =
            _mm_add_epi16(_mm_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7), _mm_set1_epi16((int16_t)at));
        __m128i ignored = _mm_or_si128(_mm_cmplt_epi16(lanes, _mm_set1_epi16(first)),
                                       _mm_cmpgt_epi16(lanes, _mm_set1_epi16((int16_t)(end - 1))));
        __m128i gaps = _mm_loadu_si128((const void *)(from + at));
        add_eight(last, _mm_andnot_si128(ignored, gaps), line + at, false);
        least = _mm_min_epu16(least, _mm_or_si128(gaps, ignored));
    }
    return least;
}

AF_AVX2 bool af_try_copy_gaps_avx2(af_gaps *gaps, size_t count, int32_t *target,
                                   af_index_check *check)
{
    if (count < LINE_ITEMS)
        return false;
    const uint16_t *from = gaps->lanes + gaps->position;
    /* The partial lines at the ends are shared with other rows, so they take ordinary stores. */
    size_t head = LINE_ITEMS - (uintptr_t)target / sizeof *target % LINE_ITEMS;
    size_t tail = (count - head) % LINE_ITEMS;
    int32_t first_line[LINE_ITEMS];
    int32_t last_line[LINE_ITEMS];
    sums last = start_after((uint16_t)(gaps->reached + from[0]));
    __m128i least = add_edge(&last, from, 1, LINE_ITEMS, first_line);
    last = start_after(first_line[head - 1]);
    for (size_t item = head; item < count - tail; item += LINE_ITEMS) {
#pragma GCC unroll 2
        for (size_t at = 0; at < LINE_ITEMS; at += 8) {
            __m128i eight = _mm_loadu_si128((const void *)(from + item + at));
            add_eight(&last, eight, target + item + at, true);
            least = _mm_min_epu16(least, eight);
        }
    }
    least = _mm_min_epu16(least, add_edge(&last, from + count - tail, 0, (int16_t)tail, last_line));
    int32_t highest = _mm_extract_epi16(last.numbers, 7);
    if (_mm_extract_epi16(_mm_minpos_epu16(least), 0) == 0 || highest == UINT16_MAX)
        return false;
    memcpy(target, first_line, head * sizeof *target);
    memcpy(target + count - tail, last_line, tail * sizeof *target);
    af_note_gaps_copied(gaps, count, first_line[0], highest, check);
    return true;
}

/* Of the last sixteen gaps: each one's sum with the three and the seven before it, and its number.
 */
typedef struct {
    __m256i fours;
    __m256i eights;
    __m256i numbers;
} wide_sums;

/* The eight lanes before each half. */
AF_AVX2 AF_SPECIALISED __m256i halves_before(__m256i last, __m256i next)
{
    return _mm256_permute2x128_si256(last, next, 0x21);
}

AF_AVX2 AF_SPECIALISED __m256i add_sixteen(wide_sums *last, __m256i fours)
{
    __m256i eights =
        _mm256_adds_epu16(fours, _mm256_alignr_epi8(fours, halves_before(last->fours, fours), 8));
    __m256i sixteens = _mm256_adds_epu16(eights, halves_before(last->eights, eights));
    *last = (wide_sums){fours, eights, _mm256_adds_epu16(last->numbers, sixteens)};
    return last->numbers;
}

AF_AVX2 AF_SPECIALISED __m256i load(const uint16_t *lanes)
{
    return _mm256_loadu_si256((const void *)lanes);
}

AF_AVX2 AF_SPECIALISED __m256i load_fours(const uint16_t *from)
{
    return _mm256_adds_epu16(_mm256_adds_epu16(load(from), load(from - 1)),
                             _mm256_adds_epu16(load(from - 2), load(from - 3)));
}

AF_AVX2 bool af_try_copy_narrow_gaps_avx2(af_gaps *gaps, size_t count, uint16_t *target,
                                          af_index_check *check)
{
    if (count <= LINE_ITEMS)
        return false;
    const uint16_t *from = gaps->lanes + gaps->position;
    uint16_t first = (uint16_t)(gaps->reached + from[0]), ending[2 * LINE_ITEMS];
    __m256i zeros = _mm256_setzero_si256(), lowest = _mm256_setr_epi64x(UINT16_MAX, 0, 0, 0);
    __m256i least = _mm256_or_si256(load(from), lowest);
    __m256i ones = _mm256_andnot_si256(lowest, least);
    __m256i twos =
        _mm256_adds_epu16(ones, _mm256_alignr_epi8(ones, halves_before(zeros, ones), 14));
    __m256i fours =
        _mm256_adds_epu16(twos, _mm256_alignr_epi8(twos, halves_before(zeros, twos), 12));
    wide_sums last = {.numbers = _mm256_set1_epi16((int16_t)first)};
    _mm256_storeu_si256((void *)target, add_sixteen(&last, fours));
    size_t item = LINE_ITEMS;
#pragma GCC unroll 2
    for (; item + LINE_ITEMS < count; item += LINE_ITEMS) {
        least = _mm256_min_epu16(least, load(from + item));
        _mm256_storeu_si256((void *)(target + item), add_sixteen(&last, load_fours(from + item)));
    }
    /* The last vector overlaps the one before it. */
    _mm256_storeu_si256((void *)ending, last.numbers);
    _mm256_storeu_si256((void *)(ending + LINE_ITEMS), add_sixteen(&last, load_fours(from + item)));
    memcpy(target + count - LINE_ITEMS, ending + count - item, sizeof(__m256i));
    least = _mm256_min_epu16(least, load(from + count - LINE_ITEMS));
    uint16_t highest = ending[LINE_ITEMS + count - item - 1];
    if (_mm256_movemask_epi8(_mm256_cmpeq_epi16(least, zeros)) || highest == UINT16_MAX)
        return false;
    af_note_gaps_copied(gaps, count, first, highest, check);
    return true;
}

#endif
