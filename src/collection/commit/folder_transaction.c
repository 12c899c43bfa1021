/* A transaction on a folder. Readers never see a new dataset before the commit, nor an old one
 * after it: while both are on disk, the root's consolidated metadata lists one generation alone. */
#include "array/json.h"
#include "array/zarr/document.h"
#include "collection/commit/output_checks.h"
#include "collection/commit/space.h"
#include "collection/commit/transaction_steps.h"

/* New datasets are numbered above all that the root records, so only our commit names them. */
static bool is_committed(const af_transaction *self)
{
    return af_journal_owns(&self->journal, af_json_text_at(af_root_recorded(&self->root), 0));
}

/* Whether a reader that lists the folder would find a dataset that is not among the members. */
static bool has_strays(const af_root *root, const af_names *members)
{
    for (size_t i = 0; i < root->entries.count; i++) {
        const char *name = root->entries.items[i];
        /* annbatch takes any group whose name starts so. */
        if (af_starts_with(name, "dataset_") && af_names_find(members, name) < 0 &&
            (af_is_dataset(name) || af_names_find(&root->nodes, name) >= 0))
            return true;
    }
    return false;
}

static annfeed_status clear_up(af_transaction *self, annfeed_error *error)
{
    const char *folder = self->lock.folder;
    AF_TRY(af_disk_sync_entries(folder, error));
    for (size_t i = 0; i < self->journal.old.count; i++) {
        if (!af_journal_owns(&self->journal, self->journal.old.items[i]))
            AF_TRY(af_transaction_remove_dataset(self, self->journal.old.items[i], error));
    }
    AF_TRY(af_root_read(folder, &self->root, error));
    /* Consolidated metadata would keep annbatch from appending. */
    if (self->root.is_consolidated && !has_strays(&self->root, &self->root.members)) {
        AF_TRY(af_disk_sync_entries(folder, error));
        AF_TRY(af_root_write(folder, &self->root, NULL, error));
        AF_TRY(af_root_read(folder, &self->root, error));
    }
    AF_TRY(af_disk_sync_entries(folder, error));
    return af_transaction_forget(self, error);
}

/* A journal that lacks a dataset is older than the commit, and so came with a copy. The new
 * datasets may then be half copied, and the old ones must stay. */
static void spare_old_unless_finished(af_journal *journal)
{
    for (int64_t i = 0; i < journal->count; i++) {
        if (journal->sizes[i] == 0)
            af_names_free(&journal->old);
    }
}

static annfeed_status take_over(af_transaction *self, const char *output, annfeed_error *error)
{
    bool append = self->options->append;
    AF_TRY(af_check_output_path(output, append, error));
    AF_TRY(af_transaction_lock(self, output, error));
    AF_TRY(af_root_read(self->lock.folder, &self->root, error));
    AF_TRY(af_check_output_contents(output, &self->root, &self->journal, 1, error));
    /* Without its work folder, an output that is otherwise empty would be refused next time. */
    self->is_clear = self->lock.created || append || self->root.document;
    if (is_committed(self)) {
        spare_old_unless_finished(&self->journal);
        AF_TRY(clear_up(self, error));
    }
    return af_check_may_write(output, append, &self->root, &self->journal, error);
}

static annfeed_status measure_dataset(const af_transaction *self, const char *name, int64_t *bytes,
                                      annfeed_error *error)
{
    af_disk_usage usage;
    AF_TRY(af_disk_measure(self->lock.folder, name, &usage, error));
    *bytes = (int64_t)usage.bytes;
    return ANNFEED_OK;
}

/* A dataset that has lost something since it was finished is written again. */
static annfeed_status check_finished(af_transaction *self, const af_work *work,
                                     annfeed_error *error)
{
    af_space_need output = {self->lock.folder, work->output_bytes, 0};
    for (int64_t i = 0; i < self->journal.count; i++) {
        int64_t bytes;
        AF_TRY(measure_dataset(self, af_journal_dataset(&self->journal, i).text, &bytes, error));
        output.written += (uint64_t)bytes;
        if (bytes != self->journal.sizes[i])
            self->journal.sizes[i] = 0;
    }
    af_disk_usage spilled;
    AF_TRY(af_disk_measure(self->scratch, "", &spilled, error));
    const char *place = work->tmp_dir ? work->tmp_dir : self->lock.folder;
    return af_space_check(output, (af_space_need){place, work->scratch_bytes, spilled.bytes},
                          error);
}

static annfeed_status list_members(af_transaction *self, annfeed_error *error)
{
    af_root *root = &self->root;
    if (root->document && !root->is_consolidated) {
        const af_names *members = af_root_is_collection(root) ? &root->members : &(af_names){0};
        AF_TRY(af_root_write(self->lock.folder, root, members, error));
    }
    return af_disk_sync_entries(self->lock.folder, error);
}

static annfeed_status start(af_transaction *self, const af_work *work, bool resumed,
                            annfeed_error *error)
{
    if (!resumed && self->journal.exists) {
        AF_TRY(af_transaction_abandon(self, error));
        AF_TRY(af_root_read(self->lock.folder, &self->root, error));
    }
    if (!resumed)
        AF_TRY(af_transaction_plan(self, work, 0, error));
    AF_TRY(af_transaction_choose_scratch(self, work->tmp_dir, resumed, error));
    AF_TRY(check_finished(self, work, error));
    return list_members(self, error);
}

static annfeed_status keep(af_transaction *self, const char *name, int64_t *bytes,
                           annfeed_error *error)
{
    AF_TRY(af_disk_sync(self->lock.folder, name, error));
    return measure_dataset(self, name, bytes, error);
}

static annfeed_status replace_root(af_transaction *self, json_object *record, annfeed_error *error)
{
    af_root *root = &self->root;
    annfeed_status status;
    af_names members = {0};
    AF_CHECK(af_root_read(self->lock.folder, root, error));
    AF_CHECK(af_transaction_mark_root(self, record, &members, error));
    status =
        af_root_write(self->lock.folder, root, has_strays(root, &members) ? &members : NULL, error);
done:
    af_names_free(&members);
    return status;
}

static annfeed_status commit(af_transaction *self, json_object *record, annfeed_error *error)
{
    /* The output's own entry in its parent. */
    char *parent;
    AF_TRY(AF_KEEP(parent, af_path_join(self->lock.folder, ".."), error));
    annfeed_status status = af_disk_sync_entries(parent, error);
    free(parent);
    AF_TRY(status);
    AF_TRY(replace_root(self, record, error));
    self->lock.created = false;
    self->is_clear = true;
    return ANNFEED_OK;
}

static annfeed_status publish(af_transaction *self, bool lists_members, annfeed_error *error)
{
    af_root *root = &self->root;
    AF_TRY(af_root_write(self->lock.folder, root, lists_members ? &root->members : NULL, error));
    AF_TRY(af_disk_sync_entries(self->lock.folder, error));
    return af_root_read(self->lock.folder, root, error);
}

static annfeed_status leave(af_transaction *self, annfeed_error *error)
{
    return self->lock.created ? af_output_lock_remove_output(&self->lock, error)
                              : af_transaction_remove_work_folder(self, error);
}

const af_transaction_steps af_folder_steps = {take_over, start,    keep, commit,
                                              publish,   clear_up, leave};
