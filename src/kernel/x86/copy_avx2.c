/* The AVX2 copies. One loop makes a cache line of output at a time; the ends of a row come from
 * whole lines that overlap the rest, so there is no item-by-item remainder. */
#include "kernel/x86/avx2.h"

#ifdef __x86_64__

#include "kernel/vector/copy.h"
#include "kernel/x86/load_avx2.h"

/* Below this, too few of a row's lines are whole for streaming to pay. */
#define MIN_STREAMING_BYTES (4 * (size_t)AF_LINE_BYTES)

typedef struct {
    conversion conversion;
    bool is_signed;
    af_line_source source;
    /* Indices only, in lanes of 32 bits or, if narrow, of 16. */
    __m128i before;    /* its last lane: the index before the next line */
    __m256i ascending; /* all ones in the lanes that have only seen rises */
    __m256i highest;   /* unsigned, so a negative index is a high one */
    __m128i falls;     /* narrow: not zero once an index was not above the one before it */
    __m128i narrow_highest;
} line_reader;

AF_AVX2 AF_SPECIALISED void check_indices(line_reader *reader, __m256i indices)
{
    __m128i low = _mm256_castsi256_si128(indices);
    __m128i high = _mm256_extracti128_si256(indices, 1);
    __m256i earlier =
        _mm256_set_m128i(_mm_alignr_epi8(high, low, 12), _mm_alignr_epi8(low, reader->before, 12));
    reader->before = high;
    reader->ascending = _mm256_and_si256(reader->ascending, _mm256_cmpgt_epi32(indices, earlier));
    reader->highest = _mm256_max_epu32(reader->highest, indices);
}

/* Adding 1 wraps the -1 before a row to 0. */
AF_AVX2 AF_SPECIALISED __m256i check_and_widen(line_reader *reader, __m128i indices)
{
    __m128i least = _mm_sub_epi16(_mm_alignr_epi8(indices, reader->before, 14), _mm_set1_epi16(-1));
    reader->before = indices;
    reader->falls = _mm_or_si128(reader->falls, _mm_subs_epu16(least, indices));
    reader->narrow_highest = _mm_max_epu16(reader->narrow_highest, indices);
    return _mm256_cvtepu16_epi32(indices);
}

/* The line that follows the last one read. */
AF_AVX2 AF_SPECIALISED af_line read_line(line_reader *reader, size_t item)
{
    if (reader->conversion == UNCHANGED)
        return af_load_unchanged(&reader->source, item);
    if (reader->conversion == TO_FLOAT32)
        return af_load_floats(&reader->source, item, reader->is_signed);
    if (reader->conversion == TO_NARROW_INDICES) {
        af_words words = af_load_words(&reader->source, item);
        __m256i low = check_and_widen(reader, words.low);
        return (af_line){low, check_and_widen(reader, words.high)};
    }
    af_line line = af_load_integers(&reader->source, item, reader->is_signed);
    if (reader->conversion == TO_INT32)
        return line;
    check_indices(reader, line.low);
    check_indices(reader, line.high);
    return line;
}

/* Before a line whose first item has been compared with its predecessor as part of another. */
AF_AVX2 AF_SPECIALISED void step_back(line_reader *reader)
{
    reader->before = _mm_set1_epi32(-1);
}

AF_AVX2 AF_SPECIALISED void store_line(uint8_t *target, af_line line)
{
    _mm256_storeu_si256((void *)target, line.low);
    _mm256_storeu_si256((void *)(target + 32), line.high);
}

AF_AVX2 AF_SPECIALISED void write_cached(line_reader *reader, size_t size, size_t count,
                                         uint8_t *target, uint8_t *last_line)
{
    size_t step = AF_LINE_BYTES / size;
    size_t item = 0;
    for (; item + step <= count; item += step)
        store_line(target + item * size, read_line(reader, item));
    step_back(reader);
    af_line last = read_line(reader, count - step);
    store_line(target + (count - step) * size, last);
    store_line(last_line, last);
}

