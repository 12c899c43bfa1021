#include "array/gather.h"

#include "array/long_text.h"
#include "array/prefetch.h"
#include "array/scatter.h"

#define LONG_CHUNK_BYTES AF_MIB
#define MAX_PREFETCHED_ITEMS 64

/* Of a list. */
#define MAX_ABSENT_BYTES (32 * AF_MIB)
#define MAX_ABSENT_CHUNKS 16384

typedef struct {
    af_reader *reader;
    const af_array *array;
    int64_t chunk;
    /* The positions that are wanted from this chunk on. */
    int64_t first;
    int64_t end;
    int64_t count;
} chunk_request;

/* How many fill values so much memory holds. */
static int64_t fills_in(const af_array *array, size_t bytes)
{
    size_t offset_size = array->dtype == ANNFEED_STRING ? sizeof(int64_t) : 0;
    return (int64_t)(bytes / (af_array_fill(array).size + offset_size));
}

/* Makes room only once the chunk is open, and so known to be large enough for what it claims. */
static annfeed_status append_numbers(af_reader *reader, const af_array *array, int64_t chunk,
                                     int64_t count, af_values *values, annfeed_error *error)
{
    AF_TRY(af_reader_open(reader, array, chunk, count, error));
    size_t start = values->data.size;
    AF_TRY(af_values_resize(values, values->length + count, error));
    return af_reader_copy(reader, count, values->data.data + start, error);
}

static annfeed_status append_chunk(af_reader *reader, const af_array *array, int64_t chunk,
                                   af_values *values, annfeed_error *error)
{
    int64_t count = af_chunk_length(array, chunk);
    annfeed_status status = array->dtype == ANNFEED_STRING
                                ? af_reader_strings(reader, array, chunk, count, values, error)
                                : append_numbers(reader, array, chunk, count, values, error);
    return af_in_chunk(status, array, chunk, error);
}

/* A cached chunk holds its numbers, or its strings' offsets followed by their bytes; or nothing, if
 * it is long and not stored; or the offsets alone, for long text. */
static annfeed_status load_chunk(void *context, af_buffer *contents, annfeed_error *error)
{
    const chunk_request *request = context;
    const af_array *array = request->array;
    AF_TRY(
        af_prefetch(request->reader, array, request->first, request->end, request->count, error));
    bool is_absent = false;
    if (af_chunk_length(array, request->chunk) > fills_in(array, LONG_CHUNK_BYTES))
        AF_TRY(af_reader_probe(request->reader, array, request->chunk, &is_absent, error));
    if (is_absent)
        return af_buffer_resize(contents, 0, error);
    AF_TRY(
        af_in_chunk(af_long_text_measure(request->reader, array, request->chunk,
                                         af_chunk_length(array, request->chunk), contents, error),
                    array, request->chunk, error));
    if (contents->size > 0)
        return ANNFEED_OK;
    af_values items = {.dtype = array->dtype};
    annfeed_status status;
    AF_CHECK(append_chunk(request->reader, array, request->chunk, &items, error));
    if (array->dtype != ANNFEED_STRING) {
        *contents = items.data;
        return ANNFEED_OK;
    }
    AF_CHECK(af_buffer_resize(contents, items.offsets.size + items.data.size, error));
    memcpy(contents->data, items.offsets.data, items.offsets.size);
    memcpy(contents->data + items.offsets.size, items.data.data, items.data.size);
done:
    af_values_free(&items);
    return status;
}

static int64_t run_length(const int64_t *positions, int64_t count)
{
    int64_t length = 1;
    while (length < count && positions[length] == positions[0] + length)
        length++;
    return length;
}

/* A few scattered items each miss the processor's caches. Asked for together, the misses overlap.
 */
static void prefetch_items(const annfeed_values *all, const int64_t *positions, int64_t shift,
                           int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        __builtin_prefetch(af_item(all, positions[i] + shift).data);
}

static annfeed_status append_cached(const chunk_request *request, af_bytes contents,
                                    const int64_t *positions, int64_t count, af_values *values,
                                    annfeed_error *error)
{
    const af_array *array = request->array;
    if (contents.size == 0) {
        for (int64_t i = 0; i < count; i++)
            AF_TRY(af_values_append(values, af_array_fill(array), error));
        return ANNFEED_OK;
    }
    annfeed_values all = {.dtype = array->dtype, .data = contents.data};
    bool is_long = false;
    if (array->dtype == ANNFEED_STRING) {
        int64_t length = af_chunk_length(array, request->chunk);
        all.offsets = (const int64_t *)contents.data;
        all.data = all.offsets + length + 1;
        is_long = all.data == contents.data + contents.size && all.offsets[length] > 0;
    }
    int64_t shift = -request->chunk * array->chunk_items;
    if (!is_long && count <= MAX_PREFETCHED_ITEMS)
        prefetch_items(&all, positions, shift, count);
    for (int64_t i = 0, length; i < count; i += length) {
        length = run_length(positions + i, count - i);
        annfeed_values run = af_slice(&all, positions[i] + shift, length);
        AF_TRY(is_long ? af_in_chunk(af_long_text_read(request->reader, array, request->chunk,
                                                       all.offsets, positions[i] + shift, length,
                                                       values, error),
                                     array, request->chunk, error)
                       : af_values_extend(values, &run, error));
    }
    return ANNFEED_OK;
}

