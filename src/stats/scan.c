#include "stats/scan.h"

#include "load/count_sink.h"
#include "load/window_slot.h"

#define BATCH_BYTES (32 * AF_MIB)
#define WAIT_SECONDS 0.1

enum {
    WINDOW_BATCHES = 4,
    LEAST_SECTION_ROWS = 1 << 15,
    MOST_SECTIONS = 256,
    MOST_PARTS_BY_GENE = 16, /* more would leave each too few values of a row */
};

struct af_scan {
    af_study *study;
    const af_tally *tally;
    annfeed_loader *loader;
    annfeed_epoch *epoch;
    int64_t batch_rows;
    int64_t next_row; /* to be submitted */
    int64_t reached;  /* the row after the last that was added */
    af_share whole;
    af_count_tables *counts; /* for each thread, if rows of counts go there */
    af_latch added;
    bool has_added; /* to this section's result */
    int64_t window[WINDOW_BATCHES * AF_TALLY_ROWS];
    af_grouped_row rows[AF_TALLY_ROWS];
};

int64_t af_section_rows(const af_study *study)
{
    return af_max(af_divide_up(study->source->x.about.shape[0], MOST_SECTIONS), LEAST_SECTION_ROWS);
}

static void take_counts(void *context, const af_reader *reader, const af_annotations *window,
                        int64_t position, const af_row_slot *row)
{
    const af_scan *scan = context;
    int64_t group = af_group_of_row(scan->study, window, position);
    if (group >= 0)
        af_counts_add_row(&scan->counts[reader - scan->epoch->readers], group, row);
}

static annfeed_status prepare_counts(af_scan *scan, const af_pass *pass, annfeed_error *error)
{
    if (!scan->tally->count_sums || pass->settings.notes_range ||
        pass->settings.missing_value > 0 || !af_counts_fit(scan->study) ||
        !af_can_sink_counts(scan->loader))
        return ANNFEED_OK;
    scan->loader->sink = (af_count_sink){take_counts, scan};
    AF_TRY(AF_NEW(scan->counts, scan->loader->options.threads, error));
    for (int i = 0; i < scan->loader->options.threads; i++) {
        scan->counts[i].study = scan->study;
        scan->counts[i].limits = pass->guide.size ? (const double *)pass->guide.data : NULL;
        AF_TRY(af_counts_prepare(&scan->counts[i], error));
    }
    return ANNFEED_OK;
}

annfeed_status af_scan_begin(af_study *study, const af_pass *pass, const af_tally *tally,
                             af_scan **scan, annfeed_error *error)
{
    AF_TRY(AF_NEW(*scan, 1, error));
    af_scan *self = *scan;
    self->study = study;
    self->tally = tally;
    self->next_row = self->reached = study->first_row;
    self->whole = (af_share){study, pass, .rows = self->rows, .end_gene = study->genes};
    af_latch_init(&self->added);
    annfeed_loader_options options = {.threads = study->options.threads,
                                      .canonical = true,
                                      .normalize_total = pass->settings.normalize_total,
                                      .log1p = pass->settings.log1p,
                                      .narrow = true};
    AF_TRY(annfeed_loader_create(study->source, &options, &self->loader, error));
    self->batch_rows =
        af_min(af_divide_up(BATCH_BYTES, self->loader->mean_row_bytes), AF_TALLY_ROWS);
    self->whole.parts =
        af_min(self->loader->options.threads, tally->by_rows ? AF_TALLY_ROWS : MOST_PARTS_BY_GENE);
    AF_TRY(prepare_counts(self, pass, error));
    return annfeed_epoch_begin(self->loader, NULL, &self->epoch, error);
}

/* No window holds rows of two sections. */
static annfeed_status submit_windows(af_scan *scan, annfeed_error *error)
{
    int64_t section = af_section_rows(scan->study), last = scan->study->end_row;
    while (scan->next_row < last && annfeed_epoch_has_room(scan->epoch)) {
        int64_t end = af_min((scan->next_row / section + 1) * section, last);
        int64_t count = af_study_list(scan->study, &scan->next_row, end,
                                      WINDOW_BATCHES * scan->batch_rows, scan->window);
        int64_t sizes[WINDOW_BATCHES], batches = 0;
        for (; count > 0; count -= sizes[batches++])
            sizes[batches] = af_min(count, scan->batch_rows);
        AF_TRY(annfeed_epoch_submit(scan->epoch, scan->window, sizes, batches, error));
    }
    return ANNFEED_OK;
}

static annfeed_status next_batch(af_scan *scan, annfeed_batch **batch, annfeed_error *error)
{
    AF_TRY(submit_windows(scan, error));
    do
        AF_TRY(af_study_report(scan->study, scan->tally->stage, scan->reached,
                               (double)scan->reached / (double)scan->study->end_row, error));
    while (!annfeed_epoch_wait(scan->epoch, WAIT_SECONDS));
    return annfeed_epoch_next(scan->epoch, batch, error);
}

