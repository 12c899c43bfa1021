/* Where a Zarr array's chunks lie: each in an object of its own, or many in a shard. */
#include <inttypes.h>
#include <stdio.h>

#include "array/zarr/shard_index.h"

typedef struct {
    const af_zarr_array *array;
    int64_t object_position[ANNFEED_MAX_DIMS];
    uint64_t object_number; /* the same for all the chunks of one object, and for no others */
    int64_t entry;          /* within the shard's index */
    af_read_tally *tally;
} chunk_address;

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
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s is missing", object->key);
    return ANNFEED_OK;
}

static annfeed_status load_shard(void *context, af_buffer *contents, annfeed_error *error)
{
    const chunk_address *address = context;
    const af_shard_index_form *form = &address->array->index;
    af_object object;
    af_buffer tail = {0};
    annfeed_status status;
    AF_CHECK(find_object(address, form->at_start ? 0 : af_shard_index_size(form), &object, &tail,
                         error));
    AF_CHECK(af_shard_make(form, &object, &tail, address->tally, contents, error));
done:
    af_buffer_free(&tail);
    return status;
}

static annfeed_status locate_cached(chunk_address *address, af_chunk_place *place,
                                    annfeed_error *error)
{
    const af_zarr_array *array = address->array;
    af_cache_entry *held;
    AF_TRY(af_cache_get((af_cache_owner *)&array->shards, address->object_number, load_shard,
                        address, &held, error));
    af_shard_locate(af_cache_contents(held), address->entry, place);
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
