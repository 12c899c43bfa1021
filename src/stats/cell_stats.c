/* annfeed_cell_stats. A pass gives each row's genes, its total and its sum in each set. */
#include <math.h>

#include "stats/tally.h"

enum {
    GENES,
    TOTAL,
    FIRST_SET,
    BLOCK_ROWS = 4096,
};

static void add(const af_share *share)
{
    int64_t sets = share->pass->settings.width;
    af_value_block block;
    for (const af_grouped_row *row = share->rows; row < share->rows + share->row_count; row++) {
        double *sums =
            (double *)share->result + (share->rows_before + row->row) * (FIRST_SET + sets);
        af_stretch stretch = af_share_of_row(share, row->row);
        while (af_take_values(share->x, &stretch, &block)) {
            double total = 0;
            for (int64_t i = 0; i < block.count; i++)
                total += block.values[i];
            sums[GENES] += (double)block.count;
            sums[TOTAL] += total;
            for (int64_t set = 0; set < sets; set++) {
                const uint8_t *members = share->pass->guide.data + set * share->study->genes;
                for (int64_t i = 0; i < block.count; i++) {
                    if (members[block.genes[i]])
                        sums[FIRST_SET + set] += block.values[i];
                }
            }
        }
    }
}

static size_t guide_bytes(const af_study *study, const af_pass *pass)
{
    return (size_t)(pass->settings.width * study->genes);
}

static size_t result_bytes(const af_study *study, const af_pass *pass, int64_t rows)
{
    (void)study;
    return (size_t)(rows * (FIRST_SET + pass->settings.width)) * sizeof(double);
}

const af_tally af_cells_tally = {"summing", .by_rows = true, .guide_bytes = guide_bytes,
                                 .result_bytes = result_bytes, .add = add};

/* Sets `verdict` to 1 if that set of measured genes has one of the members, or without
 * members any gene, and else to -1. */
static annfeed_status judge_set(af_study *study, int32_t number, const uint8_t *members,
                                int8_t *verdict, annfeed_error *error)
{
    const uint8_t *has;
    AF_TRY(af_measured_genes(&study->reader, &study->measured, number, &has, error));
    *verdict = -1;
    for (int64_t gene = 0; gene < study->genes; gene++) {
        if (has[gene] && (!members || members[gene]))
            *verdict = 1;
    }
    return ANNFEED_OK;
}

static annfeed_status blank_unmeasured(af_study *study, const uint8_t *members, double *values,
                                       annfeed_error *error)
{
    int8_t *verdicts;
    AF_TRY(AF_NEW(verdicts,
                  (size_t)af_measured_set_count(&study->measured) + study->measured.part_count,
                  error));
    annfeed_status status = ANNFEED_OK;
    for (int64_t next = 0; next < study->end_row;) {
        int64_t rows[BLOCK_ROWS];
        int64_t count = af_study_list(study, &next, study->end_row, BLOCK_ROWS, rows);
        AF_CHECK(af_study_read_sets(study, rows, count, error));
        for (int64_t i = 0; i < count; i++, values++) {
            int32_t number = ((const int32_t *)study->numbers.data)[i];
            if (verdicts[number] == 0)
                AF_CHECK(judge_set(study, number, members, &verdicts[number], error));
            if (verdicts[number] < 0)
                *values = NAN;
        }
    }
done:
    free(verdicts);
    return status;
}

static annfeed_status write_columns(af_study *study, annfeed_gene_sets sets, const double *sums,
                                    annfeed_statistics *table, annfeed_error *error)
{
    int64_t width = FIRST_SET + (int64_t)sets.names.count, *genes;
    double *totals, *percents;
    AF_TRY(af_statistics_add(table, "n_genes", ANNFEED_INT64, (void *)&genes, error));
    AF_TRY(af_statistics_add(table, "total_counts", ANNFEED_FLOAT64, (void *)&totals, error));
    for (int64_t row = 0; row < table->row_count; row++) {
        genes[row] = (int64_t)sums[row * width + GENES];
        totals[row] = sums[row * width + TOTAL];
    }
    if (study->measured.varies)
        AF_TRY(blank_unmeasured(study, NULL, totals, error));
    for (int64_t set = 0; set < width - FIRST_SET; set++) {
        char *name;
        AF_TRY(AF_KEEP(name, af_format("pct_%s", sets.names.names[set]), error));
        annfeed_status status =
            af_statistics_add(table, name, ANNFEED_FLOAT64, (void *)&percents, error);
        free(name);
        AF_TRY(status);
        for (int64_t row = 0; row < table->row_count; row++)
            percents[row] = 100 * sums[row * width + FIRST_SET + set] / totals[row];
        AF_TRY(blank_unmeasured(study, sets.members + set * study->genes, percents, error));
    }
    return ANNFEED_OK;
}

annfeed_status annfeed_cell_stats(annfeed_source *source, const annfeed_stats_options *options,
                                  const annfeed_gene_sets *sets, annfeed_statistics **statistics,
                                  annfeed_error *error)
{
    AF_TRY(AF_NEW(*statistics, 1, error));
    annfeed_gene_sets given = sets ? *sets : (annfeed_gene_sets){0};
    af_study study;
    double *sums = NULL;
    annfeed_status status;
    AF_CHECK(af_study_open(&study, source, options, error));
    af_pass pass = {{AF_PASS_CELLS, .width = (int64_t)given.names.count},
                    {given.members, given.names.count * (size_t)study.genes}};
    int64_t rows = (*statistics)->row_count = af_study_count(&study, 0, study.end_row);
    AF_CHECK(AF_NEW(sums, result_bytes(&study, &pass, rows) / sizeof *sums, error));
    AF_CHECK(af_run_pass(&study, &pass, sums, error));
    status = write_columns(&study, given, sums, *statistics, error);
done:
    free(sums);
    af_study_free(&study);
    return af_statistics_finish(status, statistics);
}
