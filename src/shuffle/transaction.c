/* Readers never see a new dataset before the commit, nor an old one after it: while both are on
 * disk, the root's consolidated metadata lists one generation alone. */
#include "shuffle/transaction.h"

#include <errno.h>
#include <inttypes.h>

#include "array/json.h"
#include "array/zarr/document.h"
#include "base/arithmetic.h"
#include "base/random.h"
#include "shuffle/admission.h"
#include "shuffle/crew.h"
#include "shuffle/hold.h"
#include "shuffle/space.h"

#define INNER_SCRATCH "scratch"
#define DRAFTS "drafts"

struct af_transaction {
    const annfeed_observer *observer;
    af_hold hold;
    af_root root;
    af_journal journal;
    bool is_clear;    /* the work folder is known to be of no more use, unless there is a journal */
    char *outer_name; /* of this output's scratch folder in a tmp_dir */
    char *scratch;
    char *drafts;
    char *dataset_folder;
};

static bool is_dataset(const char *name)
{
    return af_dataset_number(name, "") >= 0;
}

static json_object *recorded_datasets(const af_transaction *self)
{
    return af_root_is_collection(&self->root)
               ? af_recorded_datasets(af_root_attributes(&self->root))
               : NULL;
}

/* New datasets are numbered above all that the root records, so only our commit names them. */
static bool is_committed(const af_transaction *self)
{
    json_object *names = recorded_datasets(self);
    return af_json_length(names) > 0 &&
           af_journal_owns(&self->journal, af_json_text(json_object_array_get_idx(names, 0)));
}

/* Whether a reader that lists the folder would find a dataset that is not among the members. */
static bool has_strays(const af_root *root, const af_names *members)
{
    for (size_t i = 0; i < root->entries.count; i++) {
        const char *name = root->entries.items[i];
        /* annbatch takes any group whose name starts so. */
        if (af_starts_with(name, "dataset_") && af_names_find(members, name) < 0 &&
            (is_dataset(name) || af_names_find(&root->nodes, name) >= 0))
            return true;
    }
    return false;
}

/* A loader that has an array open checks its document, and would take lost chunks for zeros. */
static annfeed_status remove_dataset(const af_transaction *self, const char *name,
                                     annfeed_error *error)
{
    return af_disk_remove_in_order(self->hold.folder, name, AF_NODE_FILE, error);
}

/* The journal is not trusted with a path that is not this output's own: it may be a copy. */
static annfeed_status remove_scratch(const af_transaction *self, annfeed_error *error)
{
    const char *slash = strrchr(self->journal.scratch, '/');
    if (slash && strcmp(slash + 1, self->outer_name) == 0)
        AF_TRY(af_disk_remove(self->journal.scratch, "", error));
    AF_TRY(af_disk_remove(self->drafts, "", error));
    return af_disk_remove(self->hold.work, INNER_SCRATCH, error);
}

/* All that follows the commit. May be repeated. */
static annfeed_status clear_up(af_transaction *self, annfeed_error *error)
{
    const char *folder = self->hold.folder;
    AF_TRY(af_disk_sync_entries(folder, error));
    for (size_t i = 0; i < self->journal.old.count; i++) {
        if (!af_journal_owns(&self->journal, self->journal.old.items[i]))
            AF_TRY(remove_dataset(self, self->journal.old.items[i], error));
    }
    AF_TRY(af_root_read(folder, &self->root, error));
    /* Consolidated metadata would keep annbatch from appending. */
    if (self->root.is_consolidated && !has_strays(&self->root, &self->root.members)) {
        AF_TRY(af_disk_sync_entries(folder, error));
        AF_TRY(af_root_write(folder, &self->root, NULL, error));
        AF_TRY(af_root_read(folder, &self->root, error));
    }
    AF_TRY(af_disk_sync_entries(folder, error));
    AF_TRY(remove_scratch(self, error));
    AF_TRY(af_disk_remove(self->hold.work, AF_JOURNAL_FILE, error));
    af_journal_free(&self->journal);
    return ANNFEED_OK;
}

