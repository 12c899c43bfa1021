#include "shuffle/repeats/suspects.h"

#include "shuffle/repeats/fingerprints.h"

enum {
    FEWEST_PROBES = 12, /* of a list; it has more only of rich rows */
    MOST_PROBES = 256,
    ALL_PROBES = 1 << 16, /* that the lists share, unless they are too many */
    FEWEST_HITS = 3       /* so that one control sample in every input has none read again */
};

/* Of one origin on one block of genes. */
typedef struct {
    int32_t origin;
    int32_t whole; /* the list of the whole input on that block */
    int32_t count;
} probe_list;

typedef struct {
    int32_t probe;
    int32_t origin;
} sighting;

typedef struct {
    int64_t matches;
    int32_t earlier; /* the sighting of the same probe before this one, or -1 */
} sighting_count;

/* How many of a list's probes an origin has. */
typedef struct {
    int32_t found, telling;
    int32_t rich_telling, rich_commonplace;
} tally;

typedef struct {
    const af_origins *origins;
    af_dictionary tags;
    af_buffer lists;  /* probe_list, for each of those */
    int32_t room;     /* for probes in a list */
    af_buffer hashes; /* so many for each list, ascending */
    af_dictionary probes;
    uint64_t highest;
    int32_t *last_seen; /* for each probe, its last sighting; or -1 */
    af_dictionary sightings;
    af_buffer counts; /* sighting_count, for each of those */
    tally *tallies;   /* for each origin; zero between lists */
} searching;

static probe_list *list_at(const searching *work, int32_t number)
{
    return (probe_list *)work->lists.data + number;
}

