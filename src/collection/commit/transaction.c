#include "collection/commit/transaction.h"

#include "collection/commit/change_commit.h"
#include "collection/commit/transaction_steps.h"
#include "store/remote.h"

annfeed_status af_transaction_begin(const char *output, const annfeed_shuffle_options *options,
                                    af_transaction **transaction, annfeed_error *error)
{
    AF_TRY(AF_NEW(*transaction, 1, error));
    (*transaction)->options = options;
    (*transaction)->steps = options->store ? &af_store_steps : &af_folder_steps;
    annfeed_status status = (*transaction)->steps->take_over(*transaction, output, error);
    if (status == ANNFEED_OK)
        status = af_in_context(af_change_take_over(*transaction, error), error, "%s",
                               options->store ? options->store->name : output);
    if (status != ANNFEED_OK) {
        af_transaction_end(*transaction);
        *transaction = NULL;
    }
    return status;
}

bool af_transaction_has_base(const af_transaction *transaction)
{
    return af_root_is_collection(&transaction->root) &&
           (af_highest_dataset(&transaction->root.members) >= 0 ||
            af_json_length(af_root_recorded(&transaction->root)) > 0);
}

json_object *af_transaction_base_record(const af_transaction *transaction)
{
    return af_transaction_has_base(transaction)
               ? af_record_in(af_root_attributes(&transaction->root))
               : NULL;
}

bool af_transaction_saved_seed(const af_transaction *transaction, uint64_t *seed)
{
    if (transaction->journal.exists)
        *seed = transaction->journal.seed;
    return transaction->journal.exists;
}

annfeed_status af_transaction_start(af_transaction *transaction, const af_work *work, bool *resumed,
                                    annfeed_error *error)
{
    af_journal *journal = &transaction->journal;
    *resumed = journal->exists && !journal->abandoned &&
               journal->fingerprint == work->fingerprint && journal->count == work->dataset_count;
    transaction->parallel = work->parallel;
    AF_TRY(transaction->steps->start(transaction, work, *resumed, error));
    AF_TRY(af_journal_write(transaction->lock.work, journal, error));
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
        af_notify(&transaction->options->observer, true, "%s", error.message);
}

void af_transaction_withdraw(af_transaction *transaction)
{
    annfeed_error error;
    af_names_free(&transaction->journal.old); /* which clearing up would remove */
    if (af_transaction_remove_new_datasets(transaction, &error) != ANNFEED_OK ||
        transaction->steps->clear_up(transaction, &error) != ANNFEED_OK)
        af_notify(&transaction->options->observer, true, "%s", error.message);
}

annfeed_status af_transaction_open_dataset(af_transaction *transaction, int64_t dataset,
                                           const char **folder, annfeed_error *error)
{
    *folder = NULL;
    if (transaction->journal.sizes[dataset] > 0)
        return ANNFEED_OK;
    af_dataset_name name = af_journal_dataset(&transaction->journal, dataset);
    free(transaction->dataset_folder);
    AF_TRY(AF_KEEP(transaction->dataset_folder, af_path_join(transaction->lock.folder, name.text),
                   error));
    AF_TRY(af_transaction_remove_dataset(transaction, name.text, error));
    AF_TRY(af_disk_make_folder(transaction->dataset_folder, "", error));
    *folder = transaction->dataset_folder;
    return ANNFEED_OK;
}

annfeed_status af_transaction_finish_dataset(af_transaction *transaction, int64_t dataset,
                                             annfeed_error *error)
{
    af_journal *journal = &transaction->journal;
    AF_TRY(transaction->steps->keep(transaction, af_journal_dataset(journal, dataset).text,
                                    &journal->sizes[dataset], error));
    return af_journal_write(transaction->lock.work, journal, error);
}

annfeed_status af_transaction_commit(af_transaction *transaction, json_object *record,
                                     uint64_t *bytes, annfeed_error *error)
{
    *bytes = 0;
    for (int64_t i = 0; i < transaction->journal.count; i++)
        *bytes += (uint64_t)transaction->journal.sizes[i];
    AF_TRY(transaction->steps->commit(transaction, record, error));
    annfeed_error failure;
    if (transaction->steps->clear_up(transaction, &failure) != ANNFEED_OK)
        af_notify(&transaction->options->observer, true,
                  "the collection is complete, but old or temporary files are left: %s",
                  failure.message);
    return ANNFEED_OK;
}

static annfeed_status remove_leftovers(af_transaction *self, annfeed_error *error)
{
    bool is_over = self->is_clear && !self->journal.exists;
    if (self->spares_streams)
        return ANNFEED_OK;
    if (is_over || self->streams)
        AF_TRY(af_transaction_remove_streams(self, error));
    return is_over ? self->steps->leave(self, error) : ANNFEED_OK;
}

void af_transaction_end(af_transaction *transaction)
{
    if (!transaction)
        return;
    annfeed_error failure;
    if (remove_leftovers(transaction, &failure) != ANNFEED_OK)
        af_notify(&transaction->options->observer, true, "%s", failure.message);
    af_output_lock_release(&transaction->lock);
    af_root_free(&transaction->root);
    af_journal_free(&transaction->journal);
    free(transaction->outer_name);
    free(transaction->scratch);
    free(transaction->drafts);
    free(transaction->streams);
    free(transaction->dataset_folder);
    free(transaction);
}
