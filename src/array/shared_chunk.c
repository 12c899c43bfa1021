#include "array/shared_chunk.h"

#include "array/segments.h"

/* A thread gives back the scratch memory that a larger chunk took. */
#define MAX_SCRATCH_BYTES (8 * AF_MIB)

int64_t af_array_unit_length(const af_array *array)
{
    if (af_array_is_raw(array))
        return 1;
    int64_t row_items = af_max(array->chunk_items / array->chunk_shape[0], 1);
    return af_array_has_segments(array)
               ? af_divide_up(af_segment_items(array->chunk_items), row_items)
               : array->chunk_shape[0];
}

static bool concerns(const af_sharing *sharing, const af_array *array)
{
    return sharing && (sharing->arrays[0] == array || sharing->arrays[1] == array) &&
           !af_array_is_raw(array);
}

bool af_chunks_are_kept(const af_reader *reader, const af_array *array)
{
    return concerns(reader->sharing, array) && reader->sharing->are_kept &&
           !af_array_has_segments(array);
}

bool af_chunk_is_shared(const af_reader *reader, int64_t chunk, int64_t first, int64_t end)
{
    const af_array *array = reader->array;
    if (!concerns(reader->sharing, array))
        return false;
    if (af_chunks_are_kept(reader, array))
        return true;
    int64_t length = array->chunk_shape[0];
    int64_t origin = chunk / af_array_tiles_per_band(array) * length;
    int64_t before = reader->sharing->before - origin;
    int64_t after = reader->sharing->after - origin;
    if (before < 0 && after >= length)
        return false;
    if (!af_array_has_segments(array))
        return true;
    int64_t each = af_segment_items(array->chunk_items);
    int64_t row_items = array->chunk_items / length;
    return (before >= 0 && ((before + 1) * row_items - 1) / each >= first / each) ||
           (after < length && after * row_items / each <= (end - 1) / each);
}

typedef struct {
    af_reader *reader;
    int64_t chunk;
} request;

/* Leaves the contents empty for an absent chunk. */
static annfeed_status decode(void *context, af_buffer *contents, annfeed_error *error)
{
    const request *wanted = context;
    af_reader *reader = wanted->reader;
    const af_array *array = reader->array;
    int64_t count = array->ndim == 1 ? af_chunk_length(array, wanted->chunk)
                                     : af_stored_items(array, wanted->chunk);
    AF_TRY(af_reader_open_located(reader, wanted->chunk, count, error));
    count = reader->method == AF_READ_FILL ? 0 : count;
    AF_TRY(af_buffer_resize_items(contents, count, annfeed_dtype_size(array->dtype), error));
    AF_TRY(af_reader_copy(reader, count, contents->data, error));
    if (contents->size > MAX_SCRATCH_BYTES) {
        af_buffer_free(&reader->stored);
        af_buffer_free(&reader->rearranged);
        af_decoder_free(reader->decoder);
        reader->decoder = NULL;
    }
    /* Others must not be given what was read from a file that has changed. */
    return af_read_series_end(&reader->series, error);
}

annfeed_status af_shared_chunk_open(af_reader *reader, int64_t chunk, bool *is_open,
                                    annfeed_error *error)
{
    af_array *array = (af_array *)reader->array;
    *is_open = false;
    if (reader->place.kind != AF_CHUNK_STORED && reader->place.kind != AF_CHUNK_FETCHED)
        return ANNFEED_OK;
    af_cache_release(reader->shared);
    reader->shared = NULL;
    bool is_kept = af_chunks_are_kept(reader, array);
    af_cache_entry *entry;
    AF_TRY(af_cache_get_in(is_kept ? af_cache_in_use() : reader->sharing->cache,
                           is_kept ? &array->kept_chunks : &array->shared_chunks, (uint64_t)chunk,
                           decode, &(request){reader, chunk}, &entry, error));
    reader->shared = entry;
    af_bytes items = af_cache_contents(entry);
    if (items.size == 0)
        return ANNFEED_OK;
    reader->method = AF_READ_WHOLE;
    reader->span =
        (af_span){array->dtype, 0, (int64_t)(items.size / annfeed_dtype_size(array->dtype)),
                  .items = items.data};
    *is_open = true;
    return ANNFEED_OK;
}
