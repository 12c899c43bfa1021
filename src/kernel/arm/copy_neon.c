/* The NEON copies. One loop makes a cache line of output at a time, and a row's last line overlaps
 * the one before it. There are no streaming stores: Arm's cores notice runs of whole lines, and
 * pass those by their caches. */
#include "kernel/arm/neon.h"

#ifdef __aarch64__

#include "kernel/arm/load_neon.h"
#include "kernel/vector/copy.h"

/* The findings on indices, in lanes of 32 bits or, if they are narrow, of 16. */
typedef struct {
    uint32x4_t before;  /* its last lane: the index before the next ones */
    uint32x4_t falls;   /* not zero once an index was not above the one before it */
    uint32x4_t highest; /* unsigned, so a negative index is a high one */
} findings;

AF_SPECIALISED void check_wide(findings *found, uint32x4_t indices)
{
    found->falls |= vcgeq_s32((int32x4_t)vextq_u32(found->before, indices, 3), (int32x4_t)indices);
    found->highest = vmaxq_u32(found->highest, indices);
    found->before = indices;
}

/* Adding 1 wraps the -1 before a row to 0. */
AF_SPECIALISED void check_narrow(findings *found, uint16x8_t indices)
{
    uint16x8_t least = vextq_u16((uint16x8_t)found->before, indices, 7) + 1;
    found->falls |= (uint32x4_t)vqsubq_u16(least, indices);
    found->highest = (uint32x4_t)vmaxq_u16((uint16x8_t)found->highest, indices);
    found->before = (uint32x4_t)indices;
}

AF_SPECIALISED findings start_after(bool narrow, int64_t index)
{
    return (findings){.before = narrow ? (uint32x4_t)vdupq_n_u16((uint16_t)index)
                                       : vdupq_n_u32((uint32_t)index)};
}

/* Before indices of which the first has been compared with its predecessor already. */
AF_SPECIALISED void step_back(findings *found)
{
    found->before = vdupq_n_u32(UINT32_MAX);
}

AF_SPECIALISED void report(bool narrow, findings found, af_index_check *check)
{
    uint32_t highest = narrow ? vmaxvq_u16((uint16x8_t)found.highest) : vmaxvq_u32(found.highest);
    check->out_of_range |= highest >= af_min(check->width, INT32_MAX);
    check->unsorted |= vmaxvq_u32(found.falls) != 0;
    check->previous = vgetq_lane_u32(found.before, 3) >> (narrow ? 16 : 0);
}

typedef struct {
    conversion conversion;
    bool is_signed;
    af_line_source source;
    findings found;
} line_reader;

AF_SPECIALISED af_line read_line(line_reader *reader, size_t item)
{
    if (reader->conversion == UNCHANGED)
        return af_load_unchanged(&reader->source, item);
    if (reader->conversion == TO_FLOAT32)
        return af_load_floats(&reader->source, item, reader->is_signed);
    if (reader->conversion == TO_NARROW_INDICES) {
        uint16x8x2_t words = af_load_words(&reader->source, 0, item);
        check_narrow(&reader->found, words.val[0]);
        check_narrow(&reader->found, words.val[1]);
        return af_widen_words(words, false);
    }
    af_line line = af_load_integers(&reader->source, item, reader->is_signed);
    if (reader->conversion == TO_INT32)
        return line;
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        check_wide(&reader->found, line.val[i]);
    return line;
}

AF_SPECIALISED void copy_line(line_reader *reader, size_t item, uint8_t *target)
{
    const af_line_source *source = &reader->source;
    if (reader->conversion == UNCHANGED && source->planar && source->size == 4) {
        uint8x16x4_t planes = {{af_load_plane(source, 0, item), af_load_plane(source, 1, item),
                                af_load_plane(source, 2, item), af_load_plane(source, 3, item)}};
        vst4q_u8(target, planes); /* which joins them itself */
    } else {
        af_line line = read_line(reader, item);
        uint8x16x4_t bytes = {{(uint8x16_t)line.val[0], (uint8x16_t)line.val[1],
                               (uint8x16_t)line.val[2], (uint8x16_t)line.val[3]}};
        vst1q_u8_x4(target, bytes);
    }
}

AF_SPECIALISED void copy_lines(const request *job, conversion how, size_t size, bool is_signed,
                               bool planar)
{
    bool narrow = how == TO_NARROW_INDICES, checks = narrow || how == TO_INDICES;
    line_reader reader = {how, is_signed, af_line_source_at(size, planar, job->span, job->start),
                          start_after(narrow, checks ? job->check->previous : -1)};
    size_t output_size = how == UNCHANGED ? size : 4;
    size_t step = AF_LINE_BYTES / output_size, last = job->count - step, item = 0;
    uint8_t *target = job->target;
#pragma GCC unroll 4
    for (; item <= last; item += step)
        copy_line(&reader, item, target + item * output_size);
    if (item < job->count) {
        step_back(&reader.found);
        copy_line(&reader, last, target + last * output_size);
    }
    if (checks)
        report(narrow, reader.found, job->check);
}

#define MOVE_LINE "ld1 {v0.16b-v3.16b}, [%0], #64\n\tst1 {v0.16b-v3.16b}, [%1], #64\n\t"

/* From intrinsics, GCC makes twice the instructions. */
AF_SPECIALISED void copy_bytes(const uint8_t *source, size_t size, uint8_t *target)
{
    const size_t step = 8 * (size_t)AF_LINE_BYTES;
    for (const uint8_t *end = source + size / step * step; source != end;)
        __asm__ volatile(
            MOVE_LINE MOVE_LINE MOVE_LINE MOVE_LINE MOVE_LINE MOVE_LINE MOVE_LINE MOVE_LINE
            : "+r"(source), "+r"(target)
            :
            : "v0", "v1", "v2", "v3", "memory");
    memcpy(target, source, size % step);
}

/* Apart, so that a plain copy does not wait for all the registers that these must save. */
__attribute__((noinline)) static bool try_converting(const request *job, annfeed_dtype to)
{
    return try_copy_lines(job, to);
}

bool af_try_copy_neon(const af_span *span, size_t start, size_t count, void *target,
                      af_output output, af_index_check *check)
{
    if (check || !span->items || output.dtype != span->dtype || count < AF_LINE_BYTES)
        return try_converting(&(request){span, start, count, target, false, check}, output.dtype);
    size_t size = annfeed_dtype_size(span->dtype); /* every dense row comes this way */
    copy_bytes(span->items + start * size, count * size, target);
    return true;
}

void af_check_narrow_indices_neon(const uint8_t *indices, size_t count, af_index_check *check)
{
    size_t size = count * sizeof(uint16_t), at = 0;
    if (check->width <= UINT16_MAX && size >= sizeof(uint16x8_t)) {
        findings found = start_after(true, check->previous);
#pragma GCC unroll 4
        for (; at + sizeof(uint16x8_t) <= size; at += sizeof(uint16x8_t))
            check_narrow(&found, (uint16x8_t)vld1q_u8(indices + at));
        report(true, found, check);
    }
    af_check_narrow_indices_portable(indices + at, (size - at) / sizeof(uint16_t), check);
}

#endif
