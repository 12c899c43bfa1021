#include "load/narrow.h"

#include "join/matrices/stack_rows.h"
#include "load/batch.h"

enum {
    BLOCK = 1024, /* counts that go through the stack at a time */
};

void af_narrow_where_possible(const annfeed_matrix *about, af_narrowing *narrowing)
{
    annfeed_dtype dtype = about->dtype;
    bool is_wide_integer = af_dtype_is_integer(dtype) && annfeed_dtype_size(dtype) > 1;
    narrowing->indices = about->layout != ANNFEED_DENSE && about->shape[1] <= UINT16_MAX + 1;
    narrowing->values = is_wide_integer || dtype == ANNFEED_FLOAT32 || dtype == ANNFEED_FLOAT64;
}

/* Dense rows, which are large, are narrowed within their own room. */
size_t af_narrow_bytes(const annfeed_matrix *matrix, const af_narrowing *narrowing)
{
    bool has_own_room = narrowing->values && matrix->layout != ANNFEED_DENSE;
    return af_round_up(has_own_room * (size_t)matrix->nnz * sizeof(uint16_t), AF_BATCH_ALIGNMENT);
}

void af_narrow_place(const annfeed_matrix *matrix, af_row_slot *slots, const int64_t *slot_of_row)
{
    uint8_t *memory = (uint8_t *)matrix->values + af_batch_bytes(matrix);
    for (int64_t row = 0; row < matrix->shape[0]; row++) {
        af_row_slot *slot = &slots[slot_of_row[row]];
        slot->wide_values = slot->values;
        if (matrix->layout != ANNFEED_DENSE) {
            slot->values = memory;
            memory += (size_t)slot->length * sizeof(uint16_t);
        }
    }
}

/* One request. */
typedef struct {
    af_reader *reader;
    const af_stack *stack;
    const af_row_request *request;
    af_row_format format;
    af_output indices;
    bool narrows_values;
} narrow_job;

bool af_narrows_directly(const af_stack *stack, size_t number)
{
    const af_stack_part *part = &stack->parts[number];
    const annfeed_matrix *own = &part->matrix->about;
    /* Other conversions could turn a value into a count, or one into none. */
    bool converts_exactly =
        own->dtype == stack->about.dtype ||
        (!stack->has_chosen_dtype && annfeed_dtype_size(own->dtype) <= sizeof(float) &&
         (af_dtype_is_integer(own->dtype) || own->dtype == ANNFEED_FLOAT32));
    return own->layout != ANNFEED_DENSE && !part->genes && !part->matrix->view.places &&
           converts_exactly;
}

/* Copies the request's slots to the start of the reader's `wide_rows`, with their rooms behind. */
static annfeed_status make_room(const narrow_job *job, const af_row_request *request,
                                af_row_slot **slots, annfeed_error *error)
{
    const annfeed_matrix *about = &job->stack->about;
    size_t value_size = annfeed_dtype_size(about->dtype);
    size_t index_size =
        about->layout == ANNFEED_DENSE ? 0 : annfeed_dtype_size(job->format.index_dtype);
    size_t count = (size_t)request->count, items = 0;
    for (size_t i = 0; i < count; i++)
        items += (size_t)request->slots[i].length;
    size_t value_start = af_round_up(count * sizeof **slots, AF_MAX_ITEM_SIZE);
    size_t index_start = af_round_up(value_start + items * value_size, AF_MAX_ITEM_SIZE);
    AF_TRY(af_buffer_resize(&job->reader->wide_rows, index_start + items * index_size, error));
    uint8_t *memory = job->reader->wide_rows.data;
    *slots = memcpy(memory, request->slots, count * sizeof **slots);
    for (size_t i = 0, item = 0; i < count; item += (size_t)(*slots)[i++].length) {
        (*slots)[i].values = memory + value_start + item * value_size;
        (*slots)[i].indices = memory + index_start + item * index_size;
    }
    return ANNFEED_OK;
}

static void write_row(const narrow_job *job, af_row_slot row, af_row_slot *slot)
{
    const annfeed_matrix *about = &job->stack->about;
    af_span indices = {.dtype = job->format.index_dtype, .count = row.length, .items = row.indices};
    af_span values = {.dtype = about->dtype, .count = row.length, .items = row.values};
    row.indices = slot->indices;
    row.values = slot->values;
    bool inexact = false;
    af_output output = job->indices;
    output.inexact = output.dtype == ANNFEED_UINT16 ? &inexact : NULL;
    if (about->layout != ANNFEED_DENSE)
        af_copy_items(&indices, 0, row.length, row.indices, output);
    output.dtype = job->narrows_values ? ANNFEED_UINT16 : about->dtype;
    output.inexact = job->narrows_values ? &inexact : NULL;
    af_copy_items(&values, 0, row.length, row.values, output);
    if (inexact) {
        af_finish_streaming();
        row.values = row.wide_values;
        row.wide_values = NULL;
        output = (af_output){.dtype = about->dtype, .streaming = output.streaming};
        af_copy_items(&values, 0, row.length, row.values, output);
    }
    *slot = row;
}

