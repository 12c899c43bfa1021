/* A transaction on a caller's store. Datasets are written in a local folder and uploaded under
 * reserved numbers. The root always lists its members, and is replaced only in the version that the
 * work began with. */
#include "base/arithmetic.h"
#include "base/random.h"
#include "collection/commit/output_checks.h"
#include "collection/commit/reservations.h"
#include "collection/commit/space.h"
#include "collection/commit/transaction_steps.h"
#include "collection/commit/transfer.h"
#include "store/remote.h"

enum {
    MAX_RESERVATION_ATTEMPTS = 16
};

static annfeed_store *store_of(const af_transaction *self)
{
    return self->options->store;
}

static annfeed_status about_store(const af_transaction *self, annfeed_status status,
                                  annfeed_error *error)
{
    return af_in_context(status, error, "%s", store_of(self)->name);
}

static bool report_through_parallel(void *parallel, const annfeed_progress *progress)
{
    (void)progress;
    return af_parallel_report(parallel, NULL) == ANNFEED_OK;
}

static af_transfer transfer_for(const af_transaction *self)
{
    annfeed_observer relay = {.progress = report_through_parallel, .context = self->parallel};
    return (af_transfer){store_of(self), self->lock.folder,
                         self->parallel ? relay : self->options->observer};
}

static annfeed_status remove_all_in(const char *folder, const char *spared,
                                    const af_journal *journal, annfeed_error *error)
{
    af_names names = {0};
    annfeed_status status = af_disk_list(folder, &names, error);
    for (size_t i = 0; i < names.count && status == ANNFEED_OK; i++) {
        const char *name = names.items[i];
        if (strcmp(name, spared) != 0 && strcmp(name, AF_STREAM_FOLDER) != 0 &&
            !af_journal_owns(journal, name))
            status = af_disk_remove(folder, name, error);
    }
    af_names_free(&names);
    return status;
}

/* Leaves only the lock and the streams in the local folder. */
static annfeed_status forget(af_transaction *self, annfeed_error *error)
{
    AF_TRY(af_transaction_forget(self, error));
    AF_TRY(remove_all_in(self->lock.folder, AF_WORK_FOLDER, &self->journal, error));
    return remove_all_in(self->lock.work, AF_LOCK_FILE, &self->journal, error);
}

static annfeed_status clear_up(af_transaction *self, annfeed_error *error)
{
    AF_TRY(forget(self, error));
    return about_store(self, af_reservations_sweep(store_of(self), error), error);
}

/* For a writer who can never commit, given the root as it is now. */
static annfeed_status withdraw(af_transaction *self, const af_root *now, annfeed_error *error)
{
    annfeed_error failure;
    if ((self->journal.exists &&
         af_reservation_remove_datasets(store_of(self), &self->journal, now, INT64_MAX, &failure) !=
             ANNFEED_OK) ||
        clear_up(self, &failure) != ANNFEED_OK)
        af_notify(&self->options->observer, true, "unused files are left until the next run: %s",
                  failure.message);
    return af_fail(error, ANNFEED_ERROR_REFUSED,
                   "another writer changed it meanwhile, so nothing was added; append again once "
                   "that one has ended");
}

static annfeed_status check_unchanged(af_transaction *self, annfeed_error *error)
{
    af_object source;
    AF_TRY(af_store_find(&store_of(self)->base, AF_NODE_FILE, &source, error));
    if (af_object_is_same(&source, &self->root.source))
        return ANNFEED_OK;
    af_root now = {0};
    annfeed_status status = af_root_read_in(&store_of(self)->base, &now, error);
    if (status == ANNFEED_OK)
        status = withdraw(self, &now, error);
    af_root_free(&now);
    return status;
}

/* The documents of the journal's datasets are at hand; those of other members are fetched. */
static annfeed_status draft_root(af_transaction *self, const af_names *members,
                                 annfeed_error *error)
{
    annfeed_status status;
    af_names others = {0};
    af_transfer transfer = transfer_for(self);
    for (size_t i = 0; i < members->count; i++) {
        if (!af_journal_owns(&self->journal, members->items[i]))
            AF_CHECK(af_names_add(&others, members->items[i], error));
    }
    AF_CHECK(remove_all_in(self->lock.folder, AF_WORK_FOLDER, &self->journal, error));
    AF_CHECK(af_transfer_fetch_documents(&transfer, &others, error));
    status = af_root_write(self->lock.folder, &self->root, members, error);
done:
    af_names_free(&others);
    return status;
}

static annfeed_status put_root(const af_transaction *self, annfeed_error *error)
{
    return af_remote_put(store_of(self), AF_NODE_FILE, self->lock.folder, AF_NODE_FILE,
                         &self->root.source, error);
}

