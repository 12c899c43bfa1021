/* A transaction that gives every dataset new members of obs or obsm, and leaves the rest where it
 * is. They are written in a folder of their own, committed by a note in the root, and only then put
 * in place. Whoever finds the note can finish that. */
#ifndef AF_COLLECTION_COMMIT_CHANGE_COMMIT_H
#define AF_COLLECTION_COMMIT_CHANGE_COMMIT_H

#include "array/zarr/change.h"
#include "collection/commit/transaction.h"

/* Numbers the change, and gives the local path, to be freed, of its folder. That is to hold, for
 * each dataset, the changed group's zarr.json and its new members, as they will lie. */
AF_MUST_USE annfeed_status af_change_open(af_transaction *transaction, af_change *change,
                                          char **folder, annfeed_error *error);

/* A failure after the commit itself is only a warning. */
AF_MUST_USE annfeed_status af_change_commit(af_transaction *transaction, af_change *change,
                                            annfeed_error *error);

/* Puts in place a change that an earlier writer committed, and deletes those that were not. */
AF_MUST_USE annfeed_status af_change_take_over(af_transaction *transaction, annfeed_error *error);

/* Deletes the changes' folders in the local work folder, unless the root may need one. */
annfeed_status af_change_discard(af_transaction *transaction, annfeed_error *error);

#endif