static uint64_t *hashes_of(const searching *work, int32_t number)
{
    return (uint64_t *)work->hashes.data + (int64_t)number * work->room;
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

static void keep_if_low(searching *work, int32_t number, uint64_t hash)
{
    probe_list *list = list_at(work, number);
    uint64_t *hashes = hashes_of(work, number);
    if (list->count == work->room && hash >= hashes[list->count - 1])
        return;
    int32_t at = 0;
    for (int32_t end = list->count; at < end;) {
        int32_t middle = (at + end) / 2;
        if (hashes[middle] < hash)
            at = middle + 1;
        else
            end = middle;
    }
    if (at < list->count && hashes[at] == hash)
        return;
    list->count += list->count < work->room;
    memmove(&hashes[at + 1], &hashes[at], (size_t)(list->count - 1 - at) * sizeof hash);
    hashes[at] = hash;
}

static annfeed_status choose_probes(void *context, af_fingerprint row, annfeed_error *error)
{
    searching *work = context;
    int32_t number;
    int64_t lists = work->tags.keys.length;
    AF_TRY(find_list(work, row.tag, &number, error));
    if (work->tags.keys.length > lists)
        AF_TRY(af_buffer_resize_items(&work->hashes, work->tags.keys.length * work->room,
                                      sizeof row.hash, error));
    keep_if_low(work, number, row.hash);
    keep_if_low(work, list_at(work, number)->whole, row.hash);
    return ANNFEED_OK;
}

static annfeed_status index_probes(searching *work, annfeed_error *error)
{
    for (int32_t number = 0; number < work->tags.keys.length; number++) {
        probe_list *list = list_at(work, number);
        const uint64_t *hashes = hashes_of(work, number);
        while (list->count > FEWEST_PROBES && hashes[list->count - 1] & AF_POOR_BIT)
            list->count--;
        for (int32_t i = 0; i < list->count; i++) {
            AF_TRY(af_dictionary_add(&work->probes, AF_BYTES_OF(hashes[i]), NULL, error));
            work->highest = hashes[i] > work->highest ? hashes[i] : work->highest;
        }
    }
    AF_TRY(AF_NEW(work->last_seen, work->probes.keys.length, error));
    memset(work->last_seen, -1, (size_t)work->probes.keys.length * sizeof *work->last_seen);
    return ANNFEED_OK;
}

static sighting_count *count_at(const searching *work, int32_t number)
{
    return (sighting_count *)work->counts.data + number;
}

static annfeed_status count_sighting(searching *work, sighting seen, annfeed_error *error)
{
    int32_t number;
    AF_TRY(af_dictionary_add(&work->sightings, AF_BYTES_OF(seen), &number, error));
    if ((size_t)number == work->counts.size / sizeof(sighting_count)) {
        sighting_count added = {.earlier = work->last_seen[seen.probe]};
        AF_TRY(af_buffer_append(&work->counts, &added, sizeof added, error));
        work->last_seen[seen.probe] = number;
    }
    count_at(work, number)->matches++;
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

static int32_t last_sighting(const searching *work, uint64_t hash)
{
    return work->last_seen[af_dictionary_find(&work->probes, AF_BYTES_OF(hash))];
}

static int32_t origin_seen(const searching *work, int32_t number)
{
    return ((const sighting *)work->sightings.keys.data.data)[number].origin;
}

static void tally_probe(searching *work, uint64_t hash)
{
    bool is_rich = !(hash & AF_POOR_BIT);
    for (int32_t at = last_sighting(work, hash); at >= 0; at = count_at(work, at)->earlier) {
        int32_t origin = origin_seen(work, at);
        bool tells =
            af_is_telling(af_origin_at(work->origins, origin), count_at(work, at)->matches);
        tally *sum = &work->tallies[origin];
        sum->found++;
        sum->telling += tells;
        sum->rich_telling += is_rich && tells;
        sum->rich_commonplace += is_rich && !tells;
    }
}

/* `own` is the tally of the inner origin itself. Without a telling probe, all inputs of commonplace
 * rows would be compared with each other. Probes are a sample, so half a real part is enough. */
static bool is_suspect(const searching *work, af_origin_pair pair, tally own)
{
    const af_origin *inner = af_origin_at(work->origins, pair.inner);
    const af_origin *outer = af_origin_at(work->origins, pair.outer);
    tally other = work->tallies[pair.outer];
    if (inner->input == outer->input || other.telling == 0)
        return false;
    if (other.found == own.found)
        return true;
    if (inner->rows > outer->rows || other.rich_telling < FEWEST_HITS)
        return false;
    double probes = own.rich_telling + own.rich_commonplace;
    double rich = probes < work->room ? probes : (double)inner->rows;
    return af_is_real_part(2 * rich * other.rich_telling / probes, rich,
                           (own.rich_commonplace + other.rich_commonplace) / probes);
}

static annfeed_status list_pairs(searching *work, int32_t number, af_buffer *pairs,
                                 annfeed_error *error)
{
    const probe_list *list = list_at(work, number);
    const uint64_t *hashes = hashes_of(work, number);
    for (int32_t i = 0; i < list->count; i++)
        tally_probe(work, hashes[i]);
    tally own = work->tallies[list->origin];
    for (int32_t i = 0; i < list->count; i++) {
        for (int32_t at = last_sighting(work, hashes[i]); at >= 0;
             at = count_at(work, at)->earlier) {
            af_origin_pair pair = {list->origin, origin_seen(work, at)};
            if (is_suspect(work, pair, own))
                AF_TRY(af_buffer_append(pairs, &pair, sizeof pair, error));
            work->tallies[pair.outer] = (tally){0};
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
    int64_t most_lists = origins->names.length * af_max(job->gene_blocks.count, 1);
    work.room = (int32_t)af_max(FEWEST_PROBES, af_min(MOST_PROBES, ALL_PROBES / most_lists));
    AF_TRY(AF_NEW(work.tallies, origins->names.length, error));
    annfeed_status status;
    AF_CHECK(af_fingerprints_visit(job, origins->parallel, choose_probes, &work, error));
    AF_CHECK(index_probes(&work, error));
    AF_CHECK(af_fingerprints_visit(job, origins->parallel, look_for_probes, &work, error));
    for (int32_t number = 0; number < work.tags.keys.length; number++)
        AF_CHECK(list_pairs(&work, number, pairs, error));
    if (pairs->size > 0)
        qsort(pairs->data, pairs->size / sizeof(af_origin_pair), sizeof(af_origin_pair),
              compare_pairs);
done:
    af_dictionary_free(&work.tags);
    af_buffer_free(&work.lists);
    af_dictionary_free(&work.probes);
    af_buffer_free(&work.hashes);
    free(work.last_seen);
    af_dictionary_free(&work.sightings);
    af_buffer_free(&work.counts);
    free(work.tallies);
    return status;
}
