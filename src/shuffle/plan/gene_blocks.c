#include "shuffle/plan/gene_blocks.h"

#include "base/random.h"

enum {
    SHARED_WEIGHT = 16 /* a gene that another set has counts as so many of a set's own */
};

typedef struct {
    int64_t genes;
    int32_t chosen; /* its number among the chosen ones, from 1; or 0 */
} candidate;

typedef struct {
    af_reader *reader;
    const af_measured *measured;
    int64_t width;
    uint32_t *of_gene; /* the sum of its sets' marks, and then the number of its candidate */
    af_dictionary sums;
    candidate *candidates;
    af_buffer own, genes;
} choosing;

static uint32_t mark_of(int32_t set)
{
    return (uint32_t)af_random(0, (uint64_t)set);
}

static annfeed_status list_candidates(choosing *work, annfeed_error *error)
{
    for (int32_t set = 0; set < af_measured_set_count(work->measured); set++) {
        AF_TRY(af_measured_make_set(work->reader, work->measured, set, &work->own, &work->genes,
                                    error));
        uint32_t mark = mark_of(set);
        for (int64_t gene = 0; gene < work->width; gene++)
            work->of_gene[gene] += work->genes.data[gene] ? mark : 0;
    }
    for (uint32_t *gene = work->of_gene; gene < work->of_gene + work->width; gene++) {
        int32_t number;
        AF_TRY(af_dictionary_add(&work->sums, AF_BYTES_OF(*gene), &number, error));
        *gene = (uint32_t)number;
    }
    AF_TRY(AF_NEW(work->candidates, work->sums.keys.length, error));
    for (int64_t gene = 0; gene < work->width; gene++)
        work->candidates[work->of_gene[gene]].genes++;
    return ANNFEED_OK;
}

static annfeed_status choose_from(choosing *work, int32_t set, int32_t *count, annfeed_error *error)
{
    AF_TRY(
        af_measured_make_set(work->reader, work->measured, set, &work->own, &work->genes, error));
    uint32_t mark = mark_of(set);
    int64_t unshared = af_dictionary_find(&work->sums, AF_BYTES_OF(mark));
    candidate *best = NULL;
    for (int64_t gene = 0, most = 0; gene < work->width; gene++) {
        if (!work->genes.data[gene])
            continue;
        candidate *own = &work->candidates[work->of_gene[gene]];
        int64_t weight = own->genes * (work->of_gene[gene] == unshared ? 1 : SHARED_WEIGHT);
        best = weight > most ? own : best;
        most = af_max(most, weight);
    }
    if (best && !best->chosen)
        best->chosen = ++*count;
    return ANNFEED_OK;
}

annfeed_status af_gene_blocks_choose(af_reader *reader, const af_joined *join,
                                     af_gene_blocks *blocks, annfeed_error *error)
{
    const af_measured *measured = &join->notes.measured;
    bool has_one = !af_compares_gene_sets(join);
    *blocks = (af_gene_blocks){.count = has_one};
    if (has_one)
        return ANNFEED_OK;
    choosing work = {reader, measured, measured->x->x.about.shape[1],
                     .sums.keys.dtype = ANNFEED_UINT32};
    AF_TRY(AF_NEW(blocks->of_gene, work.width, error));
    work.of_gene = (uint32_t *)blocks->of_gene;
    annfeed_status status;
    AF_CHECK(list_candidates(&work, error));
    for (int32_t set = 0; set < af_measured_set_count(measured); set++)
        AF_CHECK(choose_from(&work, set, &blocks->count, error));
    for (int64_t gene = 0; gene < work.width; gene++)
        blocks->of_gene[gene] = work.candidates[work.of_gene[gene]].chosen - 1;
done:
    af_dictionary_free(&work.sums);
    free(work.candidates);
    af_buffer_free(&work.own);
    af_buffer_free(&work.genes);
    return status;
}