static annfeed_status take_over(af_transaction *self, const char *output, bool append,
                                annfeed_error *error)
{
    AF_TRY(af_admit_path(output, append, error));
    AF_TRY(af_hold_take(output, self->observer, &self->hold, error));
    uint64_t place = af_hash(0, af_text_bytes(self->hold.folder));
    AF_TRY(AF_KEEP(self->outer_name, af_format("annfeed-%016" PRIx64, place), error));
    AF_TRY(AF_KEEP(self->drafts, af_path_join(self->hold.work, DRAFTS), error));
    AF_TRY(af_journal_read(self->hold.work, &self->journal, error));
    AF_TRY(af_root_read(self->hold.folder, &self->root, error));
    AF_TRY(af_admit_contents(output, &self->root, &self->journal, error));
    /* Without its work folder, an output that is otherwise empty would be refused next time. */
    self->is_clear = self->hold.created || append || self->root.document;
    if (is_committed(self))
        AF_TRY(clear_up(self, error));
    return af_admit_writer(output, append, &self->root, &self->journal, error);
}

annfeed_status af_transaction_begin(const char *output, const annfeed_shuffle_options *options,
                                    af_transaction **transaction, annfeed_error *error)
{
    AF_TRY(AF_NEW(*transaction, 1, error));
    (*transaction)->observer = &options->observer;
    annfeed_status status = take_over(*transaction, output, options->append, error);
    if (status != ANNFEED_OK) {
        af_transaction_end(*transaction);
        *transaction = NULL;
    }
    return status;
}

static int64_t highest_number(const af_names *names)
{
    int64_t highest = -1;
    for (size_t i = 0; i < names->count; i++)
        highest = af_max(highest, af_dataset_number(names->items[i], ""));
    return highest;
}

bool af_transaction_has_base(const af_transaction *transaction)
{
    return af_root_is_collection(&transaction->root) &&
           (highest_number(&transaction->root.members) >= 0 ||
            af_json_length(recorded_datasets(transaction)) > 0);
}

json_object *af_transaction_base_record(const af_transaction *transaction)
{
    return af_transaction_has_base(transaction)
               ? af_json_member(af_root_attributes(&transaction->root), "annfeed")
               : NULL;
}

bool af_transaction_saved_seed(const af_transaction *transaction, uint64_t *seed)
{
    if (transaction->journal.exists)
        *seed = transaction->journal.seed;
    return transaction->journal.exists;
}

static annfeed_status abandon(af_transaction *self, annfeed_error *error)
{
    af_journal *journal = &self->journal;
    if (!journal->abandoned)
        af_notify(self->observer, true,
                  "the inputs or settings differ from those of the interrupted run, so the shuffle "
                  "starts afresh");
    journal->abandoned = true;
    AF_TRY(af_journal_write(self->hold.work, journal, error));
    for (int64_t i = 0; i < journal->count; i++)
        AF_TRY(remove_dataset(self, af_journal_dataset(journal, i).text, error));
    AF_TRY(remove_scratch(self, error));
    return af_root_read(self->hold.folder, &self->root, error);
}

/* In memory only. */
static annfeed_status plan_afresh(af_transaction *self, const af_work *work, annfeed_error *error)
{
    af_journal *journal = &self->journal;
    const af_root *root = &self->root;
    bool exists = journal->exists;
    af_journal_free(journal);
    *journal = (af_journal){
        .exists = exists,
        .fingerprint = work->fingerprint,
        .seed = work->seed,
        .first = af_max(highest_number(&root->entries), highest_number(&root->members)) + 1,
        .count = work->dataset_count,
    };
    if (!is_dataset(af_journal_dataset(journal, journal->count).text))
        return af_fail(error, ANNFEED_ERROR_REFUSED,
                       "%s: its datasets' numbers are too high to go on from; rename them",
                       self->hold.folder);
    for (size_t i = 0; af_root_is_collection(root) && i < root->members.count; i++) {
        if (is_dataset(root->members.items[i]))
            AF_TRY(af_names_add(&journal->old, root->members.items[i], error));
    }
    AF_TRY(AF_KEEP(journal->scratch, af_copy_string(""), error));
    return AF_NEW(journal->sizes, journal->count, error);
}

