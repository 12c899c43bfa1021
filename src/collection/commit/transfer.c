#include "collection/commit/transfer.h"

#include "base/arithmetic.h"
#include "collection/commit/root.h"
#include "store/disk.h"
#include "store/remote.h"

enum {
    TRANSFER_THREADS = 16,
    COPY_BYTES = 4 << 20,
};

/* One task for each key. */
typedef struct {
    const af_transfer *transfer;
    const af_names *keys;
    _Atomic int64_t bytes;
} key_tasks;

/* On threads of its own, since memory may afford the shuffle only a few. */
annfeed_status af_transfer_run(const af_transfer *transfer, size_t count, af_task *task,
                               void *context, annfeed_error *error)
{
    if (count == 0)
        return ANNFEED_OK;
    af_parallel *parallel;
    AF_TRY(af_parallel_create((int)af_min_size(count, TRANSFER_THREADS), &transfer->observer,
                              &parallel, error));
    annfeed_status status = af_parallel_run(parallel, (int64_t)count, task, context, error);
    af_parallel_free(parallel);
    return status;
}

static annfeed_status run(key_tasks *work, af_task *task, annfeed_error *error)
{
    return af_transfer_run(work->transfer, work->keys->count, task, work, error);
}

annfeed_status af_add_key(void *keys, const af_object *file, annfeed_error *error)
{
    return af_names_add(keys, file->key, error);
}

static annfeed_status list_files(const char *folder, const char *name, af_names *keys,
                                 int64_t *bytes, annfeed_error *error)
{
    af_disk_usage usage;
    AF_TRY(af_disk_measure(folder, name, &usage, error));
    *bytes = (int64_t)usage.bytes;
    if (!usage.exists)
        return ANNFEED_OK;
    af_store *local;
    AF_TRY(af_store_open_local(folder, &local, error));
    annfeed_status status = af_visit_files(local, "", name, af_add_key, keys, error);
    af_store_release(local);
    return af_in_context(status, error, "%s", folder);
}

static annfeed_status upload_file(void *context, int64_t task, af_thread_tools *tools,
                                  annfeed_error *error)
{
    (void)tools;
    const key_tasks *work = context;
    const char *key = work->keys->items[task];
    return af_remote_put(work->transfer->store, key, work->transfer->folder, key, NULL, error);
}

annfeed_status af_transfer_upload(const af_transfer *transfer, const char *name, int64_t *bytes,
                                  annfeed_error *error)
{
    annfeed_status status;
    af_names keys = {0};
    int64_t size;
    AF_CHECK(list_files(transfer->folder, name, &keys, &size, error));
    AF_CHECK(run(&(key_tasks){transfer, .keys = &keys}, upload_file, error));
    for (size_t i = 0; i < keys.count; i++) {
        const char *slash = strrchr(keys.items[i], '/');
        if (!slash || strcmp(slash + 1, AF_NODE_FILE) != 0)
            AF_CHECK(af_disk_put(transfer->folder, keys.items[i], af_text_bytes(""), error));
    }
    AF_CHECK(af_disk_sync(transfer->folder, name, error));
    *bytes = size;
done:
    af_names_free(&keys);
    return status;
}

annfeed_status af_transfer_copy(const af_transfer *transfer, const char *name, annfeed_error *error)
{
    af_names keys = {0};
    annfeed_status status = list_files(transfer->folder, name, &keys, &(int64_t){0}, error);
    if (status == ANNFEED_OK)
        status = run(&(key_tasks){transfer, .keys = &keys}, upload_file, error);
    af_names_free(&keys);
    return status;
}

static annfeed_status write_copy(const af_object *object, const char *folder, const char *name,
                                 annfeed_error *error)
{
    annfeed_status status;
    af_disk_file file = {0};
    af_buffer block = {0};
    AF_CHECK(af_disk_open(folder, name, true, &file, error));
    for (uint64_t at = 0; at == 0 || at < object->size; at += COPY_BYTES) {
        AF_CHECK(af_object_read_into(object, at, af_min_size(COPY_BYTES, object->size - at), &block,
                                     NULL, error));
        AF_CHECK(af_disk_write(&file, at, af_buffer_bytes(&block), error));
    }
done:
    af_buffer_free(&block);
    return af_disk_close_after(&file, status, error);
}

annfeed_status af_transfer_save(const af_object *object, const char *folder, const char *key,
                                annfeed_error *error)
{
    annfeed_status status;
    char *parent = NULL, *partial = NULL;
    AF_CHECK(
        AF_KEEP(parent, af_format("%s/%.*s", folder, (int)(strrchr(key, '/') - key), key), error));
    AF_CHECK(AF_KEEP(partial, af_format("%s" AF_DISK_PARTIAL, key), error));
    AF_CHECK(af_disk_make_folder(parent, "", error));
    AF_CHECK(write_copy(object, folder, partial, error));
    AF_CHECK(af_disk_sync(folder, partial, error));
    AF_CHECK(af_disk_rename(folder, partial, key, error));
    status = af_disk_sync_entries(parent, error);
done:
    free(partial);
    free(parent);
    return status;
}

static annfeed_status download_file(void *folder, const af_object *file, annfeed_error *error)
{
    return af_transfer_save(file, folder, file->key, error);
}

annfeed_status af_transfer_download(const af_transfer *transfer, const char *name,
                                    annfeed_error *error)
{
    return af_visit_files(&transfer->store->base, "", name, download_file, (void *)transfer->folder,
                          error);
}

static annfeed_status measure_file(void *context, int64_t task, af_thread_tools *tools,
                                   annfeed_error *error)
{
    (void)tools;
    key_tasks *work = context;
    af_object object;
    AF_TRY(af_store_find(&work->transfer->store->base, work->keys->items[task], &object, error));
    work->bytes += (int64_t)object.size;
    return ANNFEED_OK;
}

annfeed_status af_transfer_measure(const af_transfer *transfer, const char *name, int64_t *bytes,
                                   annfeed_error *error)
{
    af_names keys = {0};
    key_tasks work = {transfer, .keys = &keys};
    annfeed_status status = list_files(transfer->folder, name, &keys, bytes, error);
    if (status == ANNFEED_OK)
        status = run(&work, measure_file, error);
    *bytes = work.bytes;
    af_names_free(&keys);
    return status;
}

static annfeed_status save_document(void *folder, const char *path, json_object *document,
                                    annfeed_error *error)
{
    const char *text;
    char *key;
    AF_TRY(af_disk_make_folder(folder, path, error));
    AF_TRY(AF_KEEP(text, json_object_to_json_string(document), error));
    AF_TRY(AF_KEEP(key, af_path_join(path, AF_NODE_FILE), error));
    annfeed_status status = af_disk_put(folder, key, af_text_bytes(text), error);
    free(key);
    return status;
}

static annfeed_status fetch_member(void *context, int64_t task, af_thread_tools *tools,
                                   annfeed_error *error)
{
    (void)tools;
    const key_tasks *work = context;
    return af_visit_nodes(&work->transfer->store->base, "", work->keys->items[task], save_document,
                          (void *)work->transfer->folder, error);
}

annfeed_status af_transfer_fetch_documents(const af_transfer *transfer, const af_names *nodes,
                                           annfeed_error *error)
{
    return run(&(key_tasks){transfer, .keys = nodes}, fetch_member, error);
}
