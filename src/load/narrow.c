#include "load/narrow.h"

#include "kernel/set.h"

enum {
    BLOCK = 1024 /* counts that go through the stack at a time */
};

af_narrowing af_possible_narrowing(const annfeed_matrix *about)
{
    annfeed_dtype dtype = about->dtype;
    bool is_wide_integer = af_dtype_is_integer(dtype) && annfeed_dtype_size(dtype) > 1;
    return (af_narrowing){
        .indices = about->layout != ANNFEED_DENSE && about->shape[1] <= UINT16_MAX + 1,
        .values = is_wide_integer || dtype == ANNFEED_FLOAT32 || dtype == ANNFEED_FLOAT64};
}

static void write_items(const void *items, annfeed_dtype dtype, int64_t count, void *target,
                        bool streaming)
{
    af_span span = {.dtype = dtype, .count = count, .items = items};
    af_copy_items(&span, 0, count, target, (af_output){dtype, streaming});
}

/* A request's rows before they are narrowed, all in the reader's `wide_rows`. */
typedef struct {
    af_row_slot *slots;
    uint16_t *counts; /* room for the longest row */
} wide_rows;

static uint8_t *take_room(uint8_t **memory, size_t bytes)
{
    uint8_t *start = *memory;
    *memory += af_round_up(bytes, AF_LINE_BYTES);
    return start;
}

static annfeed_status make_room(af_buffer *buffer, const af_row_request *request, size_t value_size,
                                size_t index_size, wide_rows *rows, annfeed_error *error)
{
    size_t count = (size_t)request->count, items = 0, longest = 0;
    for (size_t i = 0; i < count; i++) {
        items += (size_t)request->slots[i].length;
        longest = af_max_size(longest, (size_t)request->slots[i].length);
    }
    size_t padding = (2 * count + 3) * AF_LINE_BYTES;
    size_t bytes = count * sizeof *rows->slots + longest * sizeof *rows->counts +
                   items * (value_size + index_size) + padding;
    AF_TRY(af_buffer_resize_items(buffer, (int64_t)bytes, 1, error));
    uint8_t *memory = buffer->data + -(uintptr_t)buffer->data % AF_LINE_BYTES;
    rows->slots = (void *)take_room(&memory, count * sizeof *rows->slots);
    rows->counts = (void *)take_room(&memory, longest * sizeof *rows->counts);
    for (size_t i = 0; i < count; i++) {
        af_row_slot *slot = &rows->slots[i];
        *slot = request->slots[i];
        slot->indices = take_room(&memory, (size_t)slot->length * index_size);
        slot->values = take_room(&memory, (size_t)slot->length * value_size);
    }
    return ANNFEED_OK;
}

/* Returns the slot's `count_size`. */
static uint8_t write_as_counts(const void *items, annfeed_dtype dtype, int64_t length,
                               uint16_t *counts, void *target, bool streaming)
{
    uint64_t seen = af_kernels->to_counts(items, dtype, (size_t)length, counts);
    if (seen > UINT16_MAX)
        return 0;
    write_items(counts, ANNFEED_UINT16, length, target, streaming);
    return seen > UINT8_MAX ? 2 : 1;
}

annfeed_status af_narrow_read(af_reader *reader, const af_stack *stack,
                              const af_row_request *request, af_row_format format,
                              af_narrowing narrowing, annfeed_error *error)
{
    annfeed_dtype dtype = stack->about.dtype, index_dtype = format.index_dtype;
    bool is_sparse = stack->about.layout != ANNFEED_DENSE, streaming = format.streaming;
    wide_rows wide;
    AF_TRY(make_room(&reader->wide_rows, request, annfeed_dtype_size(dtype),
                     is_sparse ? annfeed_dtype_size(index_dtype) : 0, &wide, error));
    af_row_request redirected = *request;
    redirected.slots = wide.slots;
    format.streaming = false;
    AF_TRY(af_stack_read(reader, stack, &redirected, format, error));
    for (int64_t i = 0; i < request->count; i++) {
        af_row_slot row = wide.slots[i], *slot = &request->slots[i];
        if (narrowing.indices)
            write_as_counts(row.indices, index_dtype, row.length, wide.counts, slot->indices,
                            streaming);
        else if (is_sparse)
            write_items(row.indices, index_dtype, row.length, slot->indices, streaming);
        if (narrowing.values)
            row.count_size = write_as_counts(row.values, dtype, row.length, wide.counts,
                                             slot->values, streaming);
        if (!row.count_size)
            write_items(row.values, dtype, row.length, slot->values, streaming);
        row.indices = slot->indices;
        row.values = slot->values;
        *slot = row;
    }
    af_finish_streaming();
    return ANNFEED_OK;
}

/* In its own room, and so from its end. */
static void widen_row(const af_row_slot *slot, annfeed_dtype dtype)
{
    uint16_t block[BLOCK];
    for (int64_t end = slot->length; end > 0; end -= BLOCK) {
        int64_t first = af_max(end - BLOCK, 0);
        memcpy(block, (const uint16_t *)slot->values + first,
               (size_t)(end - first) * sizeof *block);
        af_cast(block, ANNFEED_UINT16,
                (uint8_t *)slot->values + (size_t)first * annfeed_dtype_size(dtype), dtype,
                end - first);
    }
}

/* The target may overlap the counts, if it starts no later. */
static void move_low_bytes(const uint16_t *counts, size_t length, uint8_t *target)
{
    uint8_t block[BLOCK];
    for (size_t first = 0; first < length; first += BLOCK) {
        size_t part = af_min_size(BLOCK, length - first);
        for (size_t i = 0; i < part; i++)
            block[i] = (uint8_t)counts[first + i];
        memcpy(target + first, block, part);
    }
}

static void prefetch_counts(const af_row_slot *slot)
{
    size_t bytes = af_min_size((size_t)slot->length * sizeof(uint16_t), 4 * AF_KIB);
    for (size_t at = 0; at < bytes; at += AF_LINE_BYTES)
        __builtin_prefetch((const uint8_t *)slot->values + at);
}

void af_narrow_values(annfeed_matrix *matrix, af_row_slot *slots, const int64_t *slot_of_row)
{
    int64_t rows = matrix->shape[0];
    bool all_counts = true, all_bytes = true;
    for (int64_t row = 0; row < rows; row++) {
        all_counts &= slots[slot_of_row[row]].count_size > 0;
        all_bytes &= slots[slot_of_row[row]].count_size == 1;
    }
    if (!all_counts) {
        for (int64_t row = 0; row < rows; row++) {
            if (slots[slot_of_row[row]].count_size)
                widen_row(&slots[slot_of_row[row]], matrix->dtype);
        }
        return;
    }
    matrix->dtype = all_bytes ? ANNFEED_UINT8 : ANNFEED_UINT16;
    size_t size = annfeed_dtype_size(matrix->dtype);
    uint8_t *target = matrix->values;
    for (int64_t row = 0; row < rows; row++) {
        af_row_slot *slot = &slots[slot_of_row[row]];
        if (row + 1 < rows)
            prefetch_counts(&slots[slot_of_row[row + 1]]);
        if (all_bytes)
            move_low_bytes(slot->values, (size_t)slot->length, target);
        else
            memmove(target, slot->values, (size_t)slot->length * size);
        slot->values = target;
        target += (size_t)slot->length * size;
    }
}