static annfeed_status locate_scratch(af_transaction *self, const char *tmp_dir,
                                     annfeed_error *error)
{
    if (!tmp_dir)
        return AF_KEEP(self->scratch, af_path_join(self->hold.work, INNER_SCRATCH), error);
    AF_TRY(af_disk_make_folder(tmp_dir, "", error));
    char *parent = realpath(tmp_dir, NULL);
    if (!parent)
        return af_disk_fail(errno, "find", tmp_dir, error);
    self->scratch = af_path_join(parent, self->outer_name);
    free(parent);
    return self->scratch ? ANNFEED_OK : af_fail_memory(error);
}

/* Keeps temporary files only if they are from this work. One that the journal does not name may be
 * left from an output that was deleted. */
static annfeed_status choose_scratch(af_transaction *self, const char *tmp_dir, bool resumed,
                                     annfeed_error *error)
{
    AF_TRY(locate_scratch(self, tmp_dir, error));
    const char *noted = tmp_dir ? self->scratch : "";
    if (resumed && strcmp(self->journal.scratch, noted) == 0)
        return ANNFEED_OK;
    AF_TRY(remove_scratch(self, error));
    AF_TRY(af_disk_remove(self->scratch, "", error));
    AF_TRY(af_disk_sync_entries(tmp_dir ? tmp_dir : self->hold.work, error));
    char *copy;
    AF_TRY(AF_KEEP(copy, af_copy_string(noted), error));
    free(self->journal.scratch);
    self->journal.scratch = copy;
    return ANNFEED_OK;
}

static annfeed_status measure_dataset(const af_transaction *self, int64_t dataset, int64_t *bytes,
                                      annfeed_error *error)
{
    af_disk_usage usage;
    AF_TRY(af_disk_measure(self->hold.folder, af_journal_dataset(&self->journal, dataset).text,
                           &usage, error));
    *bytes = (int64_t)usage.bytes;
    return ANNFEED_OK;
}

/* A dataset that has lost something since it was finished is written again. */
static annfeed_status take_stock(af_transaction *self, const af_work *work, annfeed_error *error)
{
    af_space_need output = {self->hold.folder, work->output_bytes, 0};
    for (int64_t i = 0; i < self->journal.count; i++) {
        int64_t bytes;
        AF_TRY(measure_dataset(self, i, &bytes, error));
        output.written += (uint64_t)bytes;
        if (bytes != self->journal.sizes[i])
            self->journal.sizes[i] = 0;
    }
    af_disk_usage spilled;
    AF_TRY(af_disk_measure(self->scratch, "", &spilled, error));
    const char *place = work->tmp_dir ? work->tmp_dir : self->hold.folder;
    return af_space_check(output, (af_space_need){place, work->scratch_bytes, spilled.bytes},
                          error);
}

static annfeed_status pin(af_transaction *self, annfeed_error *error)
{
    af_root *root = &self->root;
    if (root->document && !root->is_consolidated) {
        const af_names *members = af_root_is_collection(root) ? &root->members : &(af_names){0};
        AF_TRY(af_root_write(self->hold.folder, root, members, error));
    }
    return af_disk_sync_entries(self->hold.folder, error);
}

annfeed_status af_transaction_start(af_transaction *transaction, const af_work *work, bool *resumed,
                                    annfeed_error *error)
{
    af_journal *journal = &transaction->journal;
    *resumed = journal->exists && !journal->abandoned &&
               journal->fingerprint == work->fingerprint && journal->count == work->dataset_count;
    if (!*resumed && journal->exists)
        AF_TRY(abandon(transaction, error));
    if (!*resumed)
        AF_TRY(plan_afresh(transaction, work, error));
    AF_TRY(choose_scratch(transaction, work->tmp_dir, *resumed, error));
    AF_TRY(take_stock(transaction, work, error));
    AF_TRY(pin(transaction, error));
    AF_TRY(af_journal_write(transaction->hold.work, journal, error));
    return af_disk_make_folder(transaction->scratch, "", error);
}

const char *af_transaction_scratch(const af_transaction *transaction)
{
    return transaction->scratch;
}

const char *af_transaction_drafts(const af_transaction *transaction)
{
    return transaction->drafts;
}

void af_transaction_discard_scratch(af_transaction *transaction)
{
    annfeed_error error;
    if (transaction && transaction->scratch &&
        af_disk_remove(transaction->scratch, "", &error) != ANNFEED_OK)
        af_notify(transaction->observer, true, "%s", error.message);
}

