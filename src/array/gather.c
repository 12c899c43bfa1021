#include "array/gather.h"

#include <inttypes.h>

#include "array/expect.h"
#include "array/scatter.h"

typedef struct {
    af_reader *reader;
    const af_array *array;
    int64_t chunk;
    /* The positions that are wanted from this chunk on. */
    int64_t first;
    int64_t end;
    int64_t count;
} chunk_request;

static int64_t chunk_length(const af_array *array, int64_t chunk)
{
    return af_min(array->chunk_items, array->shape[0] - chunk * array->chunk_items);
}

static annfeed_status read_strings(const chunk_request *request, af_values *strings,
                                   annfeed_error *error)
{
    const af_array *array = request->array;
    return af_in_context(af_reader_strings(request->reader, array, request->chunk,
                                           chunk_length(array, request->chunk), strings, error),
                         error, "%s: chunk %" PRId64, array->label, request->chunk);
}

/* A cached chunk holds its numbers, or its strings' offsets followed by their bytes. */
static annfeed_status load_chunk(void *context, af_buffer *contents, annfeed_error *error)
{
    const chunk_request *request = context;
    const af_array *array = request->array;
    AF_TRY(af_expect(request->reader, array, request->first, request->end, request->count, error));
    if (array->dtype != ANNFEED_STRING) {
        int64_t count = chunk_length(array, request->chunk);
        AF_TRY(af_buffer_resize_items(contents, count, annfeed_dtype_size(array->dtype), error));
        return af_read_items(request->reader, array, request->chunk * array->chunk_items, count,
                             array->dtype, contents->data, error);
    }
    af_values strings = AF_STRINGS;
    annfeed_status status;
    AF_CHECK(read_strings(request, &strings, error));
    AF_CHECK(af_buffer_resize(contents, strings.offsets.size + strings.data.size, error));
    memcpy(contents->data, strings.offsets.data, strings.offsets.size);
    memcpy(contents->data + strings.offsets.size, strings.data.data, strings.data.size);
done:
    af_values_free(&strings);
    return status;
}

static int64_t run_length(const int64_t *positions, int64_t count)
{
    int64_t length = 1;
    while (length < count && positions[length] == positions[0] + length)
        length++;
    return length;
}

static annfeed_status append_cached(const chunk_request *request, af_bytes contents,
                                    const int64_t *positions, int64_t shift, int64_t count,
                                    af_values *values, annfeed_error *error)
{
    const af_array *array = request->array;
    annfeed_values all = {.dtype = array->dtype, .data = contents.data};
    if (array->dtype == ANNFEED_STRING) {
        all.offsets = (const int64_t *)contents.data;
        all.data = all.offsets + chunk_length(array, request->chunk) + 1;
    }
    shift -= request->chunk * array->chunk_items;
    for (int64_t i = 0, length; i < count; i += length) {
        length = run_length(positions + i, count - i);
        annfeed_values run = af_slice(&all, positions[i] + shift, length);
        AF_TRY(af_values_extend(values, &run, error));
    }
    return ANNFEED_OK;
}

static annfeed_status gather_cached(af_reader *reader, af_array *array, const int64_t *positions,
                                    int64_t shift, int64_t count, af_values *values,
                                    annfeed_error *error)
{
    for (int64_t first = 0, end = 0; first < count; first = end) {
        chunk_request request = {reader,
                                 array,
                                 (positions[first] + shift) / array->chunk_items,
                                 positions[first] + shift,
                                 positions[count - 1] + shift + 1,
                                 count - first};
        while (end < count && positions[end] + shift < (request.chunk + 1) * array->chunk_items)
            end++;
        af_cache_entry *entry;
        AF_TRY(af_cache_get(&array->decoded_chunks, (uint64_t)request.chunk, load_chunk, &request,
                            &entry, error));
        annfeed_status status = append_cached(&request, af_cache_contents(entry), positions + first,
                                              shift, end - first, values, error);
        af_cache_release(entry);
        AF_TRY(status);
    }
    return ANNFEED_OK;
}

/* For uncompressed numbers the system's page cache is the cache. */
static annfeed_status gather_raw(af_reader *reader, const af_array *array, const int64_t *positions,
                                 int64_t shift, int64_t count, af_values *values,
                                 annfeed_error *error)
{
    AF_TRY(af_values_resize(values, count, error));
    AF_TRY(af_buffer_resize_items(&reader->pieces, count, sizeof(af_piece), error));
    af_piece *pieces = (af_piece *)reader->pieces.data;
    int64_t piece_count = 0;
    for (int64_t i = 0, length; i < count; i += length) {
        length = run_length(positions + i, count - i);
        pieces[piece_count++] =
            (af_piece){.first = positions[i] + shift,
                       .count = length,
                       .target = values->data.data + (size_t)i * array->stored_item_size};
    }
    return af_scatter_items(reader, array, pieces, piece_count, (af_output){.dtype = array->dtype},
                            error);
}

annfeed_status af_gather(af_reader *reader, af_array *array, const int64_t *positions,
                         int64_t shift, int64_t count, af_values *values, annfeed_error *error)
{
    af_values_reset(values, array->dtype);
    if (af_array_is_raw(array))
        return gather_raw(reader, array, positions, shift, count, values, error);
    return gather_cached(reader, array, positions, shift, count, values, error);
}

annfeed_status af_read_all(af_reader *reader, const af_array *array, af_values *values,
                           annfeed_error *error)
{
    af_values_reset(values, array->dtype);
    if (array->dtype != ANNFEED_STRING) {
        AF_TRY(af_in_context(af_values_resize(values, array->shape[0], error), error, "%s",
                             array->label));
        return af_read_items(reader, array, 0, array->shape[0], array->dtype, values->data.data,
                             error);
    }
    AF_TRY(af_expect(reader, array, 0, array->shape[0], array->shape[0], error));
    for (int64_t chunk = 0; chunk < array->grid[0]; chunk++)
        AF_TRY(read_strings(&(chunk_request){reader, array, .chunk = chunk}, values, error));
    return ANNFEED_OK;
}
