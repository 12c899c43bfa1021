#include "shuffle/choice/thresholds.h"

#include <inttypes.h>
#include <math.h>

#include "array/scatter.h"
#include "base/option_names.h"
#include "kernel/row.h"

enum {
    MOST_ROWS = 4096,
    LEAST_ITEMS = 1 << 17, /* in one read */
    CHUNKS_PER_READ = 8    /* those at its ends are decoded twice */
};

/* Stored rows of one part. */
typedef struct {
    size_t part;
    int64_t first;
    int64_t count;
} stretch;

typedef struct {
    af_inputs *inputs;
    const af_matrix_share *shares;
    const annfeed_shuffle_options *options;
    af_threshold_drops *drops;
    af_parallel *parallel;
    size_t room; /* for one thread's values */
    af_buffer stretches;
} counting;

/* What is found of a row. The genes are counted only until there are enough. */
typedef struct {
    int64_t genes;
    double sum;
} tally;

/* The kept rows of a stretch, or some of them. */
typedef struct {
    int64_t rows[MOST_ROWS];
    af_row_slot slots[MOST_ROWS];
    af_piece pieces[MOST_ROWS];
    void *targets[MOST_ROWS];
} block;

static const af_matrix *matrix_of(const counting *work, size_t part)
{
    return &work->shares[part].dataset->matrix;
}

static int64_t items_per_read(const counting *work, const af_array *values)
{
    int64_t wanted = af_array_is_raw(values) ? 0 : af_min(values->chunk_items, INT32_MAX);
    return af_min(af_max(wanted * CHUNKS_PER_READ, LEAST_ITEMS),
                  (int64_t)(work->room / sizeof(double)));
}

static tally tally_row(const annfeed_shuffle_options *options, const uint8_t *values,
                       annfeed_dtype dtype, int64_t length, bool has_total)
{
    return (tally){af_count_positive(values, dtype, length, options->min_genes),
                   options->min_counts > 0 || has_total ? af_kept_sum(values, dtype, length) : 0};
}

static void judge(const counting *work, size_t part, int64_t row, tally found)
{
    const annfeed_shuffle_options *options = work->options;
    if (found.genes < options->min_genes)
        work->drops[part].by_genes++;
    else if (options->min_counts > 0 && found.sum < options->min_counts)
        work->drops[part].by_counts++;
    else
        return;
    af_drop_row(&work->inputs->kept, work->inputs->parts[part].first_stored + row);
}

/* Only the indices tell which of a 10x file's values belong to the chosen features. */
static annfeed_status read_viewed(const af_matrix *matrix, block *at_hand, int64_t first,
                                  int64_t end, af_thread_tools *tools, annfeed_error *error)
{
    int64_t items = (int64_t)(tools->buffers[0].size / annfeed_dtype_size(matrix->about.dtype));
    AF_TRY(af_buffer_resize_items(&tools->buffers[1], items, sizeof(int32_t), error));
    int32_t *indices = (int32_t *)tools->buffers[1].data;
    for (int64_t i = first; i < end; indices += at_hand->slots[i++].length) {
        at_hand->slots[i].values = at_hand->targets[i];
        at_hand->slots[i].indices = indices;
    }
    return af_sparse_read(&tools->reader, matrix, at_hand->rows + first, end - first,
                          at_hand->slots + first, ANNFEED_INT32,
                          (af_output){.dtype = matrix->about.dtype}, error);
}

/* Sets `end` to the first of the measured rows that is left for the next read. */
static annfeed_status read_values(const counting *work, const af_matrix *matrix, block *at_hand,
                                  int64_t first, int64_t *end, af_thread_tools *tools,
                                  annfeed_error *error)
{
    int64_t most = items_per_read(work, matrix->values);
    int64_t items = 0;
    int64_t count = 0;
    while (first + count < *end && items < most)
        items += at_hand->slots[first + count++].length;
    *end = first + count;
    size_t size = annfeed_dtype_size(matrix->about.dtype);
    AF_TRY(af_buffer_resize_items(&tools->buffers[0], items, size, error));
    uint8_t *target = tools->buffers[0].data;
    for (int64_t i = first; i < *end; target += (size_t)at_hand->slots[i++].length * size) {
        at_hand->targets[i] = target;
        at_hand->pieces[i] =
            (af_piece){at_hand->slots[i].start, at_hand->slots[i].length, .target = target};
    }
    if (matrix->view.places)
        return read_viewed(matrix, at_hand, first, *end, tools, error);
    af_output output = {.dtype = matrix->about.dtype};
    if (matrix->about.layout == ANNFEED_DENSE)
        return af_scatter_rows(&tools->reader, matrix->values, at_hand->rows + first,
                               at_hand->targets + first, count, output, error);
    return af_scatter_items(&tools->reader, matrix->values, at_hand->pieces + first, count, output,
                            error);
}

