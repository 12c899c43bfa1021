/* The portable copies, which also serve every case that a set's shortcuts decline. */
#include "kernel/internal.h"

/* Items that go through the stack at a time. */
#define BLOCK 256

/* And those on their way to uint16: most rows, since a streamed line that is cut is slow. */
#define NARROW_BLOCK 2048

/* A fixed count of items, so that compilers vectorise the loop over them. */
#define GROUP 16

static const uint8_t ZEROS[BLOCK];

AF_SPECIALISED void interleave(size_t size, const uint8_t *const *planes, size_t start,
                               size_t count, uint8_t *restrict target)
{
    for (size_t i = 0; i < count; i++) {
#pragma GCC unroll 16
        for (size_t b = 0; b < size; b++)
            target[i * size + b] = planes[b][start + i];
    }
}

/* Joins at most BLOCK items from their planes. */
AF_SPECIALISED void join_block(size_t size, const af_span *span, size_t start, size_t count,
                               uint8_t *restrict target)
{
    const uint8_t *planes[AF_MAX_ITEM_SIZE];
    for (size_t b = 0; b < size; b++)
        planes[b] = span->planes[b] ? span->planes[b] + start : ZEROS;
    size_t done = 0;
    for (; done + GROUP <= count; done += GROUP)
        interleave(size, planes, done, GROUP, target + done * size);
    interleave(size, planes, done, count - done, target + done * size);
}

AF_SPECIALISED bool try_copy(const af_span *span, size_t start, size_t count, void *target,
                             af_output output, af_index_check *check)
{
    return af_kernels->try_copy && af_kernels->try_copy(span, start, count, target, output, check);
}

static void join_planes(const af_span *span, size_t start, size_t count, uint8_t *restrict target)
{
    size_t size = annfeed_dtype_size(span->dtype);
    af_output unchanged = {.dtype = span->dtype};
    if (!try_copy(span, start, count, target, unchanged, NULL))
        AF_WITH_ITEM_SIZE(size, join_block, span, start, count, target);
}

/* Planar items must number at most BLOCK. */
static void convert_block(const af_span *span, size_t start, size_t count, void *target,
                          annfeed_dtype to)
{
    if (span->items) {
        af_cast(span->items + start * annfeed_dtype_size(span->dtype), span->dtype, target, to,
                (int64_t)count);
    } else if (span->dtype == to) {
        join_planes(span, start, count, target);
    } else {
        uint8_t joined[BLOCK * AF_MAX_ITEM_SIZE];
        join_planes(span, start, count, joined);
        af_cast(joined, span->dtype, target, to, (int64_t)count);
    }
}

static void join_all(const af_span *span, size_t start, size_t count, uint8_t *target)
{
    size_t size = annfeed_dtype_size(span->dtype);
    if (try_copy(span, start, count, target, (af_output){.dtype = span->dtype}, NULL))
        return;
    for (size_t done = 0; done < count; done += BLOCK)
        join_planes(span, start + done, af_min_size(BLOCK, count - done), target + done * size);
}

/* The items where they lie, or joined from their planes in `room`. */
static const uint8_t *whole_items(const af_span *span, size_t start, size_t count, uint8_t *room)
{
    if (span->items)
        return span->items + start * annfeed_dtype_size(span->dtype);
    join_all(span, start, count, room);
    return room;
}

/* At most NARROW_BLOCK items as uint16, where they lie or in `room`; NULL if any does not fit. */
static const void *as_counts(const af_span *span, size_t start, size_t count, uint16_t *room)
{
    uint8_t joined[NARROW_BLOCK * AF_MAX_ITEM_SIZE];
    if (af_kernels->try_planar_counts && af_kernels->try_planar_counts(span, start, count, room))
        return room;
    bool is_narrow = span->dtype == ANNFEED_UINT16;
    const uint8_t *items = whole_items(span, start, count, is_narrow ? (uint8_t *)room : joined);
    if (is_narrow)
        return items;
    return af_kernels->to_counts(items, span->dtype, count, room) ? room : NULL;
}

static bool try_stream_counts(const void *counts, size_t count, uint16_t *target)
{
    af_span span = {.dtype = ANNFEED_UINT16, .count = (int64_t)count, .items = counts};
    return try_copy(&span, 0, count, target, (af_output){.dtype = span.dtype, .streaming = true},
                    NULL);
}

