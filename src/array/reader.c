#include "array/reader.h"

#include "kernel/row.h"

enum {
    FILL_SPAN_ITEMS = 16384
};

void af_reader_free(af_reader *reader)
{
    af_ranges_free(&reader->prefetched);
    af_buffer_free(&reader->prefetched_bytes);
    af_buffer_free(&reader->pieces);
    af_buffer_free(&reader->positions);
    af_buffer_free(&reader->unconverted_rows);
    af_buffer_free(&reader->unconverted_targets);
    af_buffer_free(&reader->sorting);
    af_buffer_free(&reader->wide_rows);
    af_buffer_free(&reader->sunk_slots);
    af_buffer_free(&reader->sunk_rows);
    af_values_free(&reader->gathered);
    af_values_free(&reader->converted);
    af_chunk_streams_free(reader->streams);
    af_decoder_free(reader->decoder);
    af_buffer_free(&reader->stored);
    af_buffer_free(&reader->rearranged);
    af_buffer_free(&reader->packed_head);
    for (size_t i = 0; i < AF_SEGMENT_ROOMS; i++) {
        af_buffer_free(&reader->segment_rooms[i].table);
        af_buffer_free(&reader->segment_rooms[i].stored);
    }
    *reader = (af_reader){0};
}

int64_t af_stored_items(const af_array *array, int64_t chunk)
{
    if (!array->trimmed)
        return array->chunk_items;
    int64_t band = chunk / af_array_tiles_per_band(array);
    int64_t rows = af_min(array->chunk_shape[0], array->shape[0] - band * array->chunk_shape[0]);
    return array->chunk_items / array->chunk_shape[0] * rows;
}

void af_reader_begin_array(af_reader *reader)
{
    reader->place.same_array = true;
}

annfeed_status af_reader_end_array(af_reader *reader, const af_array *array, annfeed_status status,
                                   annfeed_error *error)
{
    af_cache_release(reader->place.kept);
    af_cache_release(reader->shared);
    reader->place.kept = reader->shared = NULL;
    reader->place.same_array = false;
    /* A file that has changed explains any damage that was found in it. */
    AF_TRY(af_in_context(af_read_series_end(&reader->series, error), error, "%s", array->label));
    return status;
}

annfeed_status af_reader_locate(af_reader *reader, const af_array *array, int64_t chunk,
                                annfeed_error *error)
{
    if (reader->abandoned)
        return af_fail(error, ANNFEED_ERROR_IO, "the read was abandoned");
    if (!reader->decoder)
        AF_TRY(af_decoder_create(&reader->decoder, error));
    reader->array = array;
    reader->reads_indices = false;
    reader->span = (af_span){.dtype = array->dtype};
    reader->place.skipped_codecs = 0;
    return array->backend->locate(array, chunk, &reader->tally, &reader->place, error);
}

annfeed_status af_reader_bytes(af_reader *reader, uint64_t offset, uint64_t size, af_bytes *bytes,
                               annfeed_error *error)
{
    const af_object *object = &reader->place.object;
    af_ranges *held = reader->fetched ? reader->fetched : &reader->prefetched;
    offset += reader->place.offset;
    *bytes = (af_bytes){af_ranges_find(held, object, offset, size), size};
    if (bytes->data)
        return ANNFEED_OK;
    AF_TRY(reader->place.same_array
               ? af_object_read_next(&reader->series, object, offset, size, &reader->stored,
                                     &reader->tally, error)
               : af_object_read_into(object, offset, size, &reader->stored, &reader->tally, error));
    *bytes = af_buffer_bytes(&reader->stored);
    return ANNFEED_OK;
}

/* Gets the located chunk's stored bytes, unless it turns out to be absent. */
static annfeed_status fetch(af_reader *reader, int64_t chunk, af_encoded *encoded,
                            annfeed_error *error)
{
    const af_array *array = reader->array;
    af_chunk_place *place = &reader->place;
    af_bytes stored = {0};
    if (place->kind == AF_CHUNK_STORED) {
        AF_TRY(af_reader_bytes(reader, 0, place->size, &stored, error));
    } else if (place->kind == AF_CHUNK_FETCHED) {
        AF_TRY(array->backend->fetch(array, chunk, place, &reader->stored, error));
        reader->tally.bytes += place->kind == AF_CHUNK_ABSENT ? 0 : (int64_t)reader->stored.size;
        stored = af_buffer_bytes(&reader->stored);
    }
    size_t size = af_array_stored_bytes(array, af_stored_items(array, chunk));
    *encoded = (af_encoded){
        .chain = &array->codecs,
        .skipped = place->skipped_codecs,
        .stored = stored,
        .decoded_size = array->stored_item_size ? size : AF_SIZE_UNKNOWN,
    };
    return ANNFEED_OK;
}