/* Dense rows hold NaN there, which a tally would take for a value. */
static annfeed_status zero_unmeasured(af_study *study, const annfeed_batch *batch,
                                      annfeed_error *error)
{
    const annfeed_matrix *x = annfeed_batch_matrix(batch);
    if (x->layout != ANNFEED_DENSE || af_dtype_kind(x->dtype) != 'f')
        return ANNFEED_OK;
    AF_TRY(af_study_read_sets(study, annfeed_batch_rows(batch), x->shape[0], error));
    size_t size = annfeed_dtype_size(x->dtype), genes = (size_t)study->genes;
    for (size_t row = 0; row < (size_t)x->shape[0]; row++) {
        const uint8_t *has;
        AF_TRY(af_measured_genes(&study->reader, &study->measured,
                                 ((const int32_t *)study->numbers.data)[row], &has, error));
        const uint8_t *lacking = memchr(has, 0, genes);
        for (size_t gene = lacking ? (size_t)(lacking - has) : genes; gene < genes; gene++) {
            if (!has[gene])
                memset((uint8_t *)x->values + (row * genes + gene) * size, 0, size);
        }
    }
    return ANNFEED_OK;
}

static int compare_rows(const void *a, const void *b)
{
    const af_grouped_row *first = a, *second = b;
    int64_t difference =
        first->group != second->group ? first->group - second->group : first->row - second->row;
    return (difference > 0) - (difference < 0);
}

static void sort_rows(af_scan *scan, const annfeed_batch *batch)
{
    int64_t count = 0;
    for (int64_t row = 0; row < scan->whole.x->shape[0]; row++) {
        int64_t group = af_group_of_row(scan->study, batch->annotations, batch->offset + row);
        if (group >= 0)
            scan->rows[count++] = (af_grouped_row){group, row};
    }
    if (scan->study->group_count > 1)
        qsort(scan->rows, (size_t)count, sizeof *scan->rows, compare_rows);
    scan->whole.row_count = count;
}

static void add_part(void *context, int64_t part, int thread)
{
    (void)thread;
    const af_scan *scan = context;
    af_share share = scan->whole;
    share.part = part;
    if (scan->tally->by_rows) {
        int64_t first = share.row_count * part / share.parts;
        share.rows += first;
        share.row_count = share.row_count * (part + 1) / share.parts - first;
    } else {
        share.first_gene = af_first_gene_of_part(share.x, part, share.parts);
        share.end_gene = af_first_gene_of_part(share.x, part + 1, share.parts);
    }
    scan->tally->add(&share);
}

static void finish_parts(void *context, int thread)
{
    (void)thread;
    af_latch_open(&((af_scan *)context)->added);
}

static annfeed_status add_batch(af_scan *scan, const annfeed_batch *batch, annfeed_error *error)
{
    scan->whole.x = annfeed_batch_matrix(batch);
    AF_TRY(zero_unmeasured(scan->study, batch, error));
    if (scan->whole.x->nnz > 0) {
        scan->has_added = true;
        sort_rows(scan, batch);
        af_job job = {add_part, finish_parts, scan, scan->whole.parts, .priority = -1};
        af_latch_close(&scan->added);
        af_pool_submit(scan->epoch->pool, &job);
        (void)af_latch_wait(&scan->added, INT64_MAX / 2);
    }
    int64_t count = scan->whole.x->shape[0];
    scan->whole.rows_before += count;
    scan->reached = annfeed_batch_rows(batch)[count - 1] + 1;
    return ANNFEED_OK;
}

annfeed_status af_scan_section(af_scan *scan, int64_t rows, void *result, annfeed_error *error)
{
    scan->whole.result = result;
    scan->has_added = false;
    for (scan->whole.rows_before = 0; scan->whole.rows_before < rows;) {
        annfeed_batch *batch;
        AF_TRY(next_batch(scan, &batch, error));
        annfeed_status status = add_batch(scan, batch, error);
        annfeed_batch_free(batch);
        AF_TRY(status);
    }
    return ANNFEED_OK;
}

bool af_scan_has_added(const af_scan *scan)
{
    return scan->has_added;
}

void af_scan_finish(af_scan *scan, void *result)
{
    af_outliers *outliers = &scan->study->outliers;
    outliers->are_complete = outliers->are_wanted && scan->counts;
    for (int i = 0; scan->counts && i < scan->loader->options.threads; i++)
        af_counts_collect(&scan->counts[i], scan->tally->count_sums(scan->study, result), outliers);
}

void af_scan_free(af_scan *scan)
{
    if (!scan)
        return;
    annfeed_epoch_free(scan->epoch);
    for (int i = 0; scan->counts && i < scan->loader->options.threads; i++)
        af_counts_free(&scan->counts[i]);
    free(scan->counts);
    annfeed_loader_free(scan->loader);
    af_latch_destroy(&scan->added);
    free(scan);
}
