#include "load/count_sink.h"

enum {
    LEAST_STEP_ITEMS = 1 << 15,
    MOST_STEP_ITEMS = 1 << 18,
};

bool af_can_sink_counts(const annfeed_loader *loader)
{
    return loader->inputs[0].narrowing.indices && loader->inputs[0].narrowing.values;
}

int64_t af_sink_step(const annfeed_loader *loader, size_t part)
{
    const af_stack *stack = &loader->inputs[0].source->x;
    const af_matrix *matrix = stack->parts[part].matrix;
    if (!loader->sink.take || loader->inputs[0].totals || !af_narrows_directly(stack, part))
        return 0;
    int64_t chunk = matrix->values->chunk_items;
    return chunk == matrix->indices->chunk_items && chunk <= MOST_STEP_ITEMS
               ? af_divide_up(LEAST_STEP_ITEMS, chunk) * chunk
               : 0;
}

/* Each row gets room for its indices and then its counts, after the `carried` bytes of rows that
 * are partly read. */
static annfeed_status make_room(af_reader *reader, af_row_request *rows, size_t carried,
                                annfeed_error *error)
{
    size_t items = 0;
    for (int64_t i = 0; i < rows->count; i++)
        items += 2 * (size_t)rows->slots[i].length;
    af_buffer *memory = &reader->sunk_rows;
    if (carried > 0)
        memmove(memory->data, memory->data + memory->size - carried, carried);
    AF_TRY(af_buffer_resize_items(memory, (int64_t)items, sizeof(uint16_t), error));
    uint16_t *room = (uint16_t *)memory->data;
    for (af_row_slot *slot = rows->slots; slot < rows->slots + rows->count; slot++) {
        slot->indices = room;
        if (slot->wide_values)
            slot->values = room + slot->length;
        room += 2 * slot->length;
    }
    return ANNFEED_OK;
}

static void hand_over(const af_window *window, const af_reader *reader, int64_t position,
                      af_row_slot row, af_row_slot *slot)
{
    const af_count_sink *sink = &window->loader->sink;
    if (row.wide_values) {
        sink->take(sink->context, reader, window->annotations, position, &row);
        slot->length = 0;
    } else {
        row.indices = memcpy(slot->indices, row.indices, (size_t)row.length * sizeof(uint16_t));
        *slot = row;
    }
}

annfeed_status af_sink_counts(const af_window *window, af_reader *reader,
                              const af_row_request *request, af_row_format format,
                              annfeed_error *error)
{
    const int64_t *positions = window->positions + (request->rows - window->sorted_rows);
    af_row_slot *slots = request->slots;
    reader->sunk_slots.size = 0;
    AF_TRY(af_buffer_append(&reader->sunk_slots, slots, (size_t)request->count * sizeof *slots,
                            error));
    af_row_slot *nearby = (af_row_slot *)reader->sunk_slots.data;
    format.streaming = false;
    int64_t step = af_sink_step(window->loader, request->part);
    af_chunk_run chunks = {0, step ? 0 : INT64_MAX};
    for (int64_t first = 0, end = 0; first < request->count;) {
        size_t carried = 0;
        for (int64_t i = first; i < end; i++)
            carried += 2 * (size_t)slots[i].length * sizeof(uint16_t);
        if (step) {
            chunks.from = af_max(chunks.until, slots[first].start / step * step);
            chunks.until = chunks.from + step;
        }
        while (end < request->count && (!step || slots[end].start < chunks.until))
            end++;
        af_row_request rows = {request->part, request->rows + first, end - first, nearby + first,
                               request->nonzeros};
        AF_TRY(make_room(reader, &rows, carried, error));
        AF_TRY(af_narrow_read(reader, window->inputs[0].stack, &rows, chunks, format,
                              window->loader->inputs[0].narrowing, error));
        for (; first < end && (!step || slots[first].start + slots[first].length <= chunks.until);
             first++)
            hand_over(window, reader, positions[first], nearby[first], &slots[first]);
    }
    return ANNFEED_OK;
}