/* A row that has lost values with its genes can pass, but is never known to have had too few. */
static annfeed_status check_countable(const counting *work, const af_matrix *matrix, tally found,
                                      double kept, annfeed_error *error)
{
    if (found.genes >= work->options->min_genes || af_is_kept_sum(found.sum, kept) ||
        found.sum < work->options->min_counts)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                   "%s: it was cut to some genes, so it cannot tell whether a row had %" PRId64
                   "; count the genes while shuffling its original inputs, or choose its rows by "
                   "their counts or by a column of obs",
                   matrix->label, work->options->min_genes);
}

static annfeed_status judge_by_rows(const counting *work, stretch rows, block *at_hand,
                                    af_thread_tools *tools, annfeed_error *error)
{
    const af_matrix *matrix = matrix_of(work, rows.part);
    const af_totals *totals = &work->shares[rows.part].totals;
    af_count_from(rows.first, rows.count, at_hand->rows);
    int64_t count = af_take_kept(&work->inputs->kept, work->inputs->parts[rows.part].first_stored,
                                 at_hand->rows, rows.count, at_hand->rows);
    for (int64_t i = 0; i < count; i++)
        at_hand->slots[i] = (af_row_slot){.length = matrix->values->row_items, .total = NAN};
    if (count > 0 && matrix->about.layout == ANNFEED_CSR)
        AF_TRY(
            af_sparse_measure(&tools->reader, matrix, at_hand->rows, count, at_hand->slots, error));
    if (count > 0 && totals->total)
        AF_TRY(af_totals_read(&tools->reader, totals, at_hand->rows, count, at_hand->slots, error));
    for (int64_t i = 0, end = count; i < count; end = count) {
        AF_TRY(read_values(work, matrix, at_hand, i, &end, tools, error));
        for (; i < end; i++) {
            const af_row_slot *slot = &at_hand->slots[i];
            tally found = tally_row(work->options, at_hand->targets[i], matrix->about.dtype,
                                    slot->length, !isnan(slot->total));
            if (!isnan(slot->total) && af_is_kept_sum(found.sum, slot->kept)) {
                found.sum = slot->total;
                AF_TRY(check_countable(work, matrix, found, slot->kept, error));
            }
            judge(work, rows.part, at_hand->rows[i], found);
        }
    }
    return ANNFEED_OK;
}

/* Reads all of the matrix. An index out of range is for the transposition to report. */
static annfeed_status tally_columns(const counting *work, stretch rows, tally *found,
                                    af_thread_tools *tools, annfeed_error *error)
{
    const af_matrix *matrix = matrix_of(work, rows.part);
    af_reader *reader = &tools->reader;
    af_row_slot ends[2] = {0};
    if (matrix->about.shape[1] > 0)
        AF_TRY(af_sparse_measure(reader, matrix, (int64_t[]){0, matrix->about.shape[1] - 1}, 2,
                                 ends, error));
    int64_t step = af_max(items_per_read(work, matrix->values) / 2, 1);
    AF_TRY(af_buffer_resize_items(&tools->buffers[0], step, sizeof(double), error));
    AF_TRY(af_buffer_resize_items(&tools->buffers[1], step, sizeof(int64_t), error));
    double *values = (double *)tools->buffers[0].data;
    uint64_t *indices = (uint64_t *)tools->buffers[1].data;
    for (int64_t first = ends[0].start, end = ends[1].start + ends[1].length; first < end;
         first += step) {
        int64_t count = af_min(step, end - first);
        AF_TRY(af_parallel_check(work->parallel, error));
        AF_TRY(af_read_items(reader, matrix->values, first, count, ANNFEED_FLOAT64, values, error));
        AF_TRY(af_read_items(reader, matrix->indices, first, count, ANNFEED_INT64, indices, error));
        for (int64_t i = 0; i < count; i++) {
            uint64_t row = indices[i] - (uint64_t)rows.first;
            if (row >= (uint64_t)rows.count || isnan(values[i]))
                continue;
            found[row].genes += values[i] > 0;
            found[row].sum += values[i];
        }
    }
    return ANNFEED_OK;
}

