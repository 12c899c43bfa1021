#include "collection/commit/change_commit.h"

#include "array/json.h"
#include "base/random.h"
#include "collection/commit/install.h"
#include "collection/commit/transaction_steps.h"
#include "collection/commit/transfer.h"
#include "store/remote.h"

#define WRITER "writer"

static json_object *note_in(const af_root *root)
{
    return af_json_member(af_root_attributes(root), AF_CHANGE_NOTE);
}

static af_transfer transfer_for(const af_transaction *self)
{
    return (af_transfer){self->options->store, self->lock.folder, self->options->observer};
}

static annfeed_status remove_local_folders(const af_transaction *self, annfeed_error *error)
{
    af_names names = {0};
    annfeed_status status = af_disk_list(self->lock.work, &names, error);
    for (size_t i = 0; i < names.count && status == ANNFEED_OK; i++) {
        if (af_starts_with(names.items[i], AF_CHANGE_PREFIX))
            status = af_disk_remove_in_order(self->lock.work, names.items[i], AF_NODE_FILE, error);
    }
    af_names_free(&names);
    return status;
}

annfeed_status af_change_discard(af_transaction *transaction, annfeed_error *error)
{
    if (!transaction->options->store) {
        AF_TRY(af_root_read(transaction->lock.folder, &transaction->root, error));
        if (note_in(&transaction->root))
            return ANNFEED_OK;
    }
    return remove_local_folders(transaction, error);
}

static annfeed_status remove_remote_folder(annfeed_store *store, const char *name,
                                           annfeed_error *error)
{
    char *key;
    AF_TRY(AF_KEEP(key, af_path_join(AF_WORK_FOLDER, name), error));
    annfeed_status status = af_remote_remove(store, key, error);
    free(key);
    return status;
}

/* Drops the note. A folder in a store that was there before this is of no more use, since its
 * writer began with an earlier root, and can never commit. */
static annfeed_status conclude(af_transaction *self, const af_change *change, annfeed_error *error)
{
    annfeed_store *store = self->options->store;
    annfeed_status status;
    af_names names = {0};
    if (store)
        AF_CHECK(af_store_list(&store->base, AF_WORK_FOLDER, &names, error));
    json_object_object_del(af_root_attributes(&self->root), AF_CHANGE_NOTE);
    AF_CHECK(self->steps->publish(self, change->was_listed, error));
    for (size_t i = 0; i < names.count; i++) {
        if (af_starts_with(names.items[i], AF_CHANGE_PREFIX))
            AF_CHECK(remove_remote_folder(store, names.items[i], error));
    }
    status = remove_local_folders(self, error);
done:
    af_names_free(&names);
    return status;
}

static annfeed_status finish(af_transaction *self, const af_change *change, annfeed_error *error)
{
    af_transfer transfer = transfer_for(self);
    AF_TRY(af_install_change(&transfer, &self->root, change, error));
    return conclude(self, change, error);
}

/* The note names its writer anew each time, so that in a store any earlier one has to stop. */
static annfeed_status publish_note(af_transaction *self, const af_change *change, uint64_t writer,
                                   annfeed_error *error)
{
    AF_TRY(af_change_write(change, af_root_attributes(&self->root), error));
    AF_TRY(af_json_set(note_in(&self->root), WRITER, json_object_new_uint64(writer), error));
    return self->steps->publish(self, true, error);
}

static annfeed_status fetch_and_finish(af_transaction *self, const af_change *change,
                                       annfeed_error *error)
{
    af_transfer transfer = transfer_for(self);
    if (transfer.store) {
        AF_TRY(publish_note(self, change, af_fresh_seed(), error));
        AF_TRY(remove_local_folders(self, error));
        AF_TRY(af_transfer_download(&transfer, af_change_folder_of(change).text, error));
    }
    return finish(self, change, error);
}

annfeed_status af_change_take_over(af_transaction *transaction, annfeed_error *error)
{
    af_change change = {0};
    annfeed_status status = af_change_read(af_root_attributes(&transaction->root), &change, error);
    if (status == ANNFEED_OK)
        status = change.group ? fetch_and_finish(transaction, &change, error)
                              : remove_local_folders(transaction, error);
    af_change_free(&change);
    return status;
}

annfeed_status af_change_open(af_transaction *transaction, af_change *change, char **folder,
                              annfeed_error *error)
{
    change->number = af_fresh_seed();
    change->was_listed = transaction->root.is_consolidated;
    return AF_KEEP(*folder,
                   af_path_join(transaction->lock.folder, af_change_folder_of(change).text), error);
}

static annfeed_status make_durable(af_transaction *self, const af_change *change,
                                   annfeed_error *error)
{
    af_change_folder folder = af_change_folder_of(change);
    af_transfer transfer = transfer_for(self);
    if (transfer.store)
        return af_transfer_copy(&transfer, folder.text, error);
    AF_TRY(af_disk_sync(self->lock.folder, folder.text, error));
    return af_disk_sync_entries(self->lock.work, error);
}

/* A write that failed may have taken place. */
static bool is_noted(af_transaction *self, const af_change *change)
{
    annfeed_store *store = self->options->store;
    annfeed_status status = store ? af_root_read_in(&store->base, &self->root, NULL)
                                  : af_root_read(self->lock.folder, &self->root, NULL);
    return status == ANNFEED_OK &&
           json_object_get_uint64(af_json_member(note_in(&self->root), "number")) == change->number;
}

annfeed_status af_change_commit(af_transaction *transaction, af_change *change,
                                annfeed_error *error)
{
    AF_TRY(make_durable(transaction, change, error));
    annfeed_error failure = {0};
    annfeed_status status = publish_note(transaction, change, change->number, &failure);
    if (status != ANNFEED_OK && !is_noted(transaction, change))
        return af_fail(error, status, "%s", failure.message);
    if (status != ANNFEED_OK || finish(transaction, change, &failure) != ANNFEED_OK)
        af_notify(&transaction->options->observer, true,
                  "the change is made, but other programs than annfeed may not see it until the "
                  "collection is next written to: %s",
                  failure.message);
    return ANNFEED_OK;
}