/* Whether these are planes of integers whose bytes are zero but for the lowest two. */
static bool has_two_planes(const af_span *span)
{
    size_t size = annfeed_dtype_size(span->dtype);
    bool has_two = !span->items && af_dtype_is_integer(span->dtype) && size > sizeof(uint16_t);
    for (size_t b = sizeof(uint16_t); has_two && b < size; b++)
        has_two = !span->planes[b];
    return has_two;
}

/* To uint16; false if any item does not fit. With `check` they are indices. */
static bool copy_counts(const af_span *span, size_t start, size_t total, uint16_t *target,
                        bool streaming, af_index_check *check)
{
    uint16_t room[NARROW_BLOCK];
    af_span low;
    if (has_two_planes(span)) {
        low = *span;
        low.dtype = ANNFEED_UINT16;
        span = &low;
    }
    /* Only conversions, and planes on their way to a stream, pass through the stack. */
    size_t step =
        span->dtype == ANNFEED_UINT16 && (span->items || !streaming) ? total : NARROW_BLOCK;
    for (size_t done = 0; done < total; done += step) {
        size_t part = af_min_size(step, total - done);
        uint16_t *to = target + done;
        const void *counts = as_counts(span, start + done, part, streaming ? room : to);
        if (!counts)
            return false;
        if (counts != to && !(streaming && try_stream_counts(counts, part, to)))
            memcpy(to, counts, part * sizeof *to);
        if (check)
            af_kernels->check_narrow_indices(counts, part, check);
    }
    return true;
}

/* Small counts, which most values are, need no further check in a type that holds them all. */
static void copy_checked(const af_span *span, size_t start, size_t total, uint8_t *target,
                         af_output output)
{
    uint8_t joined[NARROW_BLOCK * AF_MAX_ITEM_SIZE];
    uint16_t counts[NARROW_BLOCK];
    size_t size = annfeed_dtype_size(output.dtype);
    bool holds_counts = af_dtype_promote(ANNFEED_UINT16, output.dtype) == output.dtype;
    for (size_t done = 0; done < total; done += NARROW_BLOCK) {
        size_t part = af_min_size(NARROW_BLOCK, total - done);
        const uint8_t *items = whole_items(span, start + done, part, joined);
        uint8_t *to = target + done * size;
        if (holds_counts && af_kernels->to_counts(items, span->dtype, part, counts)) {
            af_span narrow = {
                .dtype = ANNFEED_UINT16, .count = (int64_t)part, .items = (const uint8_t *)counts};
            af_copy_items(&narrow, 0, narrow.count, to, (af_output){.dtype = output.dtype});
        } else {
            af_cast(items, span->dtype, to, output.dtype, (int64_t)part);
            af_check_cast(items, span->dtype, to, output.dtype, (int64_t)part, output.check);
        }
    }
}

void af_copy_items(const af_span *span, int64_t first, int64_t count, void *target,
                   af_output output)
{
    size_t start = (size_t)(first - span->first);
    size_t total = (size_t)count;
    if (output.is_checked) {
        copy_checked(span, start, total, target, output);
        return;
    }
    if (output.inexact) {
        *output.inexact |= !copy_counts(span, start, total, target, output.streaming, NULL);
        return;
    }
    if (try_copy(span, start, total, target, output, NULL))
        return;
    size_t size = annfeed_dtype_size(output.dtype);
    size_t step = span->items ? total : BLOCK; /* only planes go through the stack */
    for (size_t done = 0; done < total; done += step)
        convert_block(span, start + done, af_min_size(step, total - done),
                      (uint8_t *)target + done * size, output.dtype);
}

/* Free of branches and of dependence between items, so that compilers vectorise it. */
static void check_int32(const int32_t *indices, size_t count, af_index_check *check)
{
    uint32_t width = (uint32_t)af_min(check->width, INT32_MAX); /* a negative index wraps past it */
    int beyond = (uint32_t)indices[0] >= width;
    int unsorted = indices[0] <= check->previous;
    for (size_t i = 1; i < count; i++) {
        beyond |= (uint32_t)indices[i] >= width;
        unsorted |= indices[i] <= indices[i - 1];
    }
    check->out_of_range |= beyond;
    check->unsorted |= unsorted;
    check->previous = indices[count - 1];
}

