#include "array/long_text.h"

enum {
    WORD = sizeof(uint32_t),
    CACHE_DIVISOR = 8,
    MOST_WHOLE_BYTES = 4 * AF_MIB, /* each thread may hold a few copies of that */
};

static size_t most_whole_bytes(void)
{
    return af_min_size(af_cache_in_use()->budget / CACHE_DIVISOR, MOST_WHOLE_BYTES);
}

static annfeed_status add_length(af_buffer *offsets, size_t length, annfeed_error *error)
{
    int64_t end = (int64_t)length;
    if (offsets->size > 0)
        end += (int64_t)af_load64(offsets->data + offsets->size - sizeof end);
    return af_buffer_append(offsets, &end, sizeof end, error);
}

/* HDF5 keeps the text in a heap, and each reference to it begins with its length. */
static annfeed_status measure_references(af_reader *reader, const af_array *array, int64_t chunk,
                                         int64_t count, af_buffer *offsets, annfeed_error *error)
{
    af_bytes items;
    AF_TRY(af_reader_decode(reader, array, chunk, &items, error));
    if (reader->place.kind == AF_CHUNK_ABSENT)
        return ANNFEED_OK;
    AF_TRY(add_length(offsets, 0, error));
    for (size_t i = 0; i < (size_t)count; i++)
        AF_TRY(add_length(offsets,
                          af_load32(items.data + array->field_offset + i * array->stored_item_size),
                          error));
    /* More text than the file holds is damage, which reading it whole reports. */
    uint64_t size = af_load64(offsets->data + offsets->size - sizeof size);
    if (size <= most_whole_bytes() || size > reader->place.object.size)
        af_buffer_free(offsets);
    return ANNFEED_OK;
}

/* Zarr has a count, and then each string after its length. */
static annfeed_status measure_stream(af_chunk_stream *stream, const af_array *array, int64_t count,
                                     af_buffer *offsets, annfeed_error *error)
{
    uint8_t word[WORD];
    AF_TRY(af_chunk_stream_read(stream, 0, WORD, word, error));
    if (af_load32(word) != array->chunk_items)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "it does not hold %" PRId64 " strings",
                       array->chunk_items);
    AF_TRY(add_length(offsets, 0, error));
    uint64_t at = WORD;
    for (int64_t i = 0; i < count; i++, at += WORD + af_load32(word)) {
        AF_TRY(af_chunk_stream_read(stream, at, WORD, word, error));
        AF_TRY(add_length(offsets, af_load32(word), error));
    }
    AF_TRY(af_chunk_stream_read(stream, at - 1, 1, word, error));
    return af_chunk_stream_check(stream, error);
}

annfeed_status af_long_text_measure(af_reader *reader, const af_array *array, int64_t chunk,
                                    int64_t count, af_buffer *offsets, annfeed_error *error)
{
    if (af_cache_in_use()->budget == SIZE_MAX || array->dtype != ANNFEED_STRING ||
        array->is_virtual)
        return ANNFEED_OK;
    if (array->has_references)
        return measure_references(reader, array, chunk, count, offsets, error);
    if (array->stored_item_size > 0)
        return ANNFEED_OK;
    af_chunk_place *place = &reader->place;
    AF_TRY(array->backend->locate(array, chunk, &reader->tally, place, error));
    /* A look at each small chunk's header would double the requests to a server. */
    if (!af_chunk_can_stream(array, place) ||
        (array->is_remote && place->size <= most_whole_bytes()))
        return ANNFEED_OK;
    af_chunk_stream *stream;
    AF_TRY(af_chunk_stream_open(reader->streams, array, place, &stream, error));
    return af_chunk_stream_size(stream) > most_whole_bytes()
               ? measure_stream(stream, array, count, offsets, error)
               : ANNFEED_OK;
}

annfeed_status af_long_text_read(af_reader *reader, const af_array *array, int64_t chunk,
                                 const int64_t *offsets, int64_t first, int64_t count,
                                 af_values *strings, annfeed_error *error)
{
    if (array->stored_item_size > 0) {
        af_bytes items;
        AF_TRY(af_reader_decode(reader, array, chunk, &items, error));
        size_t skipped = (size_t)first * array->stored_item_size;
        if (skipped >= items.size)
            return af_object_fail_changed(&reader->place.object, error);
        return array->backend->parse_strings(array,
                                             (af_bytes){items.data + skipped, items.size - skipped},
                                             count, &reader->tally, strings, error);
    }
    af_chunk_stream *stream;
    AF_TRY(array->backend->locate(array, chunk, &reader->tally, &reader->place, error));
    if (!af_chunk_can_stream(array, &reader->place))
        return af_object_fail_changed(&reader->place.object, error);
    AF_TRY(af_chunk_stream_open(reader->streams, array, &reader->place, &stream, error));
    af_buffer *text = &reader->rearranged;
    for (int64_t i = first; i < first + count; i++) {
        AF_TRY(af_buffer_resize(text, (size_t)(offsets[i + 1] - offsets[i]), error));
        AF_TRY(af_chunk_stream_read(stream, (uint64_t)(offsets[i] + (i + 2) * WORD), text->size,
                                    text->data, error));
        AF_TRY(af_values_append(strings, af_buffer_bytes(text), error));
    }
    return ANNFEED_OK;
}
