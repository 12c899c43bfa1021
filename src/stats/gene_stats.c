/* annfeed_gene_stats. */
#include "stats/moments.h"

static annfeed_status write_moments(const af_study *study, const af_moments *moments,
                                    annfeed_statistics *table, annfeed_error *error)
{
    int64_t *n_measured, *n_nonzero;
    double *sum, *mean, *variance;
    AF_TRY(af_statistics_add(table, "n_measured", ANNFEED_INT64, (void *)&n_measured, error));
    AF_TRY(af_statistics_add(table, "n_nonzero", ANNFEED_INT64, (void *)&n_nonzero, error));
    AF_TRY(af_statistics_add(table, "sum", ANNFEED_FLOAT64, (void *)&sum, error));
    AF_TRY(af_statistics_add(table, "mean", ANNFEED_FLOAT64, (void *)&mean, error));
    AF_TRY(af_statistics_add(table, "var", ANNFEED_FLOAT64, (void *)&variance, error));
    for (int64_t i = 0; i < table->row_count; i++) {
        n_measured[i] = study->n_measured[i] - moments[i].missing;
        af_summary summary = af_summarize(&moments[i], n_measured[i]);
        n_nonzero[i] = moments[i].count;
        sum[i] = summary.sum;
        mean[i] = summary.mean;
        variance[i] = summary.variance;
    }
    return ANNFEED_OK;
}

annfeed_status annfeed_gene_stats(annfeed_source *source, const annfeed_stats_options *options,
                                  const annfeed_gene_stats_options *wanted,
                                  annfeed_statistics **statistics, annfeed_error *error)
{
    *statistics = NULL;
    if (wanted && wanted->missing_value != 0 && (wanted->normalize_total != 0 || wanted->log1p))
        return af_fail(
            error, ANNFEED_ERROR_ARGUMENT,
            "missing_value is for values as they are stored: leave out normalize_total and log1p");
    AF_TRY(AF_NEW(*statistics, 1, error));
    af_pass_settings settings = {0};
    if (wanted)
        settings = (af_pass_settings){.normalize_total = wanted->normalize_total,
                                      .log1p = wanted->log1p,
                                      .missing_value = wanted->missing_value,
                                      .notes_range = wanted->median_nonzero};
    af_study study;
    af_moments *moments = NULL;
    annfeed_status status;
    AF_CHECK(af_study_open(&study, source, options, error));
    AF_CHECK(af_stack_stored_mark(&source->x, &settings.missing_value, error));
    AF_CHECK(af_find_groups(&study, error));
    AF_CHECK(af_list_groups(&study, *statistics, error));
    study.passes_expected += settings.notes_range ? af_median_passes(&study) : 0;
    AF_CHECK(af_find_moments(&study, settings, &moments, error));
    (*statistics)->row_count = study.group_count * study.genes;
    AF_CHECK(write_moments(&study, moments, *statistics, error));
    if (settings.notes_range) {
        double *medians;
        AF_CHECK(af_statistics_add(*statistics, "median_nonzero", ANNFEED_FLOAT64, (void *)&medians,
                                   error));
        status = af_find_medians(&study, settings, moments, medians, error);
    }
done:
    free(moments);
    af_study_free(&study);
    return af_statistics_finish(status, statistics);
}