/* Makes the root list its members, unless another writer does so first, and reads it again. */
static annfeed_status list_members(af_transaction *self, annfeed_error *error)
{
    af_root *root = &self->root;
    if (!root->document || root->is_consolidated)
        return ANNFEED_OK;
    AF_TRY(draft_root(self, af_root_is_collection(root) ? &root->members : &(af_names){0}, error));
    annfeed_status status = put_root(self, error);
    if (status != ANNFEED_OK && status != ANNFEED_ERROR_REFUSED)
        return status;
    AF_TRY(af_root_read_in(&store_of(self)->base, root, error));
    if (root->is_consolidated)
        return ANNFEED_OK;
    AF_TRY(status);
    return af_fail(error, ANNFEED_ERROR_REFUSED,
                   "something else is writing it; wait for that to end");
}

/* The journal may be from another store of the same name, or from before a commit. */
static bool is_journal_current(const af_transaction *self, const af_reservations *reservations)
{
    for (size_t i = 0; self->journal.exists && i < reservations->count; i++) {
        const af_journal *reservation = &reservations->items[i];
        if (reservation->token == self->journal.token && reservation->first == self->journal.first)
            return af_reservation_is_open(reservation, &self->root);
    }
    return false;
}

static annfeed_status check_output(af_transaction *self, const af_reservations *reservations,
                                   annfeed_error *error)
{
    const char *name = store_of(self)->name;
    AF_TRY(af_check_output_contents(name, &self->root, reservations->items, reservations->count,
                                    error));
    if (!is_journal_current(self, reservations))
        AF_TRY(forget(self, error));
    annfeed_error failure;
    if (reservations->count > 0 && af_reservations_sweep(store_of(self), &failure) != ANNFEED_OK)
        af_notify(&self->options->observer, true, "%s: old files are left: %s", name,
                  failure.message);
    AF_TRY(af_check_may_write(name, self->options->append, &self->root, &self->journal, error));
    for (size_t i = 0; i < reservations->count; i++) {
        if (af_reservation_is_open(&reservations->items[i], &self->root))
            AF_TRY(af_check_may_write(name, true, &self->root, &reservations->items[i], error));
    }
    return ANNFEED_OK;
}

static annfeed_status survey(af_transaction *self, af_reservations *reservations,
                             annfeed_error *error)
{
    annfeed_store *store = store_of(self);
    if (store->base.cannot_list)
        return af_fail(
            error, ANNFEED_ERROR_REFUSED,
            "it cannot be listed, so it cannot be written to; choose a folder or an object store");
    char *folder = NULL;
    annfeed_status status =
        af_output_lock_make_stand_in(store->name, self->options->tmp_dir, &folder, error);
    if (status == ANNFEED_OK)
        status = af_transaction_lock(self, folder, error);
    free(folder);
    AF_TRY(status);
    self->is_clear = true;
    AF_TRY(af_root_read_in(&store->base, &self->root, error));
    return af_reservations_read(store, reservations, error);
}

static annfeed_status take_over(af_transaction *self, const char *output, annfeed_error *error)
{
    (void)output;
    annfeed_status status;
    af_reservations reservations = {0};
    AF_CHECK(about_store(self, survey(self, &reservations, error), error));
    AF_CHECK(check_output(self, &reservations, error));
    /* Now, since it will be an input, which must not change once it is open. */
    if (af_transaction_has_base(self))
        status = about_store(self, list_members(self, error), error);
done:
    af_reservations_free(&reservations);
    return status;
}

static annfeed_status try_to_reserve(af_transaction *self, const af_work *work,
                                     annfeed_error *error)
{
    annfeed_status status;
    af_reservations reservations = {0};
    AF_CHECK(af_reservations_read(store_of(self), &reservations, error));
    AF_CHECK(
        af_transaction_plan(self, work, af_reservations_end(&reservations, &self->root), error));
    self->journal.token = af_fresh_seed() + 1;
    status = af_reservation_make(store_of(self), self->lock.work, &self->journal, error);
done:
    af_reservations_free(&reservations);
    return status;
}

static annfeed_status reserve(af_transaction *self, const af_work *work, annfeed_error *error)
{
    bool had_base = af_transaction_has_base(self);
    AF_TRY(list_members(self, error));
    if (af_transaction_has_base(self) != had_base)
        return withdraw(self, &self->root, error);
    annfeed_status status = ANNFEED_ERROR_REFUSED;
    for (int i = 0; i < MAX_RESERVATION_ATTEMPTS && status == ANNFEED_ERROR_REFUSED; i++)
        status = try_to_reserve(self, work, error);
    AF_TRY(status);
    return check_unchanged(self, error);
}

