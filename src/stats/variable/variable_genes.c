/* annfeed_variable_genes. */
#include "stats/variable/ranking.h"

typedef struct {
    const char *name;
    annfeed_status (*choose)(const af_gene_choice *choice, bool is_variant, annfeed_error *error);
    bool is_variant;
} flavor;

static const flavor FLAVORS[] = {
    {"seurat_v3", af_choose_by_variance, false},
    {"seurat_v3_paper", af_choose_by_variance, true},
    {"seurat", af_choose_by_dispersion, false},
    {"cell_ranger", af_choose_by_dispersion, true},
};

static annfeed_status settle(annfeed_variable_genes_options *wanted, const flavor **found,
                             annfeed_error *error)
{
    const flavor *end = FLAVORS + AF_COUNT(FLAVORS);
    for (*found = FLAVORS; wanted->flavor && strcmp(wanted->flavor, (*found)->name) != 0;) {
        if (++*found == end)
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "the flavor must be seurat_v3, seurat_v3_paper, seurat or cell_ranger, "
                           "not '%s'",
                           wanted->flavor);
    }
    if ((*found)->choose == af_choose_by_variance && !wanted->loess.fit)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "the flavor %s needs loess, which comes with the Python package: pip "
                       "install 'annfeed[loess]', or choose the flavor seurat or cell_ranger",
                       (*found)->name);
    if ((*found)->choose == af_choose_by_variance && wanted->loess.is_ready &&
        !wanted->loess.is_ready(wanted->loess.context))
        return af_fail_interrupted(error);
    if (wanted->n_top_genes < 0 || !(wanted->span >= 0 && wanted->span <= 1))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "n_top_genes must be at least 1, and span between 0 and 1");
    wanted->n_top_genes = wanted->n_top_genes ? wanted->n_top_genes : 2000;
    wanted->span = wanted->span != 0 ? wanted->span : 0.3;
    wanted->normalize_total = wanted->normalize_total != 0 ? wanted->normalize_total : 1e4;
    return ANNFEED_OK;
}

annfeed_status annfeed_variable_genes(annfeed_source *source, const annfeed_stats_options *options,
                                      const annfeed_variable_genes_options *wanted,
                                      annfeed_statistics **statistics, annfeed_error *error)
{
    AF_TRY(AF_NEW(*statistics, 1, error));
    af_study study;
    af_gene_choice choice = {&study, wanted ? *wanted : (annfeed_variable_genes_options){0},
                             source->codes != NULL, .table = *statistics};
    const flavor *way;
    annfeed_status status;
    AF_CHECK(af_study_open(&study, source, options, error));
    AF_CHECK(settle(&choice.wanted, &way, error));
    AF_CHECK(af_find_groups(&study, error));
    AF_CHECK(AF_NEW(choice.ranking, study.genes, error));
    AF_CHECK(AF_NEW(choice.numbers, af_max(3 * study.genes, study.group_count), error));
    choice.table->row_count = study.genes;
    AF_CHECK(af_statistics_add(choice.table, "highly_variable", ANNFEED_BOOL,
                               (void *)&choice.is_chosen, error));
    status = way->choose(&choice, way->is_variant, error);
done:
    free(choice.ranking);
    free(choice.numbers);
    af_study_free(&study);
    return af_statistics_finish(status, statistics);
}
