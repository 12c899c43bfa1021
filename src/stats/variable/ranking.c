#include "stats/variable/ranking.h"

#include <math.h>

static int compare_numbers(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    if (isnan(first) || isnan(second))
        return (isnan(first) != 0) - (isnan(second) != 0);
    return (first > second) - (first < second);
}

static int compare_genes(const void *a, const void *b)
{
    const af_ranked_gene *one = a, *other = b;
    int order = compare_numbers(&one->first, &other->first);
    order = order ? order : compare_numbers(&one->second, &other->second);
    return order ? order : (one->gene > other->gene) - (one->gene < other->gene);
}

void af_rank_genes(af_ranked_gene *genes, int64_t count)
{
    qsort(genes, (size_t)count, sizeof *genes, compare_genes);
}

void af_sort_numbers(double *numbers, int64_t count)
{
    qsort(numbers, (size_t)count, sizeof *numbers, compare_numbers);
}

double af_median(double *numbers, int64_t count)
{
    af_sort_numbers(numbers, count);
    return count ? (numbers[(count - 1) / 2] + numbers[count / 2]) / 2 : NAN;
}

static bool is_measured(const af_study *study, int64_t gene)
{
    for (int64_t batch = 0; batch < study->group_count; batch++) {
        if (study->n_measured[batch * study->genes + gene] > 1)
            return true;
    }
    return false;
}

void af_choose_first(const af_gene_choice *choice)
{
    af_rank_genes(choice->ranking, choice->study->genes);
    for (int64_t i = 0, left = choice->wanted.n_top_genes; i < choice->study->genes && left; i++) {
        int64_t gene = choice->ranking[i].gene;
        choice->is_chosen[gene] = is_measured(choice->study, gene);
        left -= choice->is_chosen[gene];
    }
}
