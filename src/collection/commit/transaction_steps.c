#include "collection/commit/transaction_steps.h"

#include <errno.h>
#include <inttypes.h>

#include "array/json.h"
#include "array/zarr/stamp.h"
#include "base/arithmetic.h"
#include "base/random.h"
#include "store/remote.h"

#define INNER_SCRATCH "scratch"
#define DRAFTS "drafts"

annfeed_status af_transaction_lock(af_transaction *self, const char *folder, annfeed_error *error)
{
    AF_TRY(af_output_lock_take(folder, &self->lock, error));
    uint64_t place = af_hash(0, af_text_bytes(self->lock.folder));
    AF_TRY(AF_KEEP(self->outer_name, af_format("annfeed-%016" PRIx64, place), error));
    AF_TRY(AF_KEEP(self->drafts, af_path_join(self->lock.work, DRAFTS), error));
    return af_journal_read(self->lock.work, &self->journal, error);
}

/* A loader that has an array open checks its document, and would take lost chunks for zeros. */
annfeed_status af_transaction_remove_dataset(const af_transaction *self, const char *name,
                                             annfeed_error *error)
{
    return af_disk_remove_in_order(self->lock.folder, name, AF_NODE_FILE, error);
}

annfeed_status af_transaction_remove_new_datasets(const af_transaction *self, annfeed_error *error)
{
    const af_journal *journal = &self->journal;
    for (int64_t i = 0; i < journal->count; i++)
        AF_TRY(af_transaction_remove_dataset(self, af_journal_dataset(journal, i).text, error));
    return ANNFEED_OK;
}

/* The journal is not trusted with a path that is not this output's own: it may be a copy. */
static annfeed_status remove_scratch(const af_transaction *self, annfeed_error *error)
{
    const char *slash = self->journal.scratch ? strrchr(self->journal.scratch, '/') : NULL;
    if (slash && strcmp(slash + 1, self->outer_name) == 0)
        AF_TRY(af_disk_remove(self->journal.scratch, "", error));
    AF_TRY(af_disk_remove(self->drafts, "", error));
    return af_disk_remove(self->lock.work, INNER_SCRATCH, error);
}

annfeed_status af_transaction_forget(af_transaction *self, annfeed_error *error)
{
    AF_TRY(remove_scratch(self, error));
    AF_TRY(af_disk_remove(self->lock.work, AF_JOURNAL_FILE, error));
    af_journal_free(&self->journal);
    return ANNFEED_OK;
}

annfeed_status af_transaction_abandon(af_transaction *self, annfeed_error *error)
{
    af_journal *journal = &self->journal;
    if (!journal->abandoned)
        af_notify(&self->options->observer, true,
                  "the inputs or settings differ from those of the interrupted run, or a store "
                  "cannot tell whether they do, so the shuffle starts afresh");
    journal->abandoned = true;
    AF_TRY(af_journal_write(self->lock.work, journal, error));
    AF_TRY(af_transaction_remove_new_datasets(self, error));
    return remove_scratch(self, error);
}

annfeed_status af_transaction_plan(af_transaction *self, const af_work *work, int64_t lowest,
                                   annfeed_error *error)
{
    af_journal *journal = &self->journal;
    const af_root *root = &self->root;
    int64_t highest =
        af_max(af_highest_dataset(&root->entries), af_highest_dataset(&root->members));
    bool exists = journal->exists;
    af_journal_free(journal);
    *journal = (af_journal){
        .exists = exists,
        .fingerprint = work->fingerprint,
        .seed = work->seed,
        .first = af_max(lowest, highest + 1),
        .count = work->dataset_count,
    };
    if (!af_is_dataset(af_journal_dataset(journal, journal->count).text))
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "%s: its datasets' numbers are too high to go on from; rename them",
                       self->options->store ? self->options->store->name : self->lock.folder);
    for (size_t i = 0; af_root_is_collection(root) && i < root->members.count; i++) {
        if (af_is_dataset(root->members.items[i]))
            AF_TRY(af_names_add(&journal->old, root->members.items[i], error));
    }
    AF_TRY(AF_KEEP(journal->scratch, af_copy_string(""), error));
    return AF_NEW(journal->sizes, journal->count, error);
}

