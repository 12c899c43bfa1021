/* Where a Zarr array's chunks lie: each in an object of its own, or many in a shard. */
#include <inttypes.h>
#include <stdio.h>

#include "array/zarr/zarr_array.h"

#define NOT_STORED UINT64_MAX /* in both fields of an index entry */

typedef struct {
    const af_zarr_array *array;
    int64_t object_position[ANNFEED_MAX_DIMS];
    uint64_t object_number; /* the same for all the chunks of one object, and for no others */
    int64_t entry;          /* within the shard's index */
    af_read_tally *tally;
} chunk_address;

/* What the cache holds. The index belongs to this version of the object. */
typedef struct {
    af_object object;
    uint64_t index[]; /* offset and size of each chunk, checked; only in a shard that exists */
} cached_shard;

static chunk_address address_of(const af_zarr_array *array, int64_t chunk, af_read_tally *tally)
{
    chunk_address address = {.array = array, .tally = tally};
    int64_t chunk_stride = 1;
    int64_t entry_stride = 1;
    for (int axis = array->base.ndim - 1; axis >= 0; axis--) {
        int64_t chunks = array->base.grid[axis];
        int64_t per_object = array->chunks_per_object[axis];
        int64_t position = chunk % chunks;
        chunk /= chunks;
        address.object_position[axis] = position / per_object;
        address.object_number += (uint64_t)(position / per_object * chunk_stride);
        address.entry += position % per_object * entry_stride;
        chunk_stride *= chunks;
        entry_stride *= per_object;
    }
    return address;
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
    int axes = array->keys_start_with_c ? array->rank : array->base.ndim;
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
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s is missing", object->key);
    return ANNFEED_OK;
}

/* Makes the entries native, and checks that each lies within the shard and outside its index. */
static annfeed_status check_entries(const af_shard_index_form *form, cached_shard *shard,
                                    uint64_t index_size, annfeed_error *error)
{
    uint64_t first = form->at_start ? index_size : 0;
    uint64_t end = first + shard->object.size - index_size;
    for (int64_t i = 0; i < form->entry_count; i++) {
        uint64_t *entry = shard->index + 2 * i;
        if (form->big_endian) {
            entry[0] = __builtin_bswap64(entry[0]);
            entry[1] = __builtin_bswap64(entry[1]);
        }
        if (entry[0] == NOT_STORED && entry[1] == NOT_STORED)
            continue;
        if (entry[0] < first || entry[0] > end || entry[1] > end - entry[0])
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "the shard %s is cut short or its index is wrong: entry %" PRId64
                           " lies outside its data",
                           shard->object.key, i);
    }
    return ANNFEED_OK;
}

static size_t index_bytes(const af_shard_index_form *form)
{
    return (size_t)form->entry_count * AF_SHARD_ENTRY_SIZE +
           (form->has_checksum ? sizeof(uint32_t) : 0);
}

static annfeed_status load_shard(void *context, af_buffer *contents, annfeed_error *error)
{
    const chunk_address *address = context;
    const af_shard_index_form *form = &address->array->index;
    size_t entries_size = (size_t)form->entry_count * AF_SHARD_ENTRY_SIZE;
    size_t index_size = index_bytes(form);
    af_object object;
    AF_TRY(find_object(address, form->at_start ? 0 : index_size, &object, contents, error));
    if (!object.exists || form->entry_count == 0) {
        contents->size = 0;
        return af_buffer_append(contents, &object, sizeof object, error);
    }
    if (object.size < index_size)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "the shard %s is cut short: it has %" PRIu64
                       " bytes, and its index alone takes %zu",
                       object.key, object.size, index_size);
    if (form->at_start)
        AF_TRY(af_object_read_into(&object, 0, index_size, contents, address->tally, error));
    AF_TRY(af_buffer_resize(contents, sizeof(cached_shard) + index_size, error));
    cached_shard *shard = (cached_shard *)contents->data;
    memmove(shard->index, contents->data, index_size);
    shard->object = object;
    af_bytes entries = {(const uint8_t *)shard->index, entries_size};
    if (form->has_checksum && af_crc32c(0, entries) != af_load32(entries.data + entries.size))
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "the shard %s is cut short or its index is wrong: the index fails its "
                       "crc32c checksum",
                       object.key);
    return check_entries(form, shard, index_size, error);
}

static annfeed_status locate_cached(chunk_address *address, af_chunk_place *place,
                                    annfeed_error *error)
{
    const af_zarr_array *array = address->array;
    af_cache_entry *held;
    AF_TRY(af_cache_get((af_cache_owner *)&array->shards, address->object_number, load_shard,
                        address, &held, error));
    const cached_shard *shard = (const cached_shard *)af_cache_contents(held).data;
    place->object = shard->object;
    if (shard->object.exists && array->index.entry_count > 0 &&
        shard->index[2 * address->entry] != NOT_STORED) {
        place->kind = AF_CHUNK_STORED;
        place->offset = shard->index[2 * address->entry];
        place->size = shard->index[2 * address->entry + 1];
    }
    af_cache_release(held);
    return ANNFEED_OK;
}

static annfeed_status locate(const af_array *array, int64_t chunk, af_read_tally *tally,
                             af_chunk_place *place, annfeed_error *error)
{
    chunk_address address = address_of((const af_zarr_array *)array, chunk, tally);
    memset(place, 0, offsetof(af_chunk_place, object));
    place->kind = AF_CHUNK_ABSENT;
    bool is_sharded = address.array->index.entry_count > 0;
    if (is_sharded || array->is_remote)
        AF_TRY(locate_cached(&address, place, error));
    else
        AF_TRY(find_object(&address, 0, &place->object, &(af_buffer){0}, error));
    if (!is_sharded && place->object.exists) {
        place->kind = AF_CHUNK_STORED;
        place->size = place->object.size;
    }
    if (place->kind == AF_CHUNK_ABSENT && address.array->all_chunks_stored)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "entry %" PRId64 " of the shard %s is missing",
                       address.entry, place->object.key);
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
    .parse_strings = af_zarr_parse_strings,
    .destroy = destroy,
};
