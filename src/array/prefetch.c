#include "array/prefetch.h"

#include "array/segments.h"

#define MAX_PREFETCHED_BYTES (16 * AF_MIB)

/* It stops before a chunk that would take it beyond `room` bytes. */
static annfeed_status list_within(af_reader *reader, const af_array *array, int64_t first,
                                  int64_t end, uint64_t room, af_ranges *ranges,
                                  annfeed_error *error)
{
    int64_t band_rows = array->chunk_shape[0];
    int64_t tiles = af_array_tiles_per_band(array);
    int64_t end_chunk = first < end ? af_divide_up(end, band_rows) * tiles : 0;
    af_chunk_place *place = &reader->place;
    for (int64_t chunk = first / band_rows * tiles; chunk < end_chunk; chunk++) {
        AF_TRY(af_in_chunk(af_reader_locate(reader, array, chunk, error), array, chunk, error));
        if (place->kind != AF_CHUNK_STORED)
            continue;
        if (!af_array_is_raw(array)) {
            if (place->size > room)
                break;
            room -= place->size;
        }
        int64_t origin = chunk / tiles * band_rows;
        int64_t row_items = array->chunk_items / band_rows;
        int64_t from = af_max(first - origin, 0) * row_items;
        int64_t until = af_min(end - origin, band_rows) * row_items;
        if (af_array_has_segments(array))
            af_segments_list(reader, chunk, from, until, ranges);
        else if (af_array_is_raw(array))
            af_ranges_add(ranges, &place->object,
                          place->offset + (uint64_t)from * array->stored_item_size,
                          (uint64_t)(until - from) * array->stored_item_size);
        else
            af_ranges_add(ranges, &place->object, place->offset, place->size);
    }
    return ANNFEED_OK;
}

annfeed_status af_list_ranges(af_reader *reader, const af_array *array, int64_t first, int64_t end,
                              af_ranges *ranges, annfeed_error *error)
{
    return list_within(reader, array, first, end, UINT64_MAX, ranges, error);
}

/* Only raw items, or the gaps that merged requests bridge, can pass the limit here. */
static annfeed_status read_prefetched(af_reader *reader, annfeed_error *error)
{
    af_range *ranges = af_ranges_items(&reader->prefetched);
    size_t count = 0;
    size_t size = 0;
    while (count < af_ranges_count(&reader->prefetched) && size < MAX_PREFETCHED_BYTES) {
        ranges[count].size = af_min_size(ranges[count].size, MAX_PREFETCHED_BYTES - size);
        size += ranges[count++].size;
    }
    AF_TRY(af_buffer_resize(&reader->prefetched_bytes, size, error));
    uint8_t *target = reader->prefetched_bytes.data;
    for (size_t first = 0; first < count; first += AF_READS_AT_ONCE) {
        af_read reads[AF_READS_AT_ONCE];
        size_t taken = af_min_size(count - first, AF_READS_AT_ONCE);
        for (size_t i = 0; i < taken; target += reads[i++].size) {
            const af_range *range = &ranges[first + i];
            reads[i] = (af_read){range->object, range->offset, range->size, target};
        }
        AF_TRY(af_object_read_all(reads, taken, &reader->tally, error));
        for (size_t i = 0; i < taken; i++)
            ranges[first + i].bytes = reads[i].target;
    }
    return ANNFEED_OK;
}

annfeed_status af_prefetch(af_reader *reader, const af_array *array, int64_t first, int64_t end,
                           int64_t count, annfeed_error *error)
{
    int64_t band_rows = array->chunk_shape[0];
    if (reader->held_chunks &&
        !af_array_is_raw(array)) { /* neighbours may read those at its ends */
        first = reader->sharing ? af_divide_up(first, band_rows) * band_rows : first;
        end = end < array->shape[0] ? end / band_rows * band_rows : end;
    }
    if (!array->is_remote || end <= first || reader->fetched || count <= (end - first) / 2 ||
        first / band_rows == (end - 1) / band_rows)
        return ANNFEED_OK;
    const af_chunk_place *place = &reader->place;
    int64_t chunk = first / band_rows * af_array_tiles_per_band(array);
    AF_TRY(af_in_chunk(af_reader_locate(reader, array, chunk, error), array, chunk, error));
    if (place->kind == AF_CHUNK_STORED &&
        af_ranges_find(&reader->prefetched, &place->object, place->offset, place->size))
        return ANNFEED_OK;
    af_ranges_free(&reader->prefetched);
    AF_TRY(list_within(reader, array, first, end, MAX_PREFETCHED_BYTES / 4 * 3, &reader->prefetched,
                       error));
    if (af_ranges_count(&reader->prefetched) == 0)
        return ANNFEED_OK;
    return af_in_context(read_prefetched(reader, error), error, "%s", array->label);
}
