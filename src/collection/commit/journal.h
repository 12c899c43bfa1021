/* What a shuffle notes in its work folder, for the run that takes over if it is stopped. Nothing is
 * written to a dataset or a scratch folder before the journal names it. */
#ifndef AF_COLLECTION_COMMIT_JOURNAL_H
#define AF_COLLECTION_COMMIT_JOURNAL_H

#include "store/store.h"

#define AF_JOURNAL_FILE "journal.json"

/* The zero value stands for no journal. */
typedef struct {
    bool exists;
    bool abandoned; /* its work is being deleted */
    uint64_t fingerprint;
    uint64_t seed;
    uint64_t token; /* ties it to its reservation in a store; else 0 */
    int64_t first;  /* the number of the first new dataset */
    int64_t count;
    int64_t *sizes; /* of each new dataset, in bytes; 0 until it is finished */
    af_names old;   /* the datasets that the new ones replace */
    char *scratch;  /* "" where that lies in the work folder */
} af_journal;

AF_MUST_USE annfeed_status af_journal_read(const char *work, af_journal *journal,
                                           annfeed_error *error);

/* The same from any key, and to any file. */
AF_MUST_USE annfeed_status af_journal_load(af_store *store, const char *key, af_journal *journal,
                                           annfeed_error *error);
AF_MUST_USE annfeed_status af_journal_save(const char *folder, const char *name,
                                           const af_journal *journal, annfeed_error *error);

/* Atomic and durable. Sets `exists`. */
AF_MUST_USE annfeed_status af_journal_write(const char *work, af_journal *journal,
                                            annfeed_error *error);
void af_journal_free(af_journal *journal);

typedef struct {
    char text[32];
} af_dataset_name;

/* The name of one of the new datasets, which are counted from 0. */
af_dataset_name af_journal_dataset(const af_journal *journal, int64_t dataset);

/* Whether `name` is that of a new dataset. */
bool af_journal_owns(const af_journal *journal, const char *name);

#endif
