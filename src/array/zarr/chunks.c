/* Where a Zarr array's chunks lie: each in an object of its own, or many in a shard. */
#include <inttypes.h>
#include <stdio.h>

#include "array/zarr/shard_index.h"
#include "array/zarr/stamp.h"

/* A cached shard is its index, its bytes if those had to be decoded, and this. */
typedef struct {
    size_t decoded_size;
    bool is_rewritten; /* by another tool, which leaves out chunks of fill values */
} shard_facts;

typedef struct {
    const af_zarr_array *array;
    int64_t object_position[ANNFEED_MAX_DIMS];
    uint64_t object_number; /* the same for all the chunks of one object, and for no others */
    int64_t entry;          /* within the shard's index */
    af_read_tally *tally;
} chunk_address;

/* Not returned by value: copying what was just written stalls the processor, once for each row. */
static void find_address(int64_t chunk, chunk_address *address)
{
    const af_zarr_array *array = address->array;
    int64_t chunk_stride = 1;
    int64_t entry_stride = 1;
    for (int axis = array->base.ndim - 1; axis >= 0; axis--) {
        int64_t chunks = array->base.grid[axis];
        int64_t per_object = array->chunks_per_object[axis];
        int64_t position = chunk % chunks;
        chunk /= chunks;
        address->object_position[axis] = position / per_object;
        address->object_number += (uint64_t)(position / per_object * chunk_stride);
        address->entry += position % per_object * entry_stride;
        chunk_stride *= chunks;
        entry_stride *= per_object;
    }
}

/* Also reads the object's last `tail_size` bytes. */
static annfeed_status find_object(const chunk_address *address, size_t tail_size, af_object *object,
                                  af_buffer *tail, annfeed_error *error)
{
    const af_zarr_array *array = address->array;
    char key[AF_MAX_KEY + ANNFEED_MAX_DIMS * sizeof "/9223372036854775807"];
    size_t used = (size_t)snprintf(key, sizeof key, "%s%s%s", array->path, *array->path ? "/" : "",
                                   array->keys_start_with_c ? "c" : "");
    /* A scalar's key is "c", or "0". */
    int axes = array->keys_start_with_c || array->rank > 0 ? array->rank : 1;
    for (int axis = 0; axis < axes; axis++) {
        if (axis > 0 || array->keys_start_with_c)
            key[used++] = array->key_separator;
        used += (size_t)snprintf(key + used, sizeof key - used, "%" PRId64,
                                 address->object_position[axis]);
    }
    AF_TRY(af_store_find_tail(array->metadata.store, key, tail_size, object, tail, address->tally,
                              error));
    /* After the look-up: if the metadata is still there, the answer was about this array. */
    AF_TRY(af_object_check(&array->metadata, error));
    if (!object->exists && array->all_chunks_stored)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "%s is missing (if zarr removed it for holding only zeros, remove the "
                       "array's attribute \"annfeed\")",
                       object->key);
    return ANNFEED_OK;
}

/* Gives the index of a shard that is stored as it is, after checking any stamp before it. */
static annfeed_status read_index(const chunk_address *address, af_object *object, af_buffer *index,
                                 shard_facts *facts, annfeed_error *error)
{
    const af_zarr_array *array = address->array;
    size_t size = array->index.at_start ? 0 : af_shard_index_size(&array->index);
    af_shard_stamp stamp;
    size_t stamp_size = size > 0 && array->all_chunks_stored ? sizeof stamp : 0;
    AF_TRY(find_object(address, stamp_size + size, object, index, error));
    if (index->size <= size)
        return ANNFEED_OK;
    size_t before = index->size - size;
    memset(&stamp, 0, sizeof stamp);
    memcpy(&stamp, index->data, before);
    memmove(index->data, index->data + before, size);
    index->size = size;
    return af_stamp_check_shard(array, object->key, stamp, &facts->is_rewritten, error);
}

/* For a shard that was encoded as a whole. The object takes the decoded size. */
static annfeed_status decode_shard(const chunk_address *address, af_object *object,
                                   af_buffer *index, af_buffer *bytes, annfeed_error *error)
{
    const af_zarr_array *array = address->array;
    AF_TRY(find_object(address, AF_MAX_CHUNK_BYTES, object, index, error));
    if (!object->exists)
        return ANNFEED_OK;
    annfeed_status status;
    af_decoder *decoder;
    af_bytes decoded;
    af_encoded encoded = {&array->shard_codecs, 0, af_buffer_bytes(index), AF_SIZE_UNKNOWN};
    AF_TRY(af_decoder_create(&decoder, error));
    AF_CHECK(af_in_context(af_decode(decoder, &encoded, &decoded, error), error, "the shard %s",
                           object->key));
    AF_CHECK(af_buffer_append(bytes, decoded.data, decoded.size, error));
    object->size = bytes->size;
    size_t size = af_min_size(af_shard_index_size(&array->index), bytes->size);
    index->size = 0;
    status = af_buffer_append(index, bytes->data + (array->index.at_start ? 0 : bytes->size - size),
                              size, error);
done:
    af_decoder_free(decoder);
    return status;
}