annfeed_status af_reader_probe(af_reader *reader, const af_array *array, int64_t chunk,
                               bool *is_absent, annfeed_error *error)
{
    annfeed_status status = af_reader_locate(reader, array, chunk, error);
    if (status == ANNFEED_OK && reader->place.kind == AF_CHUNK_FETCHED)
        status = array->backend->fetch(array, chunk, &reader->place, &reader->stored, error);
    *is_absent = reader->place.kind == AF_CHUNK_ABSENT;
    return af_in_chunk(status, array, chunk, error);
}

static annfeed_status decode_whole(af_reader *reader, const af_encoded *encoded, af_bytes *decoded,
                                   annfeed_error *error)
{
    if (reader->place.kind != AF_CHUNK_IN_MEMORY)
        return af_decode(reader->decoder, encoded, decoded, error);
    *decoded = (af_bytes){reader->place.memory, encoded->decoded_size};
    return ANNFEED_OK;
}

static void reverse_bytes(uint8_t *bytes, size_t size)
{
    for (size_t low = 0, high = size - 1; low < high; low++, high--) {
        uint8_t byte = bytes[low];
        bytes[low] = bytes[high];
        bytes[high] = byte;
    }
}

/* Turns records, foreign byte order and permuted axes into native numbers in C order. */
static void rearrange(const af_array *array, const uint8_t *stored, int64_t count, uint8_t *items)
{
    size_t strides[ANNFEED_MAX_DIMS] = {0};
    size_t size = annfeed_dtype_size(array->dtype);
    size_t stride = size;
    for (int i = array->ndim - 1; i >= 0; i--) {
        int axis = array->transposed ? array->axis_order[i] : i;
        if (i == array->ndim - 1 - array->field_axes)
            stride = array->stored_item_size;
        strides[axis] = stride;
        stride *= (size_t)array->chunk_shape[axis];
    }
    size_t part = af_dtype_kind(array->dtype) == 'c' ? size / 2 : size;
    int64_t position[ANNFEED_MAX_DIMS] = {0};
    size_t offset = array->field_offset;
    for (int64_t i = 0; i < count; i++, items += size) {
        memcpy(items, stored + offset, size);
        for (size_t at = 0; array->big_endian && at < size; at += part)
            reverse_bytes(items + at, part);
        for (int axis = array->ndim - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++position[axis] < array->chunk_shape[axis])
                break;
            offset -= strides[axis] * (size_t)position[axis];
            position[axis] = 0;
        }
    }
}

static annfeed_status open_whole(af_reader *reader, const af_encoded *encoded, int64_t count,
                                 annfeed_error *error)
{
    const af_array *array = reader->array;
    af_bytes decoded;
    AF_TRY(decode_whole(reader, encoded, &decoded, error));
    if (!af_array_is_native(array)) {
        AF_TRY(af_buffer_resize_items(&reader->rearranged, count, annfeed_dtype_size(array->dtype),
                                      error));
        rearrange(array, decoded.data, count, reader->rearranged.data);
        decoded = af_buffer_bytes(&reader->rearranged);
    }
    reader->method = AF_READ_WHOLE;
    reader->span.items = decoded.data;
    reader->span.count = count;
    return ANNFEED_OK;
}

static annfeed_status open_fill(af_reader *reader, int64_t end, annfeed_error *error)
{
    size_t size = annfeed_dtype_size(reader->array->dtype);
    int64_t count = af_min(end, FILL_SPAN_ITEMS);
    AF_TRY(af_buffer_resize_items(&reader->rearranged, count, size, error));
    af_fill_items(reader->rearranged.data, count, reader->array->fill, size);
    reader->method = AF_READ_FILL;
    reader->span.items = reader->rearranged.data;
    reader->span.count = count;
    return ANNFEED_OK;
}

