#include "collection/commit/reservations.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/zarr/document.h"
#include "base/arithmetic.h"
#include "store/remote.h"

#define CLAIM_SUFFIX ".claim"
#define CLAIM_DRAFT "claim.json"

typedef struct {
    char text[64];
} claim_key;

static claim_key key_for(int64_t first)
{
    claim_key key;
    (void)snprintf(key.text, sizeof key.text, AF_WORK_FOLDER "/dataset_%" PRId64 CLAIM_SUFFIX,
                   first);
    return key;
}

static annfeed_status add_claim(annfeed_store *store, int64_t first, af_claims *claims,
                                annfeed_error *error)
{
    af_journal claim = {0};
    annfeed_status status = af_journal_load(&store->base, key_for(first).text, &claim, error);
    if (status == ANNFEED_OK && claim.exists && claim.first == first)
        claims->items[claims->count++] = claim;
    else
        af_journal_free(&claim);
    /* It was swept while it was read. */
    return status == ANNFEED_ERROR_CHANGED ? ANNFEED_OK : status;
}

annfeed_status af_claims_read(annfeed_store *store, af_claims *claims, annfeed_error *error)
{
    af_claims_free(claims);
    annfeed_status status;
    af_names names = {0};
    AF_CHECK(af_store_list(&store->base, AF_WORK_FOLDER, &names, error));
    AF_CHECK(AF_NEW(claims->items, names.count, error));
    for (size_t i = 0; i < names.count; i++) {
        int64_t first = af_dataset_number(names.items[i], CLAIM_SUFFIX);
        if (first >= 0)
            AF_CHECK(add_claim(store, first, claims, error));
    }
done:
    af_names_free(&names);
    return status;
}

void af_claims_free(af_claims *claims)
{
    for (size_t i = 0; i < claims->count; i++)
        af_journal_free(&claims->items[i]);
    free(claims->items);
    *claims = (af_claims){0};
}

/* The first dataset that annfeed committed, which stands for its generation; or "". */
static const char *generation(const af_root *root)
{
    json_object *names = af_root_recorded(root);
    return af_json_length(names) > 0 ? af_json_text(json_object_array_get_idx(names, 0)) : "";
}

bool af_claim_is_open(const af_journal *claim, const af_root *root)
{
    return !af_is_dataset(generation(root)) || af_names_find(&claim->old, generation(root)) >= 0;
}

/* Such a claim reserves nothing. It may be from a writer who had missed a commit, and then its
 * numbers can be other writers'. */
static bool is_passed(const af_journal *claim, const af_root *root)
{
    return claim->first <= af_highest_dataset(&root->members);
}

int64_t af_claims_end(const af_claims *claims, const af_root *root)
{
    int64_t end = 0;
    for (size_t i = 0; i < claims->count; i++) {
        if (!is_passed(&claims->items[i], root))
            end = af_max(end, claims->items[i].first + claims->items[i].count);
    }
    return end;
}

annfeed_status af_claim_make(annfeed_store *store, const char *work, const af_journal *journal,
                             annfeed_error *error)
{
    AF_TRY(af_journal_save(work, CLAIM_DRAFT, journal, error));
    char *file;
    AF_TRY(AF_KEEP(file, af_path_join(work, CLAIM_DRAFT), error));
    annfeed_status status =
        af_remote_put(store, key_for(journal->first).text, file, &(af_object){0}, error);
    free(file);
    return status;
}

static annfeed_status remove_if_hidden(annfeed_store *store, const af_root *root, const char *name,
                                       annfeed_error *error)
{
    if (af_names_find(&root->entries, name) < 0 || af_names_find(&root->members, name) >= 0)
        return ANNFEED_OK;
    return af_remote_remove(store, name, error);
}

annfeed_status af_claim_remove_datasets(annfeed_store *store, const af_journal *claim,
                                        const af_root *root, int64_t end, annfeed_error *error)
{
    for (int64_t i = 0; i < af_min(claim->count, end - claim->first); i++)
        AF_TRY(remove_if_hidden(store, root, af_journal_dataset(claim, i).text, error));
    return ANNFEED_OK;
}

static annfeed_status sweep_one(annfeed_store *store, const af_journal *claim, const af_root *root,
                                annfeed_error *error)
{
    for (size_t i = 0; i < claim->old.count; i++)
        AF_TRY(remove_if_hidden(store, root, claim->old.items[i], error));
    /* Its writer may still be at work, so its numbers stay reserved. */
    if (!is_passed(claim, root))
        return af_claim_remove_datasets(store, claim, root, INT64_MAX, error);
    AF_TRY(af_claim_remove_datasets(store, claim, root, af_highest_dataset(&root->members), error));
    return af_remote_remove(store, key_for(claim->first).text, error);
}

annfeed_status af_claims_sweep(annfeed_store *store, annfeed_error *error)
{
    annfeed_status status;
    af_claims claims = {0};
    af_root root = {0};
    /* In this order, no claim is from a later generation than the root. */
    AF_CHECK(af_claims_read(store, &claims, error));
    if (claims.count > 0)
        AF_CHECK(af_root_read_in(&store->base, &root, error));
    for (size_t i = 0; i < claims.count; i++) {
        if (!af_claim_is_open(&claims.items[i], &root))
            AF_CHECK(sweep_one(store, &claims.items[i], &root, error));
    }
done:
    af_claims_free(&claims);
    af_root_free(&root);
    return status;
}
