#include "array/segments.h"

enum {
    TAIL_BYTES = AF_UNPACK_SLACK + AF_CHECKSUM_BYTES,
    GUESS_MARGIN =
        16, /* a segment seldom lies further from its even share than this part of a chunk */
};

bool af_array_has_segments(const af_array *array)
{
    const af_codec_chain *codecs = &array->codecs;
    return codecs->count == 2 && codecs->steps[0].kind == AF_CODEC_PACKED &&
           codecs->steps[1].kind == AF_CODEC_CRC32C && af_array_is_native(array) &&
           !array->is_remote && array->chunk_items > AF_MIN_SEGMENT_ITEMS &&
           !atomic_load_explicit(&array->segment_index.has_older_chunks, memory_order_relaxed);
}

static void describe(const af_array *array, const uint8_t *table, af_packed_chunk *packed)
{
    *packed = (af_packed_chunk){AF_PACKED_CHECKED_SEGMENTS, array->dtype, .table = table};
    packed->count = array->chunk_items;
    packed->segment_items = af_segment_items(array->chunk_items);
}

static int64_t segment_count(const af_packed_chunk *packed)
{
    return af_divide_up(packed->count, packed->segment_items);
}

static bool fills_place(const af_packed_chunk *packed, const af_chunk_place *place)
{
    return af_packed_head_size(packed->count) + af_segment_start(packed, segment_count(packed)) +
               TAIL_BYTES ==
           place->size;
}

static bool recall_table(const af_reader *reader, int64_t chunk, const af_packed_chunk *packed,
                         uint8_t *table)
{
    return af_segment_index_get(&reader->array->segment_index, chunk, segment_count(packed),
                                table) &&
           fills_place(packed, &reader->place);
}

annfeed_status af_segments_open(af_reader *reader, int64_t chunk, bool *is_open,
                                annfeed_error *error)
{
    af_array *array = (af_array *)reader->array;
    size_t head_size = af_packed_head_size(array->chunk_items);
    *is_open = false;
    if (reader->place.kind != AF_CHUNK_STORED || reader->place.size < head_size)
        return ANNFEED_OK;
    AF_TRY(af_buffer_resize(&reader->packed_head, head_size, error));
    uint8_t *table = reader->packed_head.data + sizeof(af_packed_header);
    describe(array, table, &reader->packed);
    if (!recall_table(reader, chunk, &reader->packed, table)) {
        af_bytes head;
        AF_TRY(af_reader_bytes(reader, 0, head_size, &head, error));
        memcpy(reader->packed_head.data, head.data, head_size);
        if (head.data[0] < AF_PACKED_CHECKED_SEGMENTS)
            array->segment_index.has_older_chunks = true;
        if (!af_packed_head_is_sound(head, array->dtype, array->chunk_items) ||
            !fills_place(&reader->packed, &reader->place))
            return ANNFEED_OK;
        af_segment_index_put(&array->segment_index, array->grid[0] * af_array_tiles_per_band(array),
                             chunk, segment_count(&reader->packed), table);
    }
    *is_open = true;
    return ANNFEED_OK;
}

annfeed_status af_segments_probe(const af_array *array, annfeed_error *error)
{
    if (!af_array_has_segments(array))
        return ANNFEED_OK;
    af_reader reader = {0};
    bool is_open;
    annfeed_status status = af_reader_locate(&reader, array, 0, error);
    if (status == ANNFEED_OK)
        status = af_segments_open(&reader, 0, &is_open, error);
    status =
        af_reader_end_array(&reader, array, af_in_chunk(status, array, INT64_C(0), error), error);
    af_reader_free(&reader);
    return status;
}

annfeed_status af_segments_read(af_reader *reader, int64_t first, int64_t end,
                                af_segment_room *room, annfeed_error *error)
{
    af_packed_chunk *packed = &room->packed;
    *packed = reader->packed;
    room->table.size = 0;
    AF_TRY(af_buffer_append(&room->table, packed->table,
                            reader->packed_head.size - sizeof(af_packed_header), error));
    packed->table = room->table.data;
    first /= packed->segment_items;
    end = af_divide_up(end, packed->segment_items);
    size_t start = packed->body_start = af_segment_start(packed, first);
    size_t stop = af_segment_start(packed, end);
    if (start > stop || stop > af_segment_start(packed, segment_count(packed)))
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "packed: " AF_DAMAGED_STREAM);
    AF_TRY(af_reader_bytes(reader, reader->packed_head.size + start, stop - start + AF_UNPACK_SLACK,
                           &packed->body, error));
    packed->body.size -= AF_UNPACK_SLACK;
    af_buffer filled = reader->stored;
    reader->stored = room->stored;
    room->stored = filled;
    return af_packed_segments_are_sound(packed, first, end)
               ? ANNFEED_OK
               : af_fail(error, ANNFEED_ERROR_CORRUPT,
                         "packed: a segment fails its crc32c checksum");
}

void af_segments_list(const af_reader *reader, int64_t chunk, int64_t first, int64_t end,
                      af_ranges *ranges)
{
    const af_chunk_place *place = &reader->place;
    uint8_t table[AF_USUAL_SEGMENTS * AF_PACKED_END_BYTES] = {0};
    af_packed_chunk packed;
    describe(reader->array, table, &packed);
    int64_t head_size = (int64_t)af_packed_head_size(packed.count);
    int64_t size = (int64_t)place->size;
    int64_t segments = segment_count(&packed);
    first /= packed.segment_items;
    end = af_divide_up(end, packed.segment_items);
    int64_t start = size / segments * first - size / GUESS_MARGIN;
    int64_t stop = af_divide_up(size, segments) * end + size / GUESS_MARGIN;
    if (recall_table(reader, chunk, &packed, table)) {
        start = head_size + (int64_t)af_segment_start(&packed, first);
        stop = head_size + (int64_t)af_segment_start(&packed, end) + TAIL_BYTES;
    } else if (!af_ranges_have_passed(ranges, &place->object, place->offset)) {
        af_ranges_add(ranges, &place->object, place->offset, (uint64_t)af_min(head_size, size));
    }
    /* Nearly all of a chunk is read as a whole. */
    start = first == 0 ? 0 : af_max(start, 0);
    stop = end >= segments - 1 ? size : af_min(stop, size);
    af_ranges_add(ranges, &place->object, place->offset + (uint64_t)start,
                  (uint64_t)af_max(stop - start, 0));
}