annfeed_status af_reader_open(af_reader *reader, const af_array *array, int64_t chunk, int64_t end,
                              annfeed_error *error)
{
    AF_TRY(af_reader_locate(reader, array, chunk, error));
    return af_reader_open_located(reader, chunk, end, error);
}

annfeed_status af_reader_open_located(af_reader *reader, int64_t chunk, int64_t end,
                                      annfeed_error *error)
{
    const af_array *array = reader->array;
    int64_t count = af_stored_items(array, chunk);
    if (reader->place.kind == AF_CHUNK_STORED && af_array_is_raw(array)) {
        uint64_t size = (uint64_t)count * array->stored_item_size;
        if (reader->place.size != size)
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "it has %" PRIu64 " bytes instead of %" PRIu64, reader->place.size,
                           size);
        reader->method = AF_READ_RAW;
        return ANNFEED_OK;
    }
    af_encoded encoded;
    AF_TRY(fetch(reader, chunk, &encoded, error));
    if (reader->place.kind == AF_CHUNK_ABSENT)
        return open_fill(reader, end, error);
    if (reader->place.kind == AF_CHUNK_IN_MEMORY || !af_array_is_native(array))
        return open_whole(reader, &encoded, count, error);
    reader->method = AF_READ_SPANS;
    return af_decode_begin(reader->decoder, &encoded, array->dtype, end, error);
}

static annfeed_status read_raw(af_reader *reader, int64_t item, int64_t until, annfeed_error *error)
{
    size_t size = reader->array->stored_item_size;
    int64_t count = af_min(until - item, (int64_t)(AF_RAW_READ_BYTES / size));
    af_bytes bytes;
    AF_TRY(af_reader_bytes(reader, (uint64_t)item * size, (uint64_t)count * size, &bytes, error));
    reader->span.items = bytes.data;
    reader->span.first = item;
    reader->span.count = count;
    return ANNFEED_OK;
}

annfeed_status af_reader_seek(af_reader *reader, int64_t item, int64_t until, annfeed_error *error)
{
    if (reader->method == AF_READ_RAW)
        return read_raw(reader, item, until, error);
    if (reader->method == AF_READ_SPANS)
        return (reader->reads_indices ? af_decode_index_span : af_decode_span)(
            reader->decoder, item, &reader->span, error);
    if (reader->method == AF_READ_FILL)
        reader->span.first = item;
    return ANNFEED_OK;
}

annfeed_status af_reader_copy(af_reader *reader, int64_t count, void *target, annfeed_error *error)
{
    af_output output = {.dtype = reader->array->dtype};
    size_t size = annfeed_dtype_size(output.dtype);
    for (int64_t item = 0, end; item < count; item = end) {
        AF_TRY(af_reader_seek(reader, item, count, error));
        end = af_min(reader->span.first + reader->span.count, count);
        af_copy_items(&reader->span, item, end - item, (uint8_t *)target + (size_t)item * size,
                      output);
    }
    return ANNFEED_OK;
}

annfeed_status af_reader_decode(af_reader *reader, const af_array *array, int64_t chunk,
                                af_bytes *decoded, annfeed_error *error)
{
    af_encoded encoded;
    *decoded = (af_bytes){0};
    AF_TRY(af_reader_locate(reader, array, chunk, error));
    AF_TRY(fetch(reader, chunk, &encoded, error));
    return reader->place.kind == AF_CHUNK_ABSENT ? ANNFEED_OK
                                                 : decode_whole(reader, &encoded, decoded, error);
}

annfeed_status af_reader_strings(af_reader *reader, const af_array *array, int64_t chunk,
                                 int64_t count, af_values *strings, annfeed_error *error)
{
    af_bytes decoded;
    AF_TRY(af_reader_decode(reader, array, chunk, &decoded, error));
    if (reader->place.kind != AF_CHUNK_ABSENT)
        return array->backend->parse_strings(array, decoded, count, &reader->tally, strings, error);
    for (int64_t i = 0; i < count; i++)
        AF_TRY(af_values_append(strings, af_array_fill(array), error));
    return ANNFEED_OK;
}
