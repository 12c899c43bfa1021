/* The flavours seurat and cell_ranger: a gene's variance over its mean, set against that of genes
 * with about the same mean. */
#include <math.h>

#include "stats/variable/input_checks.h"
#include "stats/variable/ranking.h"

#define LEAST_MEAN 1e-12
#define MAD_OF_NORMAL 0.6744897501960817

enum {
    BINS = 20
};

typedef struct {
    double mean;
    double dispersion;
    double score;
    int bin; /* -1 for a gene that is not compared */
} gene_entry;

/* Returns how many genes are compared, whose means are then in the choice's numbers. */
static int64_t describe(const af_gene_choice *choice, const af_moments *moments,
                        const int64_t *rows, bool as_cell_ranger, gene_entry *genes)
{
    int64_t count = 0;
    for (int64_t i = 0; i < choice->study->genes; i++) {
        double absent = rows[i] < 2 ? NAN : 0;
        genes[i] = (gene_entry){absent, absent, absent, -1};
        if (rows[i] < 2 || (choice->has_batches && moments[i].count == 0))
            continue;
        af_summary summary = af_summarize(&moments[i], rows[i]);
        double mean = summary.mean == 0 ? LEAST_MEAN : summary.mean;
        double ratio = summary.variance / mean;
        genes[i] = as_cell_ranger ? (gene_entry){mean, ratio, NAN, 0}
                                  : (gene_entry){log1p(mean), ratio > 0 ? log(ratio) : NAN, NAN, 0};
        choice->numbers[count++] = genes[i].mean;
    }
    return count;
}

/* Equal steps, or else every fifth percentile from the tenth. */
static double upper_edge(const double *means, int64_t count, int bin, bool as_cell_ranger)
{
    if (!as_cell_ranger)
        return means[0] + (bin + 1) * ((means[count - 1] - means[0]) / BINS);
    double place = (double)(count - 1) * ((10 + 5 * bin) / 100.0);
    int64_t below = (int64_t)place, above = af_min(below + 1, count - 1);
    return means[below] + (means[above] - means[below]) * (place - (double)below);
}

static void assign_bins(const af_gene_choice *choice, int64_t count, bool as_cell_ranger,
                        gene_entry *genes)
{
    af_sort_numbers(choice->numbers, count);
    for (int bin = 0; count > 0 && bin + 1 < BINS; bin++) {
        double edge = upper_edge(choice->numbers, count, bin, as_cell_ranger);
        for (int64_t i = 0; i < choice->study->genes; i++)
            genes[i].bin += genes[i].bin == bin && genes[i].mean > edge;
    }
}

typedef struct {
    double centre;
    double spread;
} scale;

static scale by_median(double *values, int64_t count)
{
    double centre = af_median(values, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = fabs(values[i] - centre);
    return (scale){centre, af_median(values, count) / MAD_OF_NORMAL};
}

/* A gene that is alone in its bin scores 1. */
static scale by_mean(const double *values, int64_t count)
{
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++)
        sum += values[i];
    double centre = sum / (double)count;
    for (int64_t i = 0; i < count; i++)
        squares += (values[i] - centre) * (values[i] - centre);
    return count < 2 ? (scale){0, centre} : (scale){centre, sqrt(squares / (double)(count - 1))};
}

static void score_bin(const af_gene_choice *choice, int bin, bool as_cell_ranger, gene_entry *genes)
{
    int64_t count = 0;
    gene_entry *end = genes + choice->study->genes;
    for (const gene_entry *gene = genes; gene < end; gene++) {
        if (gene->bin == bin && !isnan(gene->dispersion))
            choice->numbers[count++] = gene->dispersion;
    }
    scale usual =
        as_cell_ranger ? by_median(choice->numbers, count) : by_mean(choice->numbers, count);
    for (gene_entry *gene = genes; gene < end; gene++) {
        if (gene->bin == bin)
            gene->score = (gene->dispersion - usual.centre) / usual.spread;
    }
}

/* Counts the batch for its top genes, and for those that tie with the last of them. */
static void vote(const af_gene_choice *choice, const gene_entry *genes, int64_t *votes)
{
    int64_t count = 0;
    for (int64_t i = 0; i < choice->study->genes; i++) {
        if (genes[i].bin >= 0 && !isnan(genes[i].score))
            choice->numbers[count++] = genes[i].score;
    }
    af_sort_numbers(choice->numbers, count);
    int64_t last = af_max(count - choice->wanted.n_top_genes, 0);
    for (int64_t i = 0; count > 0 && i < choice->study->genes; i++)
        votes[i] += genes[i].bin >= 0 && genes[i].score >= choice->numbers[last];
}

