/* The flavours seurat_v3 and seurat_v3_paper: a gene's variance after its counts are standardised
 * by the deviation that is usual for its mean, with outliers cut down. */
#include <math.h>

#include "parallel/parallel.h"
#include "stats/variable/input_checks.h"
#include "stats/variable/ranking.h"

/* Each has an entry for each batch and gene. */
typedef struct {
    af_moments *plain;
    af_moments *clipped;
    double *usual; /* variances */
    double *limits;
    double *scores;
    double *ranks; /* NaN beyond the top genes */
} tables;

static annfeed_status fit_trend(const af_gene_choice *choice, const tables *all, int64_t batch,
                                annfeed_error *error)
{
    const af_study *study = choice->study;
    const annfeed_loess *loess = &choice->wanted.loess;
    int64_t first = batch * study->genes, end = first + study->genes, count = 0;
    double *x = choice->numbers, *y = x + study->genes, *fitted = y + study->genes;
    for (int64_t i = first; i < end; i++) {
        af_summary summary = af_summarize(&all->plain[i], study->n_measured[i]);
        if (summary.variance > 0) {
            x[count] = log10(summary.mean);
            y[count++] = log10(summary.variance);
        }
    }
    if (count > 0 && !loess->fit(loess->context, x, y, count, choice->wanted.span, fitted))
        return af_fail_interrupted(error);
    for (int64_t i = first; i < end; i++) {
        af_summary summary = af_summarize(&all->plain[i], study->n_measured[i]);
        all->usual[i] = summary.variance > 0 ? pow(10, *fitted++) : 1;
        all->limits[i] = summary.mean + sqrt(all->usual[i] * (double)study->n_measured[i]);
    }
    return ANNFEED_OK;
}

static void rank_batch(const af_gene_choice *choice, const tables *all, int64_t batch)
{
    const af_study *study = choice->study;
    for (int64_t gene = 0, i = batch * study->genes; gene < study->genes; gene++, i++) {
        int64_t rows = study->n_measured[i];
        af_summary clipped = af_summarize(&all->clipped[i], rows);
        double moved = clipped.mean - af_summarize(&all->plain[i], rows).mean;
        all->scores[i] =
            (clipped.variance + moved * moved * (double)rows / (double)(rows - 1)) / all->usual[i];
        choice->ranking[gene] = (af_ranked_gene){-all->scores[i], 0, gene};
    }
    af_rank_genes(choice->ranking, study->genes);
    for (int64_t rank = 0; rank < study->genes; rank++) {
        const af_ranked_gene *at = &choice->ranking[rank];
        bool is_top = rank < choice->wanted.n_top_genes && !isnan(at->first);
        all->ranks[batch * study->genes + at->gene] = is_top ? (double)rank : NAN;
    }
}

static annfeed_status merge_batches(const af_gene_choice *choice, const tables *all,
                                    bool as_in_paper, annfeed_error *error)
{
    const af_study *study = choice->study;
    annfeed_statistics *table = choice->table;
    double *ranks, *means, *variances, *scores;
    int64_t *batches = NULL;
    AF_TRY(
        af_statistics_add(table, "highly_variable_rank", ANNFEED_FLOAT64, (void *)&ranks, error));
    AF_TRY(af_statistics_add(table, "means", ANNFEED_FLOAT64, (void *)&means, error));
    AF_TRY(af_statistics_add(table, "variances", ANNFEED_FLOAT64, (void *)&variances, error));
    AF_TRY(af_statistics_add(table, "variances_norm", ANNFEED_FLOAT64, (void *)&scores, error));
    if (choice->has_batches)
        AF_TRY(af_statistics_add(table, "highly_variable_nbatches", ANNFEED_INT64, (void *)&batches,
                                 error));
    for (int64_t gene = 0; gene < study->genes; gene++) {
        af_moments pooled = {0};
        int64_t rows = 0, scored = 0, chosen = 0;
        for (int64_t i = gene; i < study->group_count * study->genes; i += study->genes) {
            af_moments_merge(&pooled, &all->plain[i]);
            rows += study->n_measured[i];
            scored += !isnan(all->scores[i]);
            scores[gene] += isnan(all->scores[i]) ? 0 : all->scores[i];
            if (!isnan(all->ranks[i]))
                choice->numbers[chosen++] = all->ranks[i];
        }
        af_summary summary = af_summarize(&pooled, rows);
        means[gene] = summary.mean;
        variances[gene] = summary.variance;
        scores[gene] /= (double)scored;
        ranks[gene] = af_median(choice->numbers, chosen);
        if (batches)
            batches[gene] = chosen;
        choice->ranking[gene] = as_in_paper ? (af_ranked_gene){(double)-chosen, ranks[gene], gene}
                                            : (af_ranked_gene){ranks[gene], (double)-chosen, gene};
    }
    af_choose_first(choice);
    return ANNFEED_OK;
}

annfeed_status af_choose_by_variance(const af_gene_choice *choice, bool as_in_paper,
                                     annfeed_error *error)
{
    af_study *study = choice->study;
    int64_t count = study->group_count * study->genes;
    tables all = {0};
    AF_TRY(AF_NEW(all.usual, 4 * count, error));
    all.limits = all.usual + count;
    all.scores = all.limits + count;
    all.ranks = all.scores + count;
    study->passes_expected = 2;
    study->outliers.are_wanted = true;
    annfeed_status status;
    AF_CHECK(af_find_moments(study, (af_pass_settings){0}, &all.plain, error));
    AF_CHECK(af_check_counts(study, all.plain, error));
    af_warn_of_fractions(study, all.plain);
    for (int64_t batch = 0; batch < study->group_count; batch++)
        AF_CHECK(fit_trend(choice, &all, batch, error));
    AF_CHECK(af_clip_moments(study, all.plain, all.limits, &all.clipped, error));
    for (int64_t batch = 0; batch < study->group_count; batch++)
        rank_batch(choice, &all, batch);
    status = merge_batches(choice, &all, as_in_paper, error);
done:
    free(all.plain);
    free(all.clipped);
    free(all.usual);
    return status;
}