static annfeed_status load_shard(void *context, af_buffer *contents, annfeed_error *error)
{
    const chunk_address *address = context;
    af_object object;
    af_buffer index = {0};
    af_buffer bytes = {0};
    shard_facts facts = {0};
    annfeed_status status;
    AF_CHECK(address->array->shard_codecs.count > 0
                 ? decode_shard(address, &object, &index, &bytes, error)
                 : read_index(address, &object, &index, &facts, error));
    AF_CHECK(
        af_shard_make(&address->array->index, &object, &index, address->tally, contents, error));
    facts.decoded_size = bytes.size;
    size_t start = contents->size;
    AF_CHECK(af_buffer_resize(contents, start + bytes.size + sizeof facts, error));
    if (bytes.size > 0)
        memcpy(contents->data + start, bytes.data, bytes.size);
    memcpy(contents->data + start + bytes.size, &facts, sizeof facts);
done:
    af_buffer_free(&index);
    af_buffer_free(&bytes);
    return status;
}

/* With `stored`, also copies the chunk's bytes from a decoded shard. */
static annfeed_status locate_cached(chunk_address *address, af_chunk_place *place,
                                    shard_facts *facts, af_buffer *stored, annfeed_error *error)
{
    const af_zarr_array *array = address->array;
    af_cache_entry *held = place->kept;
    if (!held || place->kept_key != address->object_number) {
        AF_TRY(af_cache_get((af_cache_owner *)&array->shards, address->object_number, load_shard,
                            address, &held, error));
        af_cache_release(place->kept);
        place->object = *af_shard_object(af_cache_contents(held));
    }
    af_bytes shard = af_cache_contents(held);
    const uint8_t *end = shard.data + shard.size - sizeof *facts;
    memcpy(facts, end, sizeof *facts);
    af_shard_locate(shard, address->entry, place);
    annfeed_status status = ANNFEED_OK;
    if (place->kind == AF_CHUNK_STORED && array->shard_codecs.count > 0) {
        place->kind = AF_CHUNK_FETCHED;
        if (stored)
            status = af_buffer_append(stored, end - facts->decoded_size + place->offset,
                                      place->size, error);
    }
    place->kept = place->same_array ? held : NULL;
    place->kept_key = address->object_number;
    if (!place->same_array)
        af_cache_release(held);
    return status;
}

static annfeed_status locate(const af_array *array, int64_t chunk, af_read_tally *tally,
                             af_chunk_place *place, annfeed_error *error)
{
    chunk_address address = {(const af_zarr_array *)array, .tally = tally};
    find_address(chunk, &address);
    memset(place, 0, offsetof(af_chunk_place, object));
    place->kind = AF_CHUNK_ABSENT;
    shard_facts facts = {0};
    bool is_sharded = address.array->index.entry_count > 0;
    if (is_sharded || array->is_remote)
        AF_TRY(locate_cached(&address, place, &facts, NULL, error));
    else
        AF_TRY(find_object(&address, 0, &place->object, &(af_buffer){0}, error));
    if (!is_sharded && place->object.exists) {
        place->kind = AF_CHUNK_STORED;
        place->size = place->object.size;
    }
    if (place->kind == AF_CHUNK_ABSENT && address.array->all_chunks_stored && !facts.is_rewritten)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "entry %" PRId64 " of the shard %s is missing",
                       address.entry, place->object.key);
    return ANNFEED_OK;
}

static annfeed_status fetch(const af_array *array, int64_t chunk, af_chunk_place *place,
                            af_buffer *stored, annfeed_error *error)
{
    chunk_address address = {.array = (const af_zarr_array *)array};
    find_address(chunk, &address);
    place->kind = AF_CHUNK_ABSENT;
    stored->size = 0;
    return locate_cached(&address, place, &(shard_facts){0}, stored, error);
}

annfeed_status af_stamp_is_on_all_shards(const af_array *array, bool *is_on_all,
                                         annfeed_error *error)
{
    const af_zarr_array *zarr = (const af_zarr_array *)array;
    *is_on_all = array->backend == &af_zarr_array_backend && zarr->stamp.dataset != 0 &&
                 zarr->index.entry_count > 0;
    for (int64_t chunk = 0; *is_on_all && chunk < array->grid[0];
         chunk += zarr->chunks_per_object[0]) {
        chunk_address address = {zarr, .tally = NULL};
        find_address(chunk, &address);
        shard_facts facts;
        AF_TRY(af_in_chunk(locate_cached(&address, &(af_chunk_place){0}, &facts, NULL, error),
                           array, chunk, error));
        *is_on_all = !facts.is_rewritten;
    }
    return ANNFEED_OK;
}

static void destroy(af_array *base)
{
    af_zarr_array *array = (af_zarr_array *)base;
    af_cache_forget(&array->shards);
    af_store_release(array->metadata.store);
    free(array->path);
    free(array);
}

const af_array_backend af_zarr_array_backend = {
    .locate = locate,
    .fetch = fetch,
    .parse_strings = af_zarr_parse_strings,
    .destroy = destroy,
};
