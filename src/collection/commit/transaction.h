/* One writer's change to a collection: the lock, the journal, and the commit that replaces one
 * generation of datasets by the next. Stopped at any moment, by any means, the collection is the
 * old or the new one. */
#ifndef AF_COLLECTION_COMMIT_TRANSACTION_H
#define AF_COLLECTION_COMMIT_TRANSACTION_H

#include <json.h>

#include "parallel/parallel.h"

typedef struct af_transaction af_transaction;

/* Locks the output, creating it if need be, and clears up after a run that was stopped after its
 * commit. Refuses, touching nothing, an output that annfeed_shuffle_options.append does not allow
 * or that another writer holds. A store cannot be locked: there, of two writers, the later to
 * commit is refused. The options are borrowed. */
AF_MUST_USE annfeed_status af_transaction_begin(const char *output,
                                                const annfeed_shuffle_options *options,
                                                af_transaction **transaction, annfeed_error *error);

/* Whether the output is a collection with datasets. */
bool af_transaction_has_base(const af_transaction *transaction);

/* The "annfeed" entry of that collection's root attributes, borrowed; or NULL. */
json_object *af_transaction_base_record(const af_transaction *transaction);

/* The seed of an interrupted run, if there was one. */
bool af_transaction_saved_seed(const af_transaction *transaction, uint64_t *seed);

/* Makes a folder for temporary files that come before the work starts, and lends its path. It goes
 * when the transaction ends, unless it is spared; the next run then finds it as it was. */
AF_MUST_USE annfeed_status af_transaction_stream_folder(af_transaction *transaction,
                                                        const char **folder, annfeed_error *error);
void af_transaction_spare_streams(af_transaction *transaction);

typedef struct {
    uint64_t fingerprint; /* of all that the work so far depends on, the seed included */
    uint64_t seed;
    int64_t dataset_count;
    const char *tmp_dir;   /* or NULL */
    uint64_t output_bytes; /* estimates, for the check of free space */
    uint64_t scratch_bytes;
    bool has_workers;      /* so all datasets may be written before any is finished */
    af_parallel *parallel; /* reports while a store is waited for; borrowed until the commit */
} af_work;

/* Takes up an interrupted run's work if it has this fingerprint, and else discards it, with a
 * notice. Checks the free space, then pins the old generation and writes the journal. */
AF_MUST_USE annfeed_status af_transaction_start(af_transaction *transaction, const af_work *work,
                                                bool *resumed, annfeed_error *error);

/* A folder for temporary files, which lasts until the commit. */
const char *af_transaction_scratch(const af_transaction *transaction);

/* A folder, which may not exist yet, on the file system of those that af_transaction_open_dataset
 * gives. What is put there goes with the temporary files. */
const char *af_transaction_drafts(const af_transaction *transaction);

/* Forgets the temporary files, for when one of them turns out to be damaged. */
void af_transaction_discard_scratch(af_transaction *transaction);

/* Takes back work that must not be resumed, so that the output is left as it was found. */
void af_transaction_withdraw(af_transaction *transaction);

/* Sets `folder` to the empty place for a new dataset, which lasts until the next call; to NULL if
 * that dataset is finished already. */
AF_MUST_USE annfeed_status af_transaction_open_dataset(af_transaction *transaction, int64_t dataset,
                                                       const char **folder, annfeed_error *error);

/* Syncs or uploads the dataset, and then notes in the journal that it is finished. */
AF_MUST_USE annfeed_status af_transaction_finish_dataset(af_transaction *transaction,
                                                         int64_t dataset, annfeed_error *error);

/* Makes the new datasets the collection, with `record` (borrowed) plus "datasets", their names, as
 * the root's "annfeed" entry; then removes the old ones and the temporary files. A failure after
 * the commit itself is only a warning. Sets `bytes` to the size of the new datasets. */
AF_MUST_USE annfeed_status af_transaction_commit(af_transaction *transaction, json_object *record,
                                                 uint64_t *bytes, annfeed_error *error);

/* Unlocks. If no work was ever started, the output is left as it was found. Accepts NULL. */
void af_transaction_end(af_transaction *transaction);

#endif