annfeed_status af_transaction_open_dataset(af_transaction *transaction, int64_t dataset,
                                           const char **folder, annfeed_error *error)
{
    *folder = NULL;
    if (transaction->journal.sizes[dataset] > 0)
        return ANNFEED_OK;
    af_dataset_name name = af_journal_dataset(&transaction->journal, dataset);
    free(transaction->dataset_folder);
    AF_TRY(AF_KEEP(transaction->dataset_folder, af_path_join(transaction->hold.folder, name.text),
                   error));
    AF_TRY(remove_dataset(transaction, name.text, error));
    AF_TRY(af_disk_make_folder(transaction->dataset_folder, "", error));
    *folder = transaction->dataset_folder;
    return ANNFEED_OK;
}

annfeed_status af_transaction_finish_dataset(af_transaction *transaction, int64_t dataset,
                                             annfeed_error *error)
{
    af_journal *journal = &transaction->journal;
    AF_TRY(
        af_disk_sync(transaction->hold.folder, af_journal_dataset(journal, dataset).text, error));
    AF_TRY(measure_dataset(transaction, dataset, &journal->sizes[dataset], error));
    return af_journal_write(transaction->hold.work, journal, error);
}

static annfeed_status replace_root(af_transaction *self, json_object *record, annfeed_error *error)
{
    af_root *root = &self->root;
    annfeed_status status;
    af_names members = {0};
    AF_CHECK(af_root_read(self->hold.folder, root, error));
    for (int64_t i = 0; i < self->journal.count; i++)
        AF_CHECK(af_names_add(&members, af_journal_dataset(&self->journal, i).text, error));
    AF_CHECK(af_json_set(record, "datasets",
                         af_json_strings((const char *const *)members.items, members.count),
                         error));
    for (size_t i = 0; i < root->members.count; i++) {
        if (!is_dataset(root->members.items[i]))
            AF_CHECK(af_names_add(&members, root->members.items[i], error));
    }
    AF_CHECK(af_root_mark(root, record, error));
    status =
        af_root_write(self->hold.folder, root, has_strays(root, &members) ? &members : NULL, error);
done:
    af_names_free(&members);
    return status;
}

annfeed_status af_transaction_commit(af_transaction *transaction, json_object *record,
                                     uint64_t *bytes, annfeed_error *error)
{
    *bytes = 0;
    for (int64_t i = 0; i < transaction->journal.count; i++)
        *bytes += (uint64_t)transaction->journal.sizes[i];
    /* The output's own entry in its parent. */
    char *parent;
    AF_TRY(AF_KEEP(parent, af_path_join(transaction->hold.folder, ".."), error));
    annfeed_status status = af_disk_sync_entries(parent, error);
    free(parent);
    AF_TRY(status);
    AF_TRY(replace_root(transaction, record, error));
    transaction->hold.created = false;
    transaction->is_clear = true;
    annfeed_error failure;
    if (clear_up(transaction, &failure) != ANNFEED_OK)
        af_notify(transaction->observer, true,
                  "the collection is complete, but old or temporary files are left: %s",
                  failure.message);
    return ANNFEED_OK;
}

static annfeed_status remove_work_folder(af_transaction *self, annfeed_error *error)
{
    AF_TRY(af_disk_remove(self->hold.folder, AF_ROOT_DRAFT, error));
    AF_TRY(af_disk_remove(self->hold.work, AF_JOURNAL_FILE AF_DISK_PARTIAL, error));
    return af_hold_remove_work_folder(&self->hold, error);
}

void af_transaction_end(af_transaction *transaction)
{
    if (!transaction)
        return;
    if (transaction->is_clear && !transaction->journal.exists) {
        annfeed_error failure;
        if ((transaction->hold.created ? af_hold_remove_output(&transaction->hold, &failure)
                                       : remove_work_folder(transaction, &failure)) != ANNFEED_OK)
            af_notify(transaction->observer, true, "%s", failure.message);
    }
    af_hold_release(&transaction->hold);
    af_root_free(&transaction->root);
    af_journal_free(&transaction->journal);
    free(transaction->outer_name);
    free(transaction->scratch);
    free(transaction->drafts);
    free(transaction->dataset_folder);
    free(transaction);
}