/* A dataset that has lost something since it was uploaded is written again. */
static annfeed_status check_finished(af_transaction *self, annfeed_error *error)
{
    af_journal *journal = &self->journal;
    af_transfer transfer = transfer_for(self);
    AF_TRY(list_members(self, error));
    for (int64_t i = 0; i < journal->count; i++) {
        int64_t bytes = 0;
        if (journal->sizes[i] > 0)
            AF_TRY(
                af_transfer_measure(&transfer, af_journal_dataset(journal, i).text, &bytes, error));
        if (bytes != journal->sizes[i])
            journal->sizes[i] = 0;
    }
    return ANNFEED_OK;
}

static annfeed_status check_space(const af_transaction *self, const af_work *work,
                                  annfeed_error *error)
{
    const char *folder = self->lock.folder;
    af_disk_usage used, streams;
    AF_TRY(af_disk_measure(self->lock.work, AF_STREAM_FOLDER, &streams, error));
    AF_TRY(af_disk_measure(self->lock.work, "", &used, error));
    /* The last dataset may be nearly empty. */
    int64_t turns = work->has_workers ? 1 : af_max(work->dataset_count - 1, 1);
    uint64_t dataset_bytes = work->output_bytes / (uint64_t)turns;
    return af_space_check((af_space_need){folder, dataset_bytes, 0},
                          (af_space_need){folder, work->scratch_bytes + streams.bytes, used.bytes},
                          error);
}

/* What an abandoned run has uploaded stays until the next commit: its own may be on its way. */
static annfeed_status start(af_transaction *self, const af_work *work, bool resumed,
                            annfeed_error *error)
{
    if (!resumed && self->journal.exists) {
        AF_TRY(af_transaction_abandon(self, error));
        AF_TRY(forget(self, error));
    }
    AF_TRY(check_space(self, work, error));
    AF_TRY(about_store(self, resumed ? check_finished(self, error) : reserve(self, work, error),
                       error));
    return af_transaction_choose_scratch(self, NULL, resumed, error);
}

/* What an interrupted upload left has the same keys and bytes, and is written over. */
static annfeed_status keep(af_transaction *self, const char *name, int64_t *bytes,
                           annfeed_error *error)
{
    af_transfer transfer = transfer_for(self);
    AF_TRY(about_store(self, check_unchanged(self, error), error));
    return about_store(self, af_transfer_upload(&transfer, name, bytes, error), error);
}

/* A put that failed may have taken place: if its answer was lost, its repeat is even refused. */
static annfeed_status judge_failed_commit(af_transaction *self, annfeed_status status,
                                          annfeed_error *error)
{
    af_root now = {0};
    if (af_root_read_in(&store_of(self)->base, &now, NULL) == ANNFEED_OK &&
        !af_object_is_same(&now.source, &self->root.source))
        status = json_object_equal(af_root_recorded(&now), af_root_recorded(&self->root))
                     ? ANNFEED_OK
                     : withdraw(self, &now, error);
    af_root_free(&now);
    return status;
}

static annfeed_status commit(af_transaction *self, json_object *record, annfeed_error *error)
{
    annfeed_status status;
    af_names members = {0};
    AF_CHECK(af_transaction_mark_root(self, record, &members, error));
    AF_CHECK(draft_root(self, &members, error));
    status = put_root(self, error);
    if (status != ANNFEED_OK)
        status = judge_failed_commit(self, status, error);
done:
    af_names_free(&members);
    return about_store(self, status, error);
}

/* A put that failed may have taken place, so it is what the store then holds that counts. */
static annfeed_status publish(af_transaction *self, bool lists_members, annfeed_error *error)
{
    (void)lists_members;
    af_root *root = &self->root;
    AF_TRY(draft_root(self, &root->members, error));
    annfeed_status put = put_root(self, error);
    json_object *meant = json_object_get(af_root_attributes(root));
    annfeed_status status = af_root_read_in(&store_of(self)->base, root, error);
    bool is_there = json_object_equal(meant, af_root_attributes(root));
    json_object_put(meant);
    if (status != ANNFEED_OK || is_there)
        return status;
    if (put != ANNFEED_OK && put != ANNFEED_ERROR_REFUSED)
        return put;
    return af_fail(error, ANNFEED_ERROR_REFUSED,
                   "another writer changed it meanwhile; try again once that one has ended");
}

static annfeed_status leave(af_transaction *self, annfeed_error *error)
{
    AF_TRY(forget(self, error));
    AF_TRY(af_transaction_remove_work_folder(self, error));
    return af_disk_remove_if_empty(self->lock.folder, error);
}

const af_transaction_steps af_store_steps = {take_over, start,    keep, commit,
                                             publish,   clear_up, leave};
