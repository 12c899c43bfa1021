/* A store has no locks, so each writer reserves its dataset numbers with a claim: a copy of its
 * journal, named by its first number and created only if absent. A claim stays until the
 * collection's numbers have passed it. So numbers only rise, and none is given out twice. */
#ifndef AF_COLLECTION_COMMIT_RESERVATIONS_H
#define AF_COLLECTION_COMMIT_RESERVATIONS_H

#include "collection/commit/journal.h"
#include "collection/commit/root.h"

/* The zero value can be read into and freed. */
typedef struct {
    af_journal *items;
    size_t count;
} af_claims;

/* Replaces what `claims` held. */
AF_MUST_USE annfeed_status af_claims_read(annfeed_store *store, af_claims *claims,
                                          annfeed_error *error);
void af_claims_free(af_claims *claims);

/* Whether it was made on this generation, so that its writer may yet commit. */
bool af_claim_is_open(const af_journal *claim, const af_root *root);

/* The first number above the claims, which were read after the root. */
int64_t af_claims_end(const af_claims *claims, const af_root *root);

/* ANNFEED_ERROR_REFUSED if another writer was faster. It counts only if the root is unchanged
 * afterwards. `work` is a local folder. */
AF_MUST_USE annfeed_status af_claim_make(annfeed_store *store, const char *work,
                                         const af_journal *journal, annfeed_error *error);

/* Deletes those of the claim's datasets that the root does not show and whose numbers are below
 * `end`. */
AF_MUST_USE annfeed_status af_claim_remove_datasets(annfeed_store *store, const af_journal *claim,
                                                    const af_root *root, int64_t end,
                                                    annfeed_error *error);

/* Deletes replaced generations, and the work of writers who can no longer commit. Anyone may do so
 * at any time. */
AF_MUST_USE annfeed_status af_claims_sweep(annfeed_store *store, annfeed_error *error);

#endif