/* Adds a column with the mean of a member of the entries, over the batches in which it is known. */
static annfeed_status add_mean(const af_gene_choice *choice, const char *name,
                               const gene_entry *entries, size_t member, double **means,
                               annfeed_error *error)
{
    const af_study *study = choice->study;
    AF_TRY(af_statistics_add(choice->table, name, ANNFEED_FLOAT64, (void *)means, error));
    for (int64_t gene = 0; gene < study->genes; gene++) {
        double sum = 0, known = 0;
        for (int64_t i = gene; i < study->group_count * study->genes; i += study->genes) {
            double value = *(const double *)((const uint8_t *)&entries[i] + member);
            sum += isnan(value) ? 0 : value;
            known += !isnan(value);
        }
        (*means)[gene] = sum / known;
    }
    return ANNFEED_OK;
}

/* A batch of cells that all lack the modality is none. */
static int64_t count_batches(const af_study *study)
{
    int64_t count = 0;
    for (int64_t batch = 0; batch < study->group_count; batch++) {
        bool has_cells = false;
        for (int64_t gene = 0; gene < study->genes && !has_cells; gene++)
            has_cells = study->n_measured[batch * study->genes + gene] > 0;
        count += has_cells;
    }
    return count;
}

static annfeed_status merge_batches(const af_gene_choice *choice, const gene_entry *entries,
                                    const int64_t *votes, annfeed_error *error)
{
    const af_study *study = choice->study;
    double *column;
    AF_TRY(add_mean(choice, "means", entries, offsetof(gene_entry, mean), &column, error));
    AF_TRY(
        add_mean(choice, "dispersions", entries, offsetof(gene_entry, dispersion), &column, error));
    AF_TRY(
        add_mean(choice, "dispersions_norm", entries, offsetof(gene_entry, score), &column, error));
    if (!choice->has_batches) {
        for (int64_t gene = 0; gene < study->genes; gene++)
            choice->is_chosen[gene] = votes[gene] > 0;
        return ANNFEED_OK;
    }
    int64_t *batches;
    bool *in_all;
    AF_TRY(af_statistics_add(choice->table, "highly_variable_nbatches", ANNFEED_INT64,
                             (void *)&batches, error));
    AF_TRY(af_statistics_add(choice->table, "highly_variable_intersection", ANNFEED_BOOL,
                             (void *)&in_all, error));
    int64_t all = af_max(count_batches(study), 1);
    for (int64_t gene = 0; gene < study->genes; gene++) {
        batches[gene] = votes[gene];
        in_all[gene] = votes[gene] == all;
        choice->ranking[gene] = (af_ranked_gene){(double)-votes[gene], -column[gene], gene};
    }
    af_choose_first(choice);
    return ANNFEED_OK;
}

annfeed_status af_choose_by_dispersion(const af_gene_choice *choice, bool as_cell_ranger,
                                       annfeed_error *error)
{
    af_study *study = choice->study;
    af_pass_settings settings = {.normalize_total = choice->wanted.normalize_total,
                                 .log1p = as_cell_ranger};
    af_moments *moments = NULL;
    gene_entry *entries = NULL;
    int64_t *votes = NULL;
    annfeed_status status;
    AF_CHECK(AF_NEW(entries, study->group_count * study->genes, error));
    AF_CHECK(AF_NEW(votes, study->genes, error));
    AF_CHECK(af_find_moments(study, settings, &moments, error));
    AF_CHECK(af_check_counts(study, moments, error));
    AF_CHECK(af_warn_of_sampled_fractions(study, error));
    for (int64_t batch = 0, first = 0; batch < study->group_count; batch++, first += study->genes) {
        gene_entry *genes = entries + first;
        int64_t count =
            describe(choice, moments + first, study->n_measured + first, as_cell_ranger, genes);
        assign_bins(choice, count, as_cell_ranger, genes);
        for (int bin = 0; bin < BINS; bin++)
            score_bin(choice, bin, as_cell_ranger, genes);
        vote(choice, genes, votes);
    }
    status = merge_batches(choice, entries, votes, error);
done:
    free(moments);
    free(entries);
    free(votes);
    return status;
}
