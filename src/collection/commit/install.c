/* A reader that opens one dataset alone finds no member before it is whole: a node's zarr.json
 * follows all that lies below it, and the group that lists the members comes last. */
#include "collection/commit/install.h"

#include "store/disk.h"
#include "store/remote.h"

/* An empty array that no reader takes for data, and below which none looks. */
#define STAND_IN                                                                                   \
    "{\"zarr_format\":3,\"node_type\":\"array\",\"shape\":[0],\"data_type\":\"uint8\","            \
    "\"fill_value\":0,\"chunk_grid\":{\"name\":\"regular\",\"configuration\":{\"chunk_shape\":[1]" \
    "}},"                                                                                          \
    "\"chunk_key_encoding\":{\"name\":\"default\"},\"codecs\":[{\"name\":\"bytes\"}],"             \
    "\"attributes\":{\"encoding-type\":\"" AF_REPLACED_ENCODING "\"}}"

typedef struct {
    const af_transfer *transfer;
    const af_root *root;
    const af_change *change;
    af_change_folder staged;
    af_store *local;
    char *stand_in; /* a local file with STAND_IN */
} installation;

/* A store has no locks, but a writer who takes over replaces the root first. */
static annfeed_status check_still_ours(const installation *work, annfeed_error *error)
{
    af_object now;
    AF_TRY(af_store_find(&work->transfer->store->base, AF_NODE_FILE, &now, error));
    return af_object_is_same(&now, &work->root->source)
               ? ANNFEED_OK
               : af_fail(error, ANNFEED_ERROR_REFUSED, "another writer has taken over");
}

/* Gives `key` the contents of a local file, in one step. */
static annfeed_status put(const installation *work, const char *file, const char *key,
                          annfeed_error *error)
{
    annfeed_store *store = work->transfer->store;
    af_object object;
    AF_TRY(af_store_find(store ? &store->base : work->local, store ? key : file, &object, error));
    if (!store)
        return af_transfer_save(&object, work->transfer->folder, key, error);
    AF_TRY(check_still_ours(work, error));
    return af_remote_put(store, key, work->transfer->folder, file, &object, error);
}

static annfeed_status put_staged(const installation *work, const char *parent, const char *name,
                                 annfeed_error *error)
{
    char *file;
    AF_TRY(AF_KEEP(file, af_format("%s/%s/%s", work->staged.text, parent, name), error));
    annfeed_status status = put(work, file, file + strlen(work->staged.text) + 1, error);
    free(file);
    return status;
}

static annfeed_status put_stand_in(const installation *work, const char *node, annfeed_error *error)
{
    char *document;
    AF_TRY(AF_KEEP(document, af_path_join(node, AF_NODE_FILE), error));
    annfeed_status status = put(work, work->stand_in, document, error);
    free(document);
    return status;
}

static annfeed_status is_staged(const installation *work, const char *key, bool *found,
                                annfeed_error *error)
{
    char *path;
    af_disk_usage usage;
    AF_TRY(AF_KEEP(path, af_path_join(work->staged.text, key), error));
    annfeed_status status = af_disk_measure(work->transfer->folder, path, &usage, error);
    *found = status == ANNFEED_OK && usage.exists;
    free(path);
    return status;
}

/* A store deletes on no condition, so a deletion that was held up could hit what a later change has
 * written. The old files therefore stay, and each folder that the new node lacks gets a stand-in.
 */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the change's own folders */
static annfeed_status hide_unused_folders(const installation *work, const char *node,
                                          annfeed_error *error)
{
    af_store *store = &work->transfer->store->base;
    annfeed_status status;
    af_names children = {0};
    char *child = NULL;
    AF_CHECK(af_store_list(store, node, &children, error));
    for (size_t i = 0; i < children.count; i++) {
        af_object file;
        bool is_used;
        free(child);
        AF_CHECK(AF_KEEP(child, af_path_join(node, children.items[i]), error));
        AF_CHECK(af_store_find(store, child, &file, error));
        AF_CHECK(is_staged(work, child, &is_used, error));
        if (!file.exists && !is_used)
            AF_CHECK(put_stand_in(work, child, error));
        else if (!file.exists && strcmp(children.items[i], "c") != 0) /* which holds chunks */
            AF_CHECK(hide_unused_folders(work, child, error));
    }
done:
    free(child);
    af_names_free(&children);
    return status;
}

static annfeed_status retire(const installation *work, const char *member, annfeed_error *error)
{
    if (!work->transfer->store)
        return af_disk_remove_in_order(work->transfer->folder, member, AF_NODE_FILE, error);
    AF_TRY(put_stand_in(work, member, error));
    return hide_unused_folders(work, member, error);
}

/* The names that annfeed gives to chunks and parts all sort before zarr.json. */
static annfeed_status install_member(const installation *work, const char *group, const char *name,
                                     annfeed_error *error)
{
    annfeed_status status;
    af_names files = {0};
    char *key;
    AF_TRY(AF_KEEP(key, af_path_join(group, name), error));
    AF_CHECK(af_visit_files(work->local, work->staged.text, key, af_add_key, &files, error));
    if (files.count == 0)
        AF_CHECK(af_fail(error, ANNFEED_ERROR_CORRUPT, "%s/%s is missing", work->staged.text, key));
    if (work->change->replaces)
        AF_CHECK(retire(work, key, error));
    for (size_t i = 0; i < files.count; i++)
        AF_CHECK(put(work, files.items[i], files.items[i] + strlen(work->staged.text) + 1, error));
    if (!work->transfer->store)
        status = af_disk_sync(work->transfer->folder, key, error);
done:
    af_names_free(&files);
    free(key);
    return status;
}

static annfeed_status install_dataset(void *context, int64_t task, af_thread_tools *tools,
                                      annfeed_error *error)
{
    (void)tools;
    const installation *work = context;
    const char *dataset = work->root->members.items[task];
    if (!af_is_dataset(dataset))
        return ANNFEED_OK;
    annfeed_status status;
    af_object own = {0};
    char *group = NULL, *document = NULL;
    AF_CHECK(AF_KEEP(group, af_path_join(dataset, work->change->group), error));
    AF_CHECK(
        AF_KEEP(document, af_format("%s/%s/" AF_NODE_FILE, work->staged.text, dataset), error));
    for (size_t i = 0; i < work->change->names.count; i++)
        AF_CHECK(install_member(work, group, work->change->names.items[i], error));
    AF_CHECK(put_staged(work, group, AF_NODE_FILE, error));
    AF_CHECK(af_store_find(work->local, document, &own, error));
    if (own.exists)
        status = put_staged(work, dataset, AF_NODE_FILE, error);
done:
    free(document);
    free(group);
    return status;
}

annfeed_status af_install_change(const af_transfer *transfer, const af_root *root,
                                 const af_change *change, annfeed_error *error)
{
    installation work = {transfer, root, change, .staged = af_change_folder_of(change)};
    annfeed_status status;
    AF_CHECK(af_store_open_local(transfer->folder, &work.local, error));
    AF_CHECK(AF_KEEP(work.stand_in, af_path_join(work.staged.text, AF_NODE_FILE), error));
    if (transfer->store)
        AF_CHECK(af_disk_put(transfer->folder, work.stand_in, af_text_bytes(STAND_IN), error));
    status = af_transfer_run(transfer, root->members.count, install_dataset, &work, error);
done:
    free(work.stand_in);
    af_store_release(work.local);
    return status;
}