static annfeed_status read_by_detour(const narrow_job *job, annfeed_error *error)
{
    af_row_request wide = *job->request;
    af_row_format format = job->format;
    format.streaming = false;
    AF_TRY(make_room(job, job->request, &wide.slots, error));
    AF_TRY(af_stack_read(job->reader, job->stack, &wide, format, error));
    for (int64_t i = 0; i < wide.count; i++)
        write_row(job, wide.slots[i], &job->request->slots[i]);
    af_finish_streaming();
    return ANNFEED_OK;
}

/* Takes a row that was read directly through the reader's own memory. */
static annfeed_status sort_row(narrow_job job, af_row_slot *slot, annfeed_error *error)
{
    af_row_request one = {job.request->part, .count = 1, .slots = slot};
    AF_TRY(make_room(&job, &one, &one.slots, error));
    annfeed_dtype dtype = job.stack->about.dtype;
    job.narrows_values = job.narrows_values && slot->wide_values;
    af_cast(slot->indices, job.indices.dtype, one.slots->indices, job.format.index_dtype,
            slot->length);
    af_cast(slot->values, job.narrows_values ? ANNFEED_UINT16 : dtype, one.slots->values, dtype,
            slot->length);
    af_row_job wide = {job.reader, job.stack, &job.stack->parts[one.part], &one,
                       .format = job.format};
    AF_TRY(af_tidy_row(&wide, one.slots, one.slots, error));
    write_row(&job, *one.slots, slot);
    af_finish_streaming();
    return ANNFEED_OK;
}

static annfeed_status read_directly(const narrow_job *job, af_chunk_run chunks,
                                    annfeed_error *error)
{
    const af_row_request *request = job->request;
    const af_matrix *matrix = job->stack->parts[request->part].matrix;
    af_output wide = {job->stack->about.dtype, .streaming = job->format.streaming};
    annfeed_status status =
        job->narrows_values
            ? af_sparse_read_counts(job->reader, matrix, request->rows, request->count,
                                    request->slots, chunks, job->indices.dtype, wide, error)
            : af_sparse_read(job->reader, matrix, request->rows, request->count, request->slots,
                             job->indices.dtype, wide, error);
    af_finish_streaming();
    AF_TRY(status);
    bool sorts = job->format.canonical || job->format.sums_repeats;
    for (af_row_slot *slot = request->slots; sorts && slot < request->slots + request->count;
         slot++) {
        if (slot->unsorted && slot->start + slot->length <= chunks.until)
            AF_TRY(sort_row(*job, slot, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_narrow_read(af_reader *reader, const af_stack *stack,
                              const af_row_request *request, af_chunk_run chunks,
                              af_row_format format, af_narrowing narrowing, annfeed_error *error)
{
    af_output indices = {narrowing.indices ? ANNFEED_UINT16 : format.index_dtype,
                         .streaming = format.streaming};
    narrow_job job = {reader, stack, request, format, indices, narrowing.values};
    return af_narrows_directly(stack, request->part) && !format.has_stored_totals
               ? read_directly(&job, chunks, error)
               : read_by_detour(&job, error);
}

/* From its end, since its two rooms may start together. */
static void widen_row(af_row_slot *slot, annfeed_dtype dtype)
{
    uint16_t block[BLOCK];
    for (int64_t end = slot->length; end > 0; end -= BLOCK) {
        int64_t first = af_max(end - BLOCK, 0);
        memcpy(block, (const uint16_t *)slot->values + first,
               (size_t)(end - first) * sizeof *block);
        af_cast(block, ANNFEED_UINT16,
                (uint8_t *)slot->wide_values + (size_t)first * annfeed_dtype_size(dtype), dtype,
                end - first);
    }
    slot->values = slot->wide_values;
}

static bool has_only_bytes(const af_row_slot *slot)
{
    uint16_t seen = 0;
    for (int64_t i = 0; i < slot->length; i++)
        seen |= ((const uint16_t *)slot->values)[i];
    return seen <= UINT8_MAX;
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

void af_narrow_settle(annfeed_matrix *matrix, af_row_slot *slots, const int64_t *slot_of_row)
{
    int64_t rows = matrix->shape[0];
    bool all_counts = true;
    for (int64_t row = 0; row < rows; row++)
        all_counts &= slots[slot_of_row[row]].wide_values != NULL;
    for (int64_t row = 0; row < rows && !all_counts; row++) {
        if (slots[slot_of_row[row]].wide_values)
            widen_row(&slots[slot_of_row[row]], matrix->dtype);
    }
    if (!all_counts || rows == 0)
        return;
    bool all_bytes = true;
    for (int64_t row = 0; row < rows && all_bytes; row++)
        all_bytes = has_only_bytes(&slots[slot_of_row[row]]);
    matrix->dtype = all_bytes ? ANNFEED_UINT8 : ANNFEED_UINT16;
    size_t size = annfeed_dtype_size(matrix->dtype);
    uint8_t *target = matrix->values = slots[slot_of_row[0]].values;
    for (int64_t row = 0; row < rows; row++) {
        af_row_slot *slot = &slots[slot_of_row[row]];
        if (all_bytes)
            move_low_bytes(slot->values, (size_t)slot->length, target);
        else if (target != slot->values)
            memmove(target, slot->values, (size_t)slot->length * size);
        slot->values = target;
        target += (size_t)slot->length * size;
    }
}