/* Of int64 indices, or of uint16 ones. */
AF_SPECIALISED void check_each(bool wide, const void *indices, size_t count, af_index_check *check)
{
    const uint8_t *bytes = indices;
    af_index_check found = *check;
    for (size_t i = 0; i < count; i++) {
        uint64_t index =
            wide ? af_load64(bytes + i * sizeof(int64_t)) : af_load16(bytes + i * sizeof(uint16_t));
        found.out_of_range |= index >= (uint64_t)found.width;
        found.unsorted |= (int64_t)index <= found.previous;
        found.previous = (int64_t)index;
    }
    *check = found;
}

void af_check_narrow_indices_portable(const uint8_t *indices, size_t count, af_index_check *check)
{
    check_each(false, indices, count, check);
}

/* Unsigned planar integers widen to `dtype` by gaining planes of zeros. */
static af_span widened(const af_span *span, annfeed_dtype dtype)
{
    af_span wide = *span;
    size_t size = annfeed_dtype_size(span->dtype);
    if (!span->items && af_dtype_kind(span->dtype) == 'u') {
        for (size_t b = size; b < annfeed_dtype_size(dtype); b++)
            wide.planes[b] = NULL;
        wide.dtype = dtype;
    }
    return wide;
}

/* If that cannot be done, it adds all of them up where they lie. */
static bool copy_gaps(af_gaps *gaps, size_t start, size_t count, void *target, af_output output,
                      af_index_check *check)
{
    bool is_wide = af_kernels->try_copy_gaps && output.streaming && output.dtype == ANNFEED_INT32;
    bool is_narrow =
        af_kernels->try_copy_narrow_gaps && !output.streaming && output.dtype == ANNFEED_UINT16;
    if ((is_wide || is_narrow) && start >= gaps->position) {
        if (start > gaps->position)
            gaps->reached +=
                af_kernels->sum_gaps(gaps->lanes + gaps->position, start - gaps->position);
        gaps->position = start;
        if (is_wide ? af_kernels->try_copy_gaps(gaps, count, target, check)
                    : af_kernels->try_copy_narrow_gaps(gaps, count, target, check))
            return true;
    }
    af_kernels->add_up(gaps->before,
                       (af_blocks){sizeof *gaps->lanes, gaps->block_count, gaps->lanes});
    gaps->lanes = NULL;
    return false;
}

void af_copy_indices(const af_span *span, int64_t first, int64_t count, void *target,
                     af_output output, af_index_check *check)
{
    size_t start = (size_t)(first - span->first);
    size_t total = (size_t)count;
    if (span->gaps && span->gaps->lanes &&
        copy_gaps(span->gaps, start, total, target, output, check))
        return;
    if (output.dtype == ANNFEED_UINT16) {
        if (!copy_counts(span, start, total, target, output.streaming, check))
            check->out_of_range = true;
        return;
    }
    if (try_copy(span, start, total, target, output, check))
        return;
    size_t size = annfeed_dtype_size(output.dtype);
    bool narrows = annfeed_dtype_size(span->dtype) > size;
    af_span source = widened(span, narrows ? ANNFEED_INT64 : output.dtype);
    for (size_t done = 0; done < total; done += BLOCK) {
        size_t part = af_min_size(BLOCK, total - done);
        void *written = (uint8_t *)target + done * size;
        if (narrows) {
            int64_t indices[BLOCK];
            convert_block(&source, start + done, part, indices, ANNFEED_INT64);
            check_each(true, indices, part, check);
            af_cast(indices, ANNFEED_INT64, written, output.dtype, (int64_t)part);
            continue;
        }
        convert_block(&source, start + done, part, written, output.dtype);
        if (output.dtype == ANNFEED_INT64)
            check_each(true, written, part, check);
        else
            check_int32(written, part, check);
    }
}

void af_finish_streaming(void)
{
    if (af_kernels->finish_streaming)
        af_kernels->finish_streaming();
}

void af_split_planes_portable(const uint8_t *items, size_t count, size_t item_size, uint8_t *planes)
{
    af_split_items(items, 0, count, item_size, planes);
}
