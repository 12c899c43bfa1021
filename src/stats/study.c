#include "stats/study.h"

#include "base/system.h"

enum {
    REPORT_NANOSECONDS = 100000000
};

annfeed_status af_study_open(af_study *study, annfeed_source *source,
                             const annfeed_stats_options *options, annfeed_error *error)
{
    const annfeed_matrix *about = &source->x.about;
    const char *label = source->x.parts[0].matrix->label;
    *study = (af_study){source, options ? *options : (annfeed_stats_options){0},
                        .end_row = about->shape[0], .genes = about->shape[1], .passes_expected = 1};
    if (about->ndim != 2 || af_dtype_kind(about->dtype) == 'c' || study->genes > INT32_MAX)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: statistics need a matrix of real numbers, with two dimensions and "
                       "fewer than 2^31 columns; choose another",
                       label);
    return af_measured_find(source, &study->reader, &study->measured, error);
}

void af_study_free(af_study *study)
{
    af_reader_free(&study->reader);
    af_measured_free(&study->measured);
    af_buffer_free(&study->numbers);
    af_buffer_free(&study->keys);
    af_buffer_free(&study->outliers.list);
    free(study->n_measured);
}

int64_t af_study_count(const af_study *study, int64_t first, int64_t end)
{
    int64_t count = 0;
    for (int64_t row = first; row < end; row++)
        count += af_study_takes(study, row);
    return count;
}

int64_t af_study_list(const af_study *study, int64_t *next, int64_t end, int64_t most,
                      int64_t *rows)
{
    int64_t count = 0;
    for (; *next < end && count < most; ++*next) {
        if (af_study_takes(study, *next))
            rows[count++] = *next;
    }
    return count;
}

annfeed_status af_study_read_sets(af_study *study, const int64_t *rows, int64_t count,
                                  annfeed_error *error)
{
    AF_TRY(af_buffer_resize_items(&study->numbers, count, sizeof(int32_t), error));
    return af_measured_of_rows(&study->reader, &study->measured, rows, count,
                               (int32_t *)study->numbers.data, error);
}

annfeed_status af_fail_interrupted(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CANCELLED, "interrupted");
}

annfeed_status af_study_report(af_study *study, const char *stage, int64_t row,
                               double share_of_pass, annfeed_error *error)
{
    const annfeed_observer *observer = &study->options.observer;
    int64_t now = af_nanoseconds();
    if (!observer->progress || now < study->next_report)
        return ANNFEED_OK;
    study->next_report = now + REPORT_NANOSECONDS;
    annfeed_progress progress = {stage, row, study->end_row,
                                 (study->passes_done + share_of_pass) / study->passes_expected};
    return observer->progress(observer->context, &progress) ? ANNFEED_OK
                                                            : af_fail_interrupted(error);
}
