#include "extsort/small_numbers.h"

#include "base/arithmetic.h"
#include "kernel/kernel.h"
#include "kernel/whole.h"

enum {
    LARGE = UINT8_MAX, /* in place of an item that follows the bytes */
    ITEM = 4,
    STEP = 4096 /* items, after which fractions are given up */
};

af_small_kind af_small_kind_of(annfeed_dtype dtype, bool mostly_ascend)
{
    if (dtype == ANNFEED_INT32 || dtype == ANNFEED_UINT32)
        return mostly_ascend ? AF_SMALL_GAP : AF_SMALL_INTEGER;
    return dtype == ANNFEED_FLOAT32 ? AF_SMALL_FLOAT : AF_SMALL_NONE;
}

static inline uint8_t byte_for(uint32_t number)
{
    return (uint8_t)(number | -(uint32_t)(number >> 8 != 0));
}

static inline uint8_t byte_for_float(uint32_t bits)
{
    uint32_t changed = 0;
    uint32_t whole = af_whole_of_float(bits, &changed);
    return byte_for(whole | -(uint32_t)(changed != 0));
}

static void write_bytes(af_small_kind kind, const uint8_t *restrict items, size_t first, size_t end,
                        uint8_t *restrict bytes)
{
    if (kind == AF_SMALL_INTEGER) {
        for (size_t i = first; i < end; i++)
            bytes[i] = byte_for(af_load32(items + i * ITEM));
    } else if (kind == AF_SMALL_FLOAT) {
        for (size_t i = first; i < end; i++)
            bytes[i] = byte_for_float(af_load32(items + i * ITEM));
    } else {
        if (first == 0)
            bytes[first++] = LARGE;
        for (size_t i = first; i < end; i++)
            bytes[i] = byte_for(af_load32(items + i * ITEM) - af_load32(items + (i - 1) * ITEM));
    }
}

static size_t next_large(const uint8_t *bytes, size_t first, size_t end)
{
    const uint8_t *found = memchr(bytes + first, LARGE, end - first);
    return found ? (size_t)(found - bytes) : end;
}

size_t af_small_write(af_small_kind kind, const void *items, size_t count, uint8_t *target)
{
    size_t large = 0;
    for (size_t first = 0, end; first < count; first = end) {
        end = af_min_size(first + STEP, count);
        write_bytes(kind, items, first, end, target);
        for (size_t at = first; (at = next_large(target, at, end)) < end; at++) {
            if (++large * ITEM > end)
                return 0;
            memcpy(target + count + (large - 1) * ITEM, (const uint8_t *)items + at * ITEM, ITEM);
        }
    }
    return count + large * ITEM;
}

/* Items run .. end - 1, none of them large, follow `last`. Those from `wanted` on are written. */
static void read_run(af_small_kind kind, const uint8_t *restrict bytes, size_t run, size_t end,
                     size_t wanted, uint32_t last, uint8_t *restrict target)
{
    size_t start = af_max_size(run, wanted);
    if (start >= end)
        return;
    target += (start - wanted) * ITEM;
    if (kind != AF_SMALL_GAP) {
        af_span span = {.dtype = ANNFEED_UINT8, .count = (int64_t)end, .items = bytes};
        af_output output = {.dtype = kind == AF_SMALL_FLOAT ? ANNFEED_FLOAT32 : ANNFEED_UINT32};
        af_copy_items(&span, (int64_t)start, (int64_t)(end - start), target, output);
        return;
    }
    for (size_t i = run; i < start; i++)
        last += bytes[i];
#pragma GCC unroll 8
    for (size_t i = start; i < end; i++, target += ITEM) {
        last += bytes[i];
        memcpy(target, &last, ITEM);
    }
}

bool af_small_read(af_small_kind kind, af_bytes stored, size_t count, size_t first, size_t end,
                   void *target)
{
    if (stored.size < count || end > count)
        return false;
    const uint8_t *bytes = af_take(&stored, count).data;
    uint32_t last = 0;
    for (size_t at = 0; at < end; at++) {
        size_t run = at;
        at = next_large(bytes, run, end);
        read_run(kind, bytes, run, at, first, last, target);
        if (at == end)
            break;
        if (stored.size < ITEM)
            return false;
        last = af_load32(af_take(&stored, ITEM).data);
        if (at >= first)
            memcpy((uint8_t *)target + (at - first) * ITEM, &last, ITEM);
    }
    return true;
}
