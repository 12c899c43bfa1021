#include "shuffle/repeats/suspects.h"

#include "shuffle/repeats/fingerprints.h"

enum {
    PROBES = 12
};

/* Of one origin on one block of genes. */
typedef struct {
    int32_t origin;
    int32_t whole; /* the list of the whole input on that block */
    int32_t next;  /* an earlier list with the same first probe, or -1 */
    int32_t count;
    uint64_t hashes[PROBES]; /* ascending */
} probe_list;

typedef struct {
    int32_t probe;
    int32_t origin;
} sighting;

typedef struct {
    const af_origins *origins;
    af_dictionary tags;
    af_buffer lists; /* probe_list, for each of those */
    af_dictionary probes;
    uint64_t highest;
    int32_t *first_in; /* for each probe, the last list that begins with it; or -1 */
    af_dictionary sightings;
    af_buffer matches; /* int64, for each of those */
} searching;

static probe_list *list_at(const searching *work, int32_t number)
{
    return (probe_list *)work->lists.data + number;
}

/* Adds it if it is new. */
static annfeed_status find_list(searching *work, uint64_t tag, int32_t *number,
                                annfeed_error *error)
{
    *number = af_dictionary_find(&work->tags, AF_BYTES_OF(tag));
    if (*number >= 0)
        return ANNFEED_OK;
    uint64_t of_origin = tag & ~AF_BLOCK_BITS;
    probe_list list = {af_dictionary_find(&work->origins->tags, AF_BYTES_OF(of_origin)),
                       .whole = (int32_t)work->tags.keys.length};
    if (list.origin < 0)
        return af_spill_fail("rows", error);
    const af_origin *whole =
        af_origin_at(work->origins, af_origin_at(work->origins, list.origin)->whole);
    uint64_t of_whole = whole->tag | (tag & AF_BLOCK_BITS);
    if (tag != of_whole)
        list.whole = af_dictionary_find(&work->tags, AF_BYTES_OF(of_whole));
    AF_TRY(af_dictionary_add(&work->tags, AF_BYTES_OF(tag), number, error));
    AF_TRY(af_buffer_append(&work->lists, &list, sizeof list, error));
    if (list.whole >= 0)
        return ANNFEED_OK;
    list_at(work, *number)->whole = list.whole = *number + 1;
    list.origin = whole->whole;
    AF_TRY(af_dictionary_add(&work->tags, AF_BYTES_OF(of_whole), NULL, error));
    return af_buffer_append(&work->lists, &list, sizeof list, error);
}

static void keep_if_low(probe_list *list, uint64_t hash)
{
    int32_t at = list->count;
    while (at > 0 && list->hashes[at - 1] > hash)
        at--;
    if (at == PROBES || (at > 0 && list->hashes[at - 1] == hash))
        return;
    list->count += list->count < PROBES;
    memmove(&list->hashes[at + 1], &list->hashes[at], (size_t)(list->count - 1 - at) * sizeof hash);
    list->hashes[at] = hash;
}

static annfeed_status choose_probes(void *context, af_fingerprint row, annfeed_error *error)
{
    searching *work = context;
    int32_t number;
    AF_TRY(find_list(work, row.tag, &number, error));
    keep_if_low(list_at(work, number), row.hash);
    keep_if_low(list_at(work, list_at(work, number)->whole), row.hash);
    return ANNFEED_OK;
}

static annfeed_status index_probes(searching *work, annfeed_error *error)
{
    AF_TRY(AF_NEW(work->first_in, work->tags.keys.length * PROBES, error));
    memset(work->first_in, -1, (size_t)work->tags.keys.length * PROBES * sizeof *work->first_in);
    for (int32_t number = 0; number < work->tags.keys.length; number++) {
        probe_list *list = list_at(work, number);
        int32_t probe = 0;
        for (int32_t i = list->count - 1; i >= 0; i--) {
            AF_TRY(af_dictionary_add(&work->probes, AF_BYTES_OF(list->hashes[i]), &probe, error));
            work->highest = list->hashes[i] > work->highest ? list->hashes[i] : work->highest;
        }
        list->next = work->first_in[probe];
        work->first_in[probe] = number;
    }
    return ANNFEED_OK;
}

