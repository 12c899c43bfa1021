/* The portable copies, which also serve every case that the AVX2 ones decline. */
#include "kernel/internal.h"

/* Items that go through the stack at a time. */
#define BLOCK 256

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

static void join_planes(const af_span *span, size_t start, size_t count, uint8_t *restrict target)
{
    size_t size = annfeed_dtype_size(span->dtype);
    af_output unchanged = {.dtype = span->dtype};
    if (!af_using_avx2() || !af_copy_avx2(span, start, count, target, unchanged, NULL))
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

void af_copy_items(const af_span *span, int64_t first, int64_t count, void *target,
                   af_output output)
{
    size_t start = (size_t)(first - span->first);
    size_t total = (size_t)count;
    if (af_using_avx2() && af_copy_avx2(span, start, total, target, output, NULL))
        return;
    size_t size = annfeed_dtype_size(output.dtype);
    size_t step = span->items ? total : BLOCK; /* only planes go through the stack */
    for (size_t done = 0; done < total; done += step)
        convert_block(span, start + done, af_min_size(step, total - done),
                      (uint8_t *)target + done * size, output.dtype);
}

AF_SPECIALISED void check_and_store(bool wide, const int64_t *indices, int64_t count, void *target,
                                    af_index_check *check)
{
    int64_t previous = check->previous;
    uint64_t highest = 0; /* unsigned, so a negative index is a high one */
    bool unsorted = false;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = indices[i];
        highest = (uint64_t)index > highest ? (uint64_t)index : highest;
        unsorted |= index <= previous;
        previous = index;
        af_set_index(target, wide, i, index);
    }
    check->previous = previous;
    check->unsorted |= unsorted;
    check->out_of_range |= highest >= (uint64_t)check->width;
}

void af_copy_indices(const af_span *span, int64_t first, int64_t count, void *target,
                     af_output output, af_index_check *check)
{
    size_t start = (size_t)(first - span->first);
    size_t total = (size_t)count;
    if (af_using_avx2() && af_copy_avx2(span, start, total, target, output, check))
        return;
    for (size_t done = 0; done < total; done += BLOCK) {
        int64_t indices[BLOCK];
        size_t part = af_min_size(BLOCK, total - done);
        convert_block(span, start + done, part, indices, ANNFEED_INT64);
        if (output.dtype == ANNFEED_INT64)
            check_and_store(true, indices, (int64_t)part, (int64_t *)target + done, check);
        else
            check_and_store(false, indices, (int64_t)part, (int32_t *)target + done, check);
    }
}
