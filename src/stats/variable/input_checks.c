#include "stats/variable/input_checks.h"

#include <math.h>

#include "parallel/parallel.h"

enum {
    SAMPLED_ROWS = 64
};

annfeed_status af_check_counts(const af_study *study, const af_moments *moments,
                               annfeed_error *error)
{
    for (int64_t i = 0; i < study->group_count * study->genes; i++) {
        double sum = af_summarize(&moments[i], study->n_measured[i]).sum;
        if (!isfinite(moments[i].squares) || (moments[i].count > 0 && sum <= 0))
            return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                           "%s: variable genes are found from counts, but some values are "
                           "negative or not finite; choose the matrix that holds the counts",
                           study->source->x.parts[0].matrix->label);
    }
    return ANNFEED_OK;
}

static void warn(const af_study *study)
{
    af_notify(&study->options.observer, true,
              "%s: variable genes are found from counts, but some values are not whole numbers",
              study->source->x.parts[0].matrix->label);
}

void af_warn_of_fractions(const af_study *study, const af_moments *moments)
{
    bool are_whole = true;
    for (int64_t i = 0; i < study->group_count * study->genes; i++) {
        double sum = af_summarize(&moments[i], study->n_measured[i]).sum;
        are_whole &= sum == floor(sum);
    }
    if (!are_whole)
        warn(study);
}

/* The NaN of a gene that was not measured is none. */
static bool has_fraction(const annfeed_matrix *x)
{
    double value = 0;
    for (size_t i = 0; i < (size_t)x->nnz && !(value > floor(value)); i++)
        af_cast((const uint8_t *)x->values + i * annfeed_dtype_size(x->dtype), x->dtype, &value,
                ANNFEED_FLOAT64, 1);
    return value > floor(value);
}

annfeed_status af_warn_of_sampled_fractions(const af_study *study, annfeed_error *error)
{
    int64_t rows[SAMPLED_ROWS], count = 0;
    int64_t step = af_divide_up(study->end_row - study->first_row, SAMPLED_ROWS);
    for (int64_t first = study->first_row; first < study->end_row; first += step)
        count += af_study_list(study, &(int64_t){first}, af_min(first + step, study->end_row), 1,
                               rows + count);
    if (count == 0 || af_dtype_kind(study->source->x.about.dtype) != 'f')
        return ANNFEED_OK;
    annfeed_loader *loader = NULL;
    annfeed_epoch *epoch = NULL;
    annfeed_batch *batch = NULL;
    annfeed_loader_options options = {.threads = study->options.threads, .buffered_io = true};
    annfeed_status status;
    AF_CHECK(annfeed_loader_create(study->source, &options, &loader, error));
    AF_CHECK(annfeed_epoch_begin(loader, NULL, &epoch, error));
    AF_CHECK(annfeed_epoch_submit(epoch, rows, &count, 1, error));
    AF_CHECK(annfeed_epoch_next(epoch, &batch, error));
    if (has_fraction(annfeed_batch_matrix(batch)))
        warn(study);
done:
    annfeed_batch_free(batch);
    annfeed_epoch_free(epoch);
    annfeed_loader_free(loader);
    return status;
}
