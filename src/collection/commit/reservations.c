#include "collection/commit/reservations.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "array/zarr/document.h"
#include "base/arithmetic.h"
#include "store/remote.h"

#define RESERVATION_SUFFIX ".claim"
#define RESERVATION_DRAFT "claim.json"

typedef struct {
    char text[64];
} reservation_key;

static reservation_key key_for(int64_t first)
{
    reservation_key key;
    (void)snprintf(key.text, sizeof key.text, AF_WORK_FOLDER "/dataset_%" PRId64 RESERVATION_SUFFIX,
                   first);
    return key;
}

static annfeed_status add_reservation(annfeed_store *store, int64_t first,
                                      af_reservations *reservations, annfeed_error *error)
{
    af_journal reservation = {0};
    annfeed_status status = af_journal_load(&store->base, key_for(first).text, &reservation, error);
    if (status == ANNFEED_OK && reservation.exists && reservation.first == first)
        reservations->items[reservations->count++] = reservation;
    else
        af_journal_free(&reservation);
    /* It was swept while it was read. */
    return status == ANNFEED_ERROR_CHANGED ? ANNFEED_OK : status;
}

annfeed_status af_reservations_read(annfeed_store *store, af_reservations *reservations,
                                    annfeed_error *error)
{
    af_reservations_free(reservations);
    annfeed_status status;
    af_names names = {0};
    AF_CHECK(af_store_list(&store->base, AF_WORK_FOLDER, &names, error));
    AF_CHECK(AF_NEW(reservations->items, names.count, error));
    for (size_t i = 0; i < names.count; i++) {
        int64_t first = af_dataset_number(names.items[i], RESERVATION_SUFFIX);
        if (first >= 0)
            AF_CHECK(add_reservation(store, first, reservations, error));
    }
done:
    af_names_free(&names);
    return status;
}

void af_reservations_free(af_reservations *reservations)
{
    for (size_t i = 0; i < reservations->count; i++)
        af_journal_free(&reservations->items[i]);
    free(reservations->items);
    *reservations = (af_reservations){0};
}

bool af_reservation_is_open(const af_journal *reservation, const af_root *root)
{
    /* The first dataset that annfeed committed stands for its generation. */
    const char *generation = af_json_text_at(af_root_recorded(root), 0);
    return !af_is_dataset(generation) || af_names_find(&reservation->old, generation) >= 0;
}

/* Such a reservation reserves nothing. It may be from a writer who had missed a commit, and then
 * its numbers can be other writers'. */
static bool is_passed(const af_journal *reservation, const af_root *root)
{
    return reservation->first <= af_highest_dataset(&root->members);
}

int64_t af_reservations_end(const af_reservations *reservations, const af_root *root)
{
    int64_t end = 0;
    for (size_t i = 0; i < reservations->count; i++) {
        if (!is_passed(&reservations->items[i], root))
            end = af_max(end, reservations->items[i].first + reservations->items[i].count);
    }
    return end;
}

annfeed_status af_reservation_make(annfeed_store *store, const char *work,
                                   const af_journal *journal, annfeed_error *error)
{
    AF_TRY(af_journal_save(work, RESERVATION_DRAFT, journal, error));
    return af_remote_put(store, key_for(journal->first).text, work, RESERVATION_DRAFT,
                         &(af_object){0}, error);
}

static annfeed_status remove_if_hidden(annfeed_store *store, const af_root *root, const char *name,
                                       annfeed_error *error)
{
    if (af_names_find(&root->entries, name) < 0 || af_names_find(&root->members, name) >= 0)
        return ANNFEED_OK;
    return af_remote_remove(store, name, error);
}

annfeed_status af_reservation_remove_datasets(annfeed_store *store, const af_journal *reservation,
                                              const af_root *root, int64_t end,
                                              annfeed_error *error)
{
    for (int64_t i = 0; i < af_min(reservation->count, end - reservation->first); i++)
        AF_TRY(remove_if_hidden(store, root, af_journal_dataset(reservation, i).text, error));
    return ANNFEED_OK;
}

static annfeed_status sweep_one(annfeed_store *store, const af_journal *reservation,
                                const af_root *root, annfeed_error *error)
{
    for (size_t i = 0; i < reservation->old.count; i++)
        AF_TRY(remove_if_hidden(store, root, reservation->old.items[i], error));
    /* Its writer may still be at work, so its numbers stay reserved. */
    if (!is_passed(reservation, root))
        return af_reservation_remove_datasets(store, reservation, root, INT64_MAX, error);
    AF_TRY(af_reservation_remove_datasets(store, reservation, root,
                                          af_highest_dataset(&root->members), error));
    return af_remote_remove(store, key_for(reservation->first).text, error);
}

annfeed_status af_reservations_sweep(annfeed_store *store, annfeed_error *error)
{
    annfeed_status status;
    af_reservations reservations = {0};
    af_root root = {0};
    /* In this order, no reservation is from a later generation than the root. */
    AF_CHECK(af_reservations_read(store, &reservations, error));
    if (reservations.count > 0)
        AF_CHECK(af_root_read_in(&store->base, &root, error));
    for (size_t i = 0; i < reservations.count; i++) {
        if (!af_reservation_is_open(&reservations.items[i], &root))
            AF_CHECK(sweep_one(store, &reservations.items[i], &root, error));
    }
done:
    af_reservations_free(&reservations);
    af_root_free(&root);
    return status;
}
