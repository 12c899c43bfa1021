/* A pass over the rows, section by section, in this process or on workers. */
#include "stats/scan.h"

static const af_tally *const TALLIES[AF_PASS_KINDS] = {&af_moments_tally, &af_histograms_tally,
                                                       &af_cells_tally};

/* A job is this, the groups' keys, and the guide. */
typedef struct {
    char version[16];
    af_pass_settings settings;
    int64_t rows;
    int64_t genes;
    int64_t group_count;
} job_header;

static annfeed_status send_job(const af_study *study, const af_pass *pass, annfeed_error *error)
{
    const annfeed_stats_runner *runner = &study->options.runner;
    job_header header = {ANNFEED_VERSION, pass->settings, study->end_row, study->genes,
                         study->group_count};
    af_buffer job = {0};
    annfeed_status status;
    AF_CHECK(af_buffer_append(&job, &header, sizeof header, error));
    AF_CHECK(af_buffer_append(&job, study->keys.data, study->keys.size, error));
    AF_CHECK(af_buffer_append(&job, pass->guide.data, pass->guide.size, error));
    if (!runner->begin(runner->context, job.data, job.size, af_section_rows(study)))
        status = af_fail_interrupted(error);
done:
    af_buffer_free(&job);
    return status;
}

annfeed_status af_run_pass(af_study *study, const af_pass *pass, void *result, annfeed_error *error)
{
    const af_tally *tally = TALLIES[pass->settings.kind];
    const annfeed_stats_runner *runner = &study->options.runner;
    void (*merge)(void *, const void *, size_t) =
        runner->begin || !tally->is_exact ? tally->merge : NULL;
    uint8_t *total = result, *section = NULL;
    af_scan *scan = NULL;
    annfeed_status status;
    AF_CHECK(runner->begin ? send_job(study, pass, error)
                           : af_scan_begin(study, pass, tally, &scan, error));
    if (merge)
        AF_CHECK(AF_NEW(section, tally->result_bytes(study, pass, 0), error));
    for (int64_t first = 0, end; first < study->end_row; first = end) {
        end = af_min(first + af_section_rows(study), study->end_row);
        int64_t rows = af_study_count(study, first, end);
        size_t bytes = tally->result_bytes(study, pass, rows);
        uint8_t *target = section ? section : total;
        if (scan)
            AF_CHECK(af_scan_section(scan, rows, target, error));
        else if (!runner->take(runner->context, target, bytes))
            AF_CHECK(af_fail_interrupted(error));
        if (merge && (!scan || af_scan_has_added(scan))) {
            merge(total, section, bytes);
            memset(section, 0, bytes);
        }
        total += tally->merge ? 0 : bytes;
        AF_CHECK(
            af_study_report(study, tally->stage, end, (double)end / (double)study->end_row, error));
    }
    if (scan)
        af_scan_finish(scan, result);
    study->passes_done++;
done:
    af_scan_free(scan);
    free(section);
    return status;
}

/* `guide` takes a copy, as the job's bytes need not be aligned. */
static annfeed_status read_job(af_study *study, annfeed_values job, af_pass *pass, af_buffer *guide,
                               annfeed_error *error)
{
    job_header header = {0};
    size_t size = (size_t)job.length;
    if (size >= sizeof header)
        memcpy(&header, job.data, sizeof header);
    size_t keys = (size_t)header.group_count * sizeof(int64_t);
    bool fits = strncmp(header.version, ANNFEED_VERSION, sizeof header.version) == 0 &&
                header.settings.kind < AF_PASS_KINDS && header.rows == study->end_row &&
                header.genes == study->genes && keys <= size - sizeof header;
    if (fits) {
        const uint8_t *rest = (const uint8_t *)job.data + sizeof header;
        AF_TRY(af_buffer_append(&study->keys, rest, keys, error));
        AF_TRY(af_buffer_append(guide, rest + keys, size - sizeof header - keys, error));
        study->group_count = header.group_count;
        *pass = (af_pass){header.settings, af_buffer_bytes(guide)};
        fits = guide->size == TALLIES[header.settings.kind]->guide_bytes(study, pass);
    }
    return fits ? ANNFEED_OK
                : af_fail(error, ANNFEED_ERROR_MISMATCH,
                          "%s: a worker has other data or another version of annfeed; give all "
                          "workers the same",
                          study->source->x.parts[0].matrix->label);
}

annfeed_status annfeed_stats_section(annfeed_source *source, const annfeed_stats_options *options,
                                     annfeed_values job, int64_t first_row,
                                     annfeed_statistics **result, annfeed_error *error)
{
    AF_TRY(AF_NEW(*result, 1, error));
    af_study study;
    af_pass pass = {0};
    af_buffer guide = {0};
    af_scan *scan = NULL;
    uint8_t *bytes;
    annfeed_status status;
    AF_CHECK(af_study_open(&study, source, options, error));
    AF_CHECK(read_job(&study, job, &pass, &guide, error));
    if (first_row < 0 || first_row >= study.end_row || first_row % af_section_rows(&study) != 0)
        AF_CHECK(af_fail(error, ANNFEED_ERROR_ARGUMENT, "no section starts at that row"));
    const af_tally *tally = TALLIES[pass.settings.kind];
    study.first_row = first_row;
    study.end_row = af_min(first_row + af_section_rows(&study), study.end_row);
    int64_t rows = af_study_count(&study, first_row, study.end_row);
    (*result)->row_count = (int64_t)tally->result_bytes(&study, &pass, rows);
    AF_CHECK(af_statistics_add(*result, "result", ANNFEED_UINT8, (void *)&bytes, error));
    AF_CHECK(af_scan_begin(&study, &pass, tally, &scan, error));
    AF_CHECK(af_scan_section(scan, rows, bytes, error));
    af_scan_finish(scan, bytes);
done:
    af_scan_free(scan);
    af_buffer_free(&guide);
    af_study_free(&study);
    return af_statistics_finish(status, result);
}