/* The partial lines at the ends are shared with other rows, so they take ordinary stores. Those
 * come last, by when the lines have been fetched, and never touch a streamed line. */
AF_AVX2 AF_SPECIALISED void write_streaming(line_reader *reader, size_t size, size_t count,
                                            uint8_t *target, uint8_t *last_line)
{
    size_t step = AF_LINE_BYTES / size;
    uint8_t *end = target + count * size;
    size_t head = -(uintptr_t)target % AF_LINE_BYTES;
    size_t tail = (uintptr_t)end % AF_LINE_BYTES;
    if (head)
        __builtin_prefetch(target, 1);
    if (tail)
        __builtin_prefetch(end - 1, 1);

    uint8_t first_line[AF_LINE_BYTES];
    store_line(first_line, read_line(reader, 0));
    step_back(reader);
    for (size_t item = head / size; item + step <= count; item += step) {
        af_line line = read_line(reader, item);
        _mm256_stream_si256((void *)(target + item * size), line.low);
        _mm256_stream_si256((void *)(target + item * size + 32), line.high);
    }
    step_back(reader);
    store_line(last_line, read_line(reader, count - step));
    memcpy(target, first_line, head);
    memcpy(end - tail, last_line + AF_LINE_BYTES - tail, tail);
}

AF_AVX2 AF_SPECIALISED void report_indices(const line_reader *reader, const uint8_t *last_line,
                                           af_index_check *check)
{
    bool narrow = reader->conversion == TO_NARROW_INDICES;
    __m256i highest = narrow ? _mm256_cvtepu16_epi32(reader->narrow_highest) : reader->highest;
    __m256i width = _mm256_set1_epi32((int32_t)af_min(check->width, INT32_MAX));
    __m256i beyond = _mm256_cmpeq_epi32(_mm256_max_epu32(highest, width), highest);
    check->out_of_range |= _mm256_movemask_epi8(beyond) != 0;
    check->unsorted |= narrow ? !_mm_testz_si128(reader->falls, reader->falls)
                              : _mm256_movemask_epi8(reader->ascending) != -1;
    check->previous = af_load32(last_line + AF_LINE_BYTES - sizeof(int32_t));
}

AF_AVX2 AF_SPECIALISED void copy_lines(const request *job, conversion how, size_t size,
                                       bool is_signed, bool planar)
{
    line_reader reader = {
        .conversion = how,
        .is_signed = is_signed,
        .source = af_line_source_at(size, planar, job->span, job->start),
        .before = how == TO_INDICES          ? _mm_set1_epi32((int32_t)job->check->previous)
                  : how == TO_NARROW_INDICES ? _mm_set1_epi16((int16_t)job->check->previous)
                                             : _mm_setzero_si128(),
        .ascending = _mm256_set1_epi32(-1),
    };
    size_t output_size = how == UNCHANGED ? size : 4;
    uint8_t last_line[AF_LINE_BYTES];
    if (job->streaming)
        write_streaming(&reader, output_size, job->count, job->target, last_line);
    else
        write_cached(&reader, output_size, job->count, job->target, last_line);
    if (how == TO_INDICES || how == TO_NARROW_INDICES)
        report_indices(&reader, last_line, job->check);
}

AF_AVX2 bool af_try_copy_avx2(const af_span *span, size_t start, size_t count, void *target,
                              af_output output, af_index_check *check)
{
    size_t output_size = annfeed_dtype_size(output.dtype);
    /* A complex64 may lie across two lines. */
    bool streaming = output.streaming && count * output_size >= MIN_STREAMING_BYTES &&
                     ((uintptr_t)target & (output_size - 1)) == 0;
    return try_copy_lines(&(request){span, start, count, target, streaming, check}, output.dtype);
}

void af_finish_streaming_avx2(void)
{
    _mm_sfence();
}

#endif