annfeed_status af_transaction_locate(const af_transaction *self, const char *tmp_dir,
                                     const char *inner, const char *suffix, char **path,
                                     annfeed_error *error)
{
    if (!tmp_dir)
        return AF_KEEP(*path, af_path_join(self->lock.work, inner), error);
    AF_TRY(af_disk_make_folder(tmp_dir, "", error));
    char *parent = realpath(tmp_dir, NULL);
    if (!parent)
        return af_disk_fail(errno, "find", tmp_dir, error);
    *path = af_format("%s/%s%s", parent, self->outer_name, suffix);
    free(parent);
    return *path ? ANNFEED_OK : af_fail_memory(error);
}

/* Keeps temporary files only if they are from this work. One that the journal does not name may be
 * left from an output that was deleted. */
annfeed_status af_transaction_choose_scratch(af_transaction *self, const char *tmp_dir,
                                             bool resumed, annfeed_error *error)
{
    AF_TRY(af_transaction_locate(self, tmp_dir, INNER_SCRATCH, "", &self->scratch, error));
    const char *noted = tmp_dir ? self->scratch : "";
    if (resumed && strcmp(self->journal.scratch, noted) == 0)
        return ANNFEED_OK;
    AF_TRY(remove_scratch(self, error));
    AF_TRY(af_disk_remove(self->scratch, "", error));
    AF_TRY(af_disk_sync_entries(tmp_dir ? tmp_dir : self->lock.work, error));
    char *copy;
    AF_TRY(AF_KEEP(copy, af_copy_string(noted), error));
    free(self->journal.scratch);
    self->journal.scratch = copy;
    return ANNFEED_OK;
}

/* From the datasets' own documents, since an earlier run or a worker may have written them. */
static annfeed_status record_stamps(const char *folder, const af_names *datasets,
                                    json_object *record, annfeed_error *error)
{
    json_object *stamps = json_object_new_array();
    AF_TRY(af_json_set(record, AF_RECORD_STAMPS, stamps, error));
    af_store *store = NULL;
    annfeed_status status = af_store_open_local(folder, &store, error);
    for (size_t i = 0; i < datasets->count && status == ANNFEED_OK; i++) {
        af_object source;
        json_object *document;
        AF_CHECK(
            af_document_load(store, datasets->items[i], AF_NODE_FILE, &source, &document, error));
        const char *stamp = af_json_text(af_stamp_of(af_json_member(document, "attributes")));
        status = af_json_push(stamps, af_json_string(stamp), error);
        json_object_put(document);
    }
done:
    af_store_release(store);
    return af_in_context(status, error, "%s", folder);
}

annfeed_status af_transaction_mark_root(af_transaction *self, json_object *record,
                                        af_names *members, annfeed_error *error)
{
    af_root *root = &self->root;
    for (int64_t i = 0; i < self->journal.count; i++)
        AF_TRY(af_names_add(members, af_journal_dataset(&self->journal, i).text, error));
    AF_TRY(af_json_set(record, AF_RECORD_DATASETS,
                       af_json_strings((const char *const *)members->items, members->count),
                       error));
    AF_TRY(record_stamps(self->lock.folder, members, record, error));
    for (size_t i = 0; i < root->members.count; i++) {
        if (!af_is_dataset(root->members.items[i]))
            AF_TRY(af_names_add(members, root->members.items[i], error));
    }
    return af_root_mark(root, record, error);
}

annfeed_status af_transaction_remove_work_folder(af_transaction *self, annfeed_error *error)
{
    AF_TRY(af_disk_remove(self->lock.folder, AF_ROOT_DRAFT, error));
    AF_TRY(af_disk_remove(self->lock.work, AF_JOURNAL_FILE AF_DISK_PARTIAL, error));
    return af_output_lock_remove_work_folder(&self->lock, error);
}