static annfeed_status count_sighting(searching *work, sighting seen, annfeed_error *error)
{
    int32_t number;
    AF_TRY(af_dictionary_add(&work->sightings, AF_BYTES_OF(seen), &number, error));
    if ((size_t)number == work->matches.size / sizeof(int64_t))
        AF_TRY(af_buffer_append(&work->matches, &(int64_t){0}, sizeof(int64_t), error));
    ((int64_t *)work->matches.data)[number]++;
    return ANNFEED_OK;
}

static annfeed_status look_for_probes(void *context, af_fingerprint row, annfeed_error *error)
{
    searching *work = context;
    int32_t probe =
        row.hash > work->highest ? -1 : af_dictionary_find(&work->probes, AF_BYTES_OF(row.hash));
    if (probe < 0)
        return ANNFEED_OK;
    int32_t number;
    AF_TRY(find_list(work, row.tag, &number, error));
    const probe_list *list = list_at(work, number);
    if (list->whole != number)
        AF_TRY(count_sighting(work, (sighting){probe, list_at(work, list->whole)->origin}, error));
    return count_sighting(work, (sighting){probe, list->origin}, error);
}

/* Without a telling probe, all inputs of commonplace rows would be compared with each other. */
static bool has_probes(const searching *work, int32_t origin, const probe_list *list)
{
    bool tells = false;
    for (int32_t i = 0; i < list->count; i++) {
        sighting sought = {af_dictionary_find(&work->probes, AF_BYTES_OF(list->hashes[i])), origin};
        int32_t number = af_dictionary_find(&work->sightings, AF_BYTES_OF(sought));
        if (number < 0)
            return false;
        tells |= af_is_telling(af_origin_at(work->origins, origin),
                               ((const int64_t *)work->matches.data)[number]);
    }
    return tells;
}

static annfeed_status list_pairs(const searching *work, af_buffer *pairs, annfeed_error *error)
{
    const sighting *all = (const sighting *)work->sightings.keys.data.data;
    for (int64_t i = 0; i < work->sightings.keys.length; i++) {
        for (int32_t at = work->first_in[all[i].probe]; at >= 0; at = list_at(work, at)->next) {
            af_origin_pair pair = {list_at(work, at)->origin, all[i].origin};
            if (af_origin_at(work->origins, pair.inner)->input !=
                    af_origin_at(work->origins, pair.outer)->input &&
                has_probes(work, pair.outer, list_at(work, at)))
                AF_TRY(af_buffer_append(pairs, &pair, sizeof pair, error));
        }
    }
    return ANNFEED_OK;
}

static int64_t rank_of(const af_origin_pair *pair)
{
    return af_max(pair->inner, pair->outer) << 32 | af_min(pair->inner, pair->outer) << 1 |
           (pair->inner < pair->outer);
}

static int compare_pairs(const void *a, const void *b)
{
    return (rank_of(a) > rank_of(b)) - (rank_of(a) < rank_of(b));
}

annfeed_status af_find_suspects(const af_shuffle_job *job, const af_origins *origins,
                                af_buffer *pairs, annfeed_error *error)
{
    const af_dictionary of_words = {.keys.dtype = ANNFEED_UINT64};
    searching work = {origins, .tags = of_words, .probes = of_words, .sightings = of_words};
    annfeed_status status;
    AF_CHECK(af_fingerprints_visit(job, origins->parallel, choose_probes, &work, error));
    AF_CHECK(index_probes(&work, error));
    AF_CHECK(af_fingerprints_visit(job, origins->parallel, look_for_probes, &work, error));
    AF_CHECK(list_pairs(&work, pairs, error));
    if (pairs->size > 0)
        qsort(pairs->data, pairs->size / sizeof(af_origin_pair), sizeof(af_origin_pair),
              compare_pairs);
done:
    af_dictionary_free(&work.tags);
    af_buffer_free(&work.lists);
    af_dictionary_free(&work.probes);
    free(work.first_in);
    af_dictionary_free(&work.sightings);
    af_buffer_free(&work.matches);
    return status;
}
