/* Walks a finished dataset twice: to hash its documents and its shards' drafts, and to put the
 * result in each of them. Only the ends of shards are read. */
#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "array/zarr/shard_index.h"
#include "array/zarr/shard_writer.h"
#include "array/zarr/stamp.h"
#include "base/random.h"
#include "store/disk.h"

typedef struct {
    const char *folder;
    af_store *store;
    uint64_t hash;
    bool is_hashed;          /* so this is the second walk */
    const af_change *change; /* or NULL */
} stamping;

/* A store's conditional put goes by a hash of the contents. So that one which was held up fails
 * even where a later change has brought the old values back, the change's number precedes the
 * stamp. */
static annfeed_status number_shard(const af_change *change, const af_object *shard,
                                   af_disk_file *file, uint64_t *offset, annfeed_error *error)
{
    af_buffer end = {0};
    af_bytes number = {(const uint8_t *)&change->number, sizeof change->number};
    annfeed_status status;
    AF_CHECK(af_object_read_into(shard, *offset, shard->size - *offset, &end, NULL, error));
    AF_CHECK(af_disk_write(file, *offset, number, error));
    *offset += number.size;
    status = af_disk_write(file, *offset, af_buffer_bytes(&end), error);
done:
    af_buffer_free(&end);
    return status;
}

static annfeed_status visit_shard(stamping *work, const af_zarr_array *array, const char *key,
                                  annfeed_error *error)
{
    af_object shard;
    af_shard_stamp stamp = af_stamp_for_shard(array, key);
    AF_TRY(af_store_find(work->store, key, &shard, error));
    uint64_t offset = shard.size - af_shard_index_size(&array->index) - sizeof stamp;
    if (!work->is_hashed) {
        AF_TRY(af_object_read(&shard, offset, sizeof stamp, &stamp, NULL, error));
        work->hash = af_random(work->hash, stamp.dataset);
        return ANNFEED_OK;
    }
    af_disk_file file;
    af_bytes bytes = {(uint8_t *)&stamp, sizeof stamp};
    AF_TRY(af_disk_open(work->folder, key, false, &file, error));
    annfeed_status status =
        work->change ? number_shard(work->change, &shard, &file, &offset, error) : ANNFEED_OK;
    if (status == ANNFEED_OK)
        status = af_disk_write(&file, offset, bytes, error);
    return af_disk_close_after(&file, status, error);
}

/* The array is described as a reader will describe it. */
static annfeed_status visit_shards(stamping *work, const char *path, json_object *document,
                                   annfeed_error *error)
{
    annfeed_status status;
    af_zarr_array array = {.path = (char *)path, .all_chunks_stored = true};
    const af_array *base = &array.base;
    AF_CHECK(af_zarr_describe_v3(&array, document, error));
    AF_CHECK(af_stamp_set_for_array(NULL, af_json_member(document, "attributes"), &array, error));
    int64_t count = af_divide_up(base->shape[0], base->chunk_shape[0] * array.chunks_per_object[0]);
    for (int axis = 1; axis < base->ndim; axis++)
        count = base->shape[axis] > 0 ? count : 0;
    for (int64_t i = 0; i < count && status == ANNFEED_OK; i++) {
        char *key;
        AF_CHECK(AF_KEEP(key, af_path_join(path, af_shard_key_of(base->ndim, i).text), error));
        status = visit_shard(work, &array, key, error);
        free(key);
    }
done:
    free(array.base.fill_string);
    return status;
}

static annfeed_status add_stamp(const stamping *work, const char *path, json_object *document,
                                annfeed_error *error)
{
    char text[sizeof "0123456789abcdef"];
    (void)snprintf(text, sizeof text, "%016" PRIx64, work->hash);
    json_object *attributes = af_json_member(document, "attributes");
    if (!af_json_member(attributes, "annfeed"))
        AF_TRY(af_json_set(attributes, "annfeed", json_object_new_object(), error));
    json_object *ours = af_json_member(attributes, "annfeed");
    AF_TRY(af_json_set(ours, "stamp", af_json_string(text), error));
    /* An open reader knows an array by its document, which must differ from the replaced one's. */
    if (work->change)
        AF_TRY(
            af_json_set(ours, AF_CHANGE_MARK, json_object_new_uint64(work->change->number), error));
    return af_json_says(document, "node_type", "group")
               ? af_note_written(attributes, error)
               : af_json_set(ours, "path", af_json_string(path), error);
}

static annfeed_status visit_document(stamping *work, const char *path, json_object *document,
                                     annfeed_error *error)
{
    if (work->is_hashed)
        AF_TRY(add_stamp(work, path, document, error));
    const char *text;
    char *key;
    AF_TRY(AF_KEEP(text, json_object_to_json_string_ext(document, JSON_C_TO_STRING_NOSLASHESCAPE),
                   error));
    AF_TRY(AF_KEEP(key, af_path_join(path, "zarr.json"), error));
    annfeed_status status = ANNFEED_OK;
    if (work->is_hashed)
        status = af_disk_put(work->folder, key, af_text_bytes(text), error);
    else
        work->hash = af_hash(af_hash(work->hash, af_text_bytes(key)), af_text_bytes(text));
    free(key);
    return status;
}

static annfeed_status visit(void *work, const char *path, json_object *document,
                            annfeed_error *error)
{
    AF_TRY(visit_document(work, path, document, error));
    return af_json_says(document, "node_type", "array") ? visit_shards(work, path, document, error)
                                                        : ANNFEED_OK;
}

annfeed_status af_stamp_dataset(const char *folder, annfeed_error *error)
{
    annfeed_status status;
    stamping work = {.folder = folder};
    AF_CHECK(af_store_open_local(folder, &work.store, error));
    AF_CHECK(af_visit_nodes(work.store, "", "", visit, &work, error));
    work.hash |= 1; /* since 0 stands for none */
    work.is_hashed = true;
    status = af_visit_nodes(work.store, "", "", visit, &work, error);
done:
    af_store_release(work.store);
    return af_in_context(status, error, "%s", folder);
}

annfeed_status af_stamp_change(const char *folder, const af_change *change, const char *stamp,
                               annfeed_error *error)
{
    stamping work = {folder, .hash = strtoull(stamp, NULL, 16), .is_hashed = true,
                     .change = change};
    annfeed_status status = af_store_open_local(folder, &work.store, error);
    if (status == ANNFEED_OK)
        status = af_visit_nodes(work.store, "", change->group, visit, &work, error);
    af_store_release(work.store);
    return af_in_context(status, error, "%s", folder);
}
