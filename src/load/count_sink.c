#include "load/count_sink.h"

bool af_can_sink_counts(const annfeed_loader *loader)
{
    return loader->inputs[0].narrowing.indices && loader->inputs[0].narrowing.values;
}

/* Copies the request's slots to the start of the reader's `sunk_rows`, with their rooms behind. */
static annfeed_status make_room(af_reader *reader, af_row_request *request, annfeed_error *error)
{
    size_t count = (size_t)request->count, items = 0;
    for (size_t i = 0; i < count; i++)
        items += (size_t)request->slots[i].length;
    size_t start = count * sizeof *request->slots;
    AF_TRY(af_buffer_resize(&reader->sunk_rows, start + 2 * items * sizeof(uint16_t), error));
    request->slots = memcpy(reader->sunk_rows.data, request->slots, start);
    uint16_t *room = (uint16_t *)(reader->sunk_rows.data + start);
    for (size_t i = 0; i < count; room += request->slots[i++].length) {
        request->slots[i].indices = room;
        request->slots[i].values = room + items;
    }
    return ANNFEED_OK;
}

annfeed_status af_sink_counts(const af_window *window, af_reader *reader,
                              const af_row_request *request, af_row_format format,
                              annfeed_error *error)
{
    annfeed_loader *loader = window->loader;
    af_row_request nearby = *request;
    format.streaming = false;
    AF_TRY(make_room(reader, &nearby, error));
    AF_TRY(af_narrow_read(reader, window->inputs[0].stack, &nearby, format,
                          loader->inputs[0].narrowing, error));
    const int64_t *positions = window->positions + (request->rows - window->sorted_rows);
    for (int64_t i = 0; i < request->count; i++) {
        af_row_slot row = nearby.slots[i], *slot = &request->slots[i];
        if (row.wide_values) {
            loader->sink.take(loader->sink.context, reader, window->annotations, positions[i],
                              &row);
            slot->length = 0;
        } else {
            row.indices = memcpy(slot->indices, row.indices, (size_t)row.length * sizeof(uint16_t));
            *slot = row;
        }
    }
    return ANNFEED_OK;
}
