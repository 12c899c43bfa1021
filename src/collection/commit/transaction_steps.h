/* What the two kinds of transaction share. Each has a local folder with the lock, the journal and
 * the new datasets: the output itself, or a stand-in for a store. */
#ifndef AF_COLLECTION_COMMIT_TRANSACTION_STEPS_H
#define AF_COLLECTION_COMMIT_TRANSACTION_STEPS_H

#include "collection/commit/journal.h"
#include "collection/commit/output_lock.h"
#include "collection/commit/root.h"
#include "collection/commit/transaction.h"

#define AF_STREAM_FOLDER "streams"

typedef struct {
    annfeed_status (*take_over)(af_transaction *self, const char *output, annfeed_error *error);
    /* Leaves the journal ready to be written. */
    annfeed_status (*start)(af_transaction *self, const af_work *work, bool resumed,
                            annfeed_error *error);
    /* Makes a dataset durable. */
    annfeed_status (*keep)(af_transaction *self, const char *name, int64_t *bytes,
                           annfeed_error *error);
    annfeed_status (*commit)(af_transaction *self, json_object *record, annfeed_error *error);
    /* Durably replaces the root by the one in memory, with the same members, and takes that version
     * as its own. In a store they are always listed. */
    annfeed_status (*publish)(af_transaction *self, bool lists_members, annfeed_error *error);
    /* All that follows the commit. May be repeated. */
    annfeed_status (*clear_up)(af_transaction *self, annfeed_error *error);
    /* Removes what take_over made. */
    annfeed_status (*leave)(af_transaction *self, annfeed_error *error);
} af_transaction_steps;

extern const af_transaction_steps af_folder_steps;
extern const af_transaction_steps af_store_steps;

struct af_transaction {
    const af_transaction_steps *steps;
    const annfeed_shuffle_options *options;
    af_parallel *parallel; /* NULL until the work starts */
    af_output_lock lock;
    af_root root;
    af_journal journal;
    bool is_clear;    /* the work folder is known to be of no more use, unless there is a journal */
    char *outer_name; /* of this output's scratch folder in a tmp_dir */
    char *scratch;
    char *drafts;
    char *dataset_folder;
    char *streams; /* NULL unless this run has asked for that folder */
    bool spares_streams;
};

/* Locks the local folder and reads the journal there. */
AF_MUST_USE annfeed_status af_transaction_lock(af_transaction *self, const char *folder,
                                               annfeed_error *error);

/* Deletes the interrupted run's work from the local folder. */
AF_MUST_USE annfeed_status af_transaction_abandon(af_transaction *self, annfeed_error *error);

/* Fills the journal, in memory only, with numbers above the root's and from `lowest` on. */
AF_MUST_USE annfeed_status af_transaction_plan(af_transaction *self, const af_work *work,
                                               int64_t lowest, annfeed_error *error);

/* The path of a temporary folder: `inner` in the work folder, or this output's name and `suffix` in
 * the tmp_dir, which is made. */
AF_MUST_USE annfeed_status af_transaction_locate(const af_transaction *self, const char *tmp_dir,
                                                 const char *inner, const char *suffix, char **path,
                                                 annfeed_error *error);
AF_MUST_USE annfeed_status af_transaction_remove_streams(const af_transaction *self,
                                                         annfeed_error *error);
AF_MUST_USE annfeed_status af_transaction_choose_scratch(af_transaction *self, const char *tmp_dir,
                                                         bool resumed, annfeed_error *error);

/* Gives the root, in memory only, its new record, and adds what it will hold to `members`. */
AF_MUST_USE annfeed_status af_transaction_mark_root(af_transaction *self, json_object *record,
                                                    af_names *members, annfeed_error *error);

/* From the local folder. */
AF_MUST_USE annfeed_status af_transaction_remove_dataset(const af_transaction *self,
                                                         const char *name, annfeed_error *error);
AF_MUST_USE annfeed_status af_transaction_remove_new_datasets(const af_transaction *self,
                                                              annfeed_error *error);

/* The temporary files, and then the journal. */
AF_MUST_USE annfeed_status af_transaction_forget(af_transaction *self, annfeed_error *error);
AF_MUST_USE annfeed_status af_transaction_remove_work_folder(af_transaction *self,
                                                             annfeed_error *error);

#endif
