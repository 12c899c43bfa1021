/* A store has no locks, so each writer reserves its dataset numbers with a reservation: a copy of
 * its journal, named by its first number and created only if absent. A reservation stays until the
 * collection's numbers have passed it. So numbers only rise, and none is given out twice. */
#ifndef AF_COLLECTION_COMMIT_RESERVATIONS_H
#define AF_COLLECTION_COMMIT_RESERVATIONS_H

#include "collection/commit/journal.h"
#include "collection/commit/root.h"

/* The zero value can be read into and freed. */
typedef struct {
    af_journal *items;
    size_t count;
} af_reservations;

/* Replaces what `reservations` held. */
AF_MUST_USE annfeed_status af_reservations_read(annfeed_store *store, af_reservations *reservations,
                                                annfeed_error *error);
void af_reservations_free(af_reservations *reservations);

/* Whether it was made on this generation, so that its writer may yet commit. */
bool af_reservation_is_open(const af_journal *reservation, const af_root *root);

/* The first number above the reservations, which were read after the root. */
int64_t af_reservations_end(const af_reservations *reservations, const af_root *root);

/* ANNFEED_ERROR_REFUSED if another writer was faster. It counts only if the root is unchanged
 * afterwards. `work` is a local folder. */
AF_MUST_USE annfeed_status af_reservation_make(annfeed_store *store, const char *work,
                                               const af_journal *journal, annfeed_error *error);

/* Deletes those of the reservation's datasets that the root does not show and whose numbers are
 * below `end`. */
AF_MUST_USE annfeed_status af_reservation_remove_datasets(annfeed_store *store,
                                                          const af_journal *reservation,
                                                          const af_root *root, int64_t end,
                                                          annfeed_error *error);

/* Deletes replaced generations, and the work of writers who can no longer commit. Anyone may do so
 * at any time. */
AF_MUST_USE annfeed_status af_reservations_sweep(annfeed_store *store, annfeed_error *error);

#endif