static annfeed_status judge_by_columns(const counting *work, stretch rows, af_thread_tools *tools,
                                       annfeed_error *error)
{
    tally *found;
    AF_TRY(AF_NEW(found, rows.count, error));
    annfeed_status status = tally_columns(work, rows, found, tools, error);
    int64_t origin = work->inputs->parts[rows.part].first_stored + rows.first;
    for (int64_t i = 0; status == ANNFEED_OK && i < rows.count; i++) {
        if (af_is_kept(&work->inputs->kept, origin + i))
            judge(work, rows.part, rows.first + i, found[i]);
    }
    free(found);
    return status;
}

static annfeed_status judge_stretch(void *context, int64_t task, af_thread_tools *tools,
                                    annfeed_error *error)
{
    const counting *work = context;
    stretch rows = ((const stretch *)work->stretches.data)[task];
    AF_TRY(af_buffer_resize(&tools->buffers[2], sizeof(block), error));
    AF_TRY(matrix_of(work, rows.part)->about.layout == ANNFEED_CSC
               ? judge_by_columns(work, rows, tools, error)
               : judge_by_rows(work, rows, (block *)tools->buffers[2].data, tools, error));
    af_parallel_advance(work->parallel, rows.count);
    return ANNFEED_OK;
}

static annfeed_status list_stretches(counting *work, size_t part, annfeed_error *error)
{
    const af_matrix *matrix = matrix_of(work, part);
    if (af_dtype_kind(matrix->about.dtype) == 'c')
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "%s: complex numbers are no counts; leave out %s", matrix->label,
                       af_option_name(AF_OPTION_THRESHOLDS));
    int64_t rows = matrix->about.shape[0];
    int64_t step = matrix->about.layout == ANNFEED_CSC
                       ? af_max((int64_t)(work->room / sizeof(tally)), MOST_ROWS)
                       : MOST_ROWS;
    for (stretch next = {.part = part}; next.first < rows; next.first += step) {
        next.count = af_min(step, rows - next.first);
        AF_TRY(af_buffer_append(&work->stretches, &next, sizeof next, error));
    }
    return ANNFEED_OK;
}

/* They share half the memory, since no rows are held yet. Each decodes a chunk at a time. */
static int afford_threads(const counting *work)
{
    double each = sizeof(block) + 2.0 * LEAST_ITEMS * sizeof(double);
    for (size_t part = work->inputs->base_parts; part < work->inputs->part_count; part++) {
        const af_array *values = matrix_of(work, part)->values;
        if (!af_array_is_raw(values))
            each = fmax(each, 6.0 * (double)af_array_stored_bytes(values, values->chunk_items));
    }
    return (int)fmax(1, fmin((double)work->options->memory / 2 / each, work->options->threads));
}

annfeed_status af_apply_thresholds(af_inputs *inputs, const af_joined *join,
                                   const annfeed_shuffle_options *options,
                                   af_threshold_drops *drops, annfeed_error *error)
{
    if (!af_joined_x(join))
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "%s: there is no X to count in; leave out %s",
                       inputs->items[inputs->has_base].given.label,
                       af_option_name(AF_OPTION_THRESHOLDS));
    counting work = {inputs, af_joined_x(join)->shares, options, .drops = drops};
    int threads = afford_threads(&work);
    work.room = options->memory / 8 / (size_t)threads;
    annfeed_status status;
    for (size_t part = inputs->base_parts; part < inputs->part_count; part++)
        AF_CHECK(list_stretches(&work, part, error));
    AF_CHECK(af_parallel_create(threads, &options->observer, &work.parallel, error));
    af_parallel_begin_phase(work.parallel, "counting", af_inputs_rows(inputs) - inputs->base_rows,
                            0);
    status = af_parallel_run(work.parallel, (int64_t)(work.stretches.size / sizeof(stretch)),
                             judge_stretch, &work, error);
done:
    af_parallel_free(work.parallel);
    af_buffer_free(&work.stretches);
    return status;
}