static annfeed_status gather_cached(af_reader *reader, af_array *array, const int64_t *positions,
                                    int64_t count, af_values *values, annfeed_error *error)
{
    for (int64_t first = 0, end = 0; first < count; first = end) {
        chunk_request request = {reader,
                                 array,
                                 positions[first] / array->chunk_items,
                                 positions[first],
                                 positions[count - 1] + 1,
                                 count - first};
        while (end < count && positions[end] < (request.chunk + 1) * array->chunk_items)
            end++;
        af_cache_entry *entry;
        AF_TRY(af_cache_get(&array->decoded_chunks, (uint64_t)request.chunk, load_chunk, &request,
                            &entry, error));
        annfeed_status status = append_cached(&request, af_cache_contents(entry), positions + first,
                                              end - first, values, error);
        bool is_held = reader->held_chunks && (first == 0 || end == count) &&
                       af_buffer_append(reader->held_chunks, &entry, sizeof(af_cache_entry *),
                                        NULL) == ANNFEED_OK;
        if (!is_held)
            af_cache_release(entry);
        AF_TRY(status);
    }
    return ANNFEED_OK;
}

annfeed_status af_fit_strings(af_reader *reader, af_array *array, int64_t first, int64_t *count,
                              int64_t *room, annfeed_error *error)
{
    int64_t end = first + *count;
    for (int64_t item = first; item < end;) {
        chunk_request request = {reader, array, item / array->chunk_items, item, end, end - item};
        af_cache_entry *entry;
        AF_TRY(af_cache_get(&array->decoded_chunks, (uint64_t)request.chunk, load_chunk, &request,
                            &entry, error));
        af_bytes contents = af_cache_contents(entry);
        const int64_t *offsets = (const int64_t *)contents.data;
        for (int64_t i = item % array->chunk_items; i < array->chunk_items && item < end; i++) {
            int64_t size =
                contents.size ? offsets[i + 1] - offsets[i] : (int64_t)af_array_fill(array).size;
            if (size > *room && item > first) {
                end = item;
            } else {
                *room -= size;
                item++;
            }
        }
        af_cache_release(entry);
    }
    *count = end - first;
    return ANNFEED_OK;
}

/* For uncompressed numbers the system's page cache is the cache. */
static annfeed_status gather_raw(af_reader *reader, const af_array *array, const int64_t *positions,
                                 int64_t count, af_values *values, annfeed_error *error)
{
    AF_TRY(af_values_resize(values, count, error));
    AF_TRY(af_buffer_resize_items(&reader->pieces, count, sizeof(af_piece), error));
    af_piece *pieces = (af_piece *)reader->pieces.data;
    int64_t piece_count = 0;
    for (int64_t i = 0, length; i < count; i += length) {
        length = run_length(positions + i, count - i);
        pieces[piece_count++] =
            (af_piece){.first = positions[i],
                       .count = length,
                       .target = values->data.data + (size_t)i * array->stored_item_size};
    }
    return af_scatter_items(reader, array, pieces, piece_count, (af_output){.dtype = array->dtype},
                            error);
}

annfeed_status af_gather(af_reader *reader, af_array *array, const int64_t *positions,
                         int64_t count, af_values *values, annfeed_error *error)
{
    af_values_reset(values, array->dtype);
    if (af_array_is_raw(array))
        return gather_raw(reader, array, positions, count, values, error);
    return gather_cached(reader, array, positions, count, values, error);
}

/* Chunks that are not stored cost a file nothing, however many and however long they are. */
annfeed_status af_check_list(af_reader *reader, const af_array *array, annfeed_error *error)
{
    if (array->shape[0] > AF_MAX_LIST_ITEMS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "%s: it has %" PRId64 " items, and the limit for genes and categories is "
                       "%d; rewrite the file with fewer",
                       array->label, array->shape[0], AF_MAX_LIST_ITEMS);
    int64_t items_left = fills_in(array, MAX_ABSENT_BYTES);
    int64_t chunks_left = MAX_ABSENT_CHUNKS;
    if (array->shape[0] <= items_left && array->grid[0] <= chunks_left)
        return ANNFEED_OK;
    for (int64_t chunk = 0; chunk < array->grid[0]; chunk++) {
        bool is_absent;
        AF_TRY(af_reader_probe(reader, array, chunk, &is_absent, error));
        items_left -= is_absent ? af_chunk_length(array, chunk) : 0;
        chunks_left -= is_absent;
        if (items_left < 0 || chunks_left < 0)
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "%s: it claims %" PRId64 " items, but too many of them are not stored",
                           array->label, array->shape[0]);
    }
    return ANNFEED_OK;
}

annfeed_status af_read_all(af_reader *reader, const af_array *array, af_values *values,
                           annfeed_error *error)
{
    af_values_reset(values, array->dtype);
    AF_TRY(af_buffer_resize(&values->data, 0, error));
    AF_TRY(af_prefetch(reader, array, 0, array->shape[0], array->shape[0], error));
    for (int64_t chunk = 0; chunk < array->grid[0]; chunk++)
        AF_TRY(append_chunk(reader, array, chunk, values, error));
    return ANNFEED_OK;
}

annfeed_status af_read_categories(af_reader *reader, const af_array *array, af_values *values,
                                  annfeed_error *error)
{
    AF_TRY(af_check_list(reader, array, error));
    AF_TRY(af_read_all(reader, array, values, error));
    annfeed_values all = af_values_view(values);
    int64_t fills = 0;
    for (int64_t i = 0; i < all.length; i++)
        fills += af_compare_bytes(af_item(&all, i), af_array_fill(array)) == 0;
    if (fills < 2)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "%s: %" PRId64
                   " of these categories are the fill value, as when a chunk is lost",
                   array->label, fills);
}
