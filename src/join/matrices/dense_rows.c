/* Reads a stack's dense rows. Those that become sparse, or whose genes are chosen, pass through
 * scratch memory: a group of rows at a time and, if their chunks are tall, a strip of columns. */
#include "array/scatter.h"
#include "array/segments.h"
#include "array/shared_chunk.h"
#include "join/matrices/stack_checks.h"
#include "join/matrices/stack_rows.h"

#define UNCONVERTED_BYTES (16 * AF_MIB)
#define STRIP_BYTES (2 * AF_MIB) /* over the whole height of its chunks */

/* What a strip has of one row. */
typedef struct {
    af_row_slot *slot;
    af_strip strip;
    bool is_last;
    uint8_t *dense;
    int64_t written; /* non-zeros, by the strips before */
    double sum;      /* likewise, for its total */
} row_part;

typedef annfeed_status row_step(const af_row_job *job, row_part *row, annfeed_error *error);

/* Some of a row's non-zeros, of which the earlier runs have those of lower columns. */
typedef struct {
    int64_t row; /* in its request */
    int64_t length;
} nonzero_run;

static const af_array *values_of(const af_row_job *job)
{
    return job->part->matrix->values;
}

static int64_t column_count(const af_row_job *job)
{
    return af_column_count(&job->part->matrix->about);
}

static int64_t items_in_column(const af_row_job *job)
{
    return values_of(job)->row_items / af_max(column_count(job), 1);
}

static bool is_read_in_any_parts(const af_array *array)
{
    return af_array_is_raw(array) || af_array_has_segments(array);
}

/* It follows from the array alone, so that no total is rounded differently for other threads. */
static int64_t strip_width(const af_row_job *job)
{
    const af_array *array = values_of(job);
    double column_bytes = (double)af_min(array->chunk_shape[0], array->shape[0]) *
                          (double)items_in_column(job) * (double)annfeed_dtype_size(array->dtype);
    if (array->ndim < 2 || is_read_in_any_parts(array) ||
        column_bytes * (double)column_count(job) <= STRIP_BYTES)
        return column_count(job);
    int64_t chunk_width = array->chunk_shape[1];
    return af_max((int64_t)(STRIP_BYTES / column_bytes) / chunk_width, 1) * chunk_width;
}

static size_t usual_room(const af_reader *reader)
{
    return reader->unconverted_bytes ? reader->unconverted_bytes : UNCONVERTED_BYTES;
}

/* How many of these rows are read together. Those that share chunks stay together. For a loader
 * that holds even beyond the usual room, where they take about as much as one chunk. */
static int64_t group_length(const af_row_job *job, const int64_t *rows, int64_t count,
                            size_t row_bytes)
{
    const af_array *array = values_of(job);
    size_t each = row_bytes + sizeof(void *) + sizeof(row_part);
    int64_t usual = af_min(count, (int64_t)(usual_room(job->reader) / each) + 1);
    if (usual == count || af_chunks_are_kept(job->reader, array))
        return usual;
    int64_t unit = af_array_has_segments(array) ? 1 : af_array_unit_length(array);
    int64_t length = usual;
    while (length > 0 && rows[length] / unit == rows[length - 1] / unit)
        length--;
    if (length > 0)
        return length;
    length = usual;
    while (job->reader->sharing && length < count && rows[length] / unit == rows[0] / unit)
        length++;
    return length;
}

/* Gives items that were read as doubles the stack's type, in their place. */
static void narrow_items(const af_row_job *job, uint8_t *items, int64_t total)
{
    enum {
        BLOCK_ITEMS = 256
    };
    annfeed_dtype dtype = job->stack->about.dtype;
    double block[BLOCK_ITEMS];
    for (int64_t first = 0; first < total; first += BLOCK_ITEMS) {
        int64_t count = af_min(BLOCK_ITEMS, total - first);
        uint8_t *target = items + (size_t)first * annfeed_dtype_size(dtype);
        memcpy(block, items + (size_t)first * sizeof *block, (size_t)count * sizeof *block);
        af_cast(block, ANNFEED_FLOAT64, target, dtype, count);
        af_check_cast(block, ANNFEED_FLOAT64, target, dtype, count, job->check);
    }
}

/* The NaN of an unmeasured gene need not fit, so values are checked once it is gone. */
static bool narrows_later(const af_row_job *job)
{
    return job->check && job->part->gene_sets.of_row;
}

static af_output scratch_output(const af_row_job *job)
{
    return narrows_later(job) ? (af_output){.dtype = ANNFEED_FLOAT64} : af_job_output(job, false);
}

static annfeed_status read_strip(const af_row_job *job, const int64_t *rows, void *const *targets,
                                 int64_t count, af_strip strip, af_output output,
                                 annfeed_error *error)
{
    annfeed_status status =
        af_scatter_strip(job->reader, values_of(job), rows, targets, count, strip, output, error);
    if (output.streaming)
        af_finish_streaming();
    if (status != ANNFEED_OK || !job->part->gene_sets.of_row)
        return status;
    return af_zero_unmeasured(job->reader, &job->part->gene_sets, rows, targets, count, strip,
                              output.dtype, error);
}

static annfeed_status convert_group(const af_row_job *job, int64_t first, int64_t count,
                                    size_t row_bytes, row_step *step, annfeed_error *error)
{
    af_reader *reader = job->reader;
    AF_TRY(af_buffer_resize_items(&reader->unconverted_rows, count, row_bytes, error));
    AF_TRY(af_buffer_resize_items(&reader->unconverted_targets, count,
                                  sizeof(void *) + sizeof(row_part), error));
    void **targets = (void **)reader->unconverted_targets.data;
    row_part *parts = (row_part *)(targets + count);
    for (int64_t i = 0; i < count; i++) {
        parts[i] = (row_part){&job->request->slots[first + i],
                              .dense = reader->unconverted_rows.data + (size_t)i * row_bytes};
        targets[i] = parts[i].dense;
    }
    af_strip strip = {0};
    do {
        strip.first += strip.count;
        strip.count = af_min(strip_width(job), column_count(job) - strip.first);
        AF_TRY(read_strip(job, job->request->rows + first, targets, count, strip,
                          scratch_output(job), error));
        for (row_part *row = parts; row < parts + count; row++) {
            if (narrows_later(job))
                narrow_items(job, row->dense, strip.count * items_in_column(job));
            row->strip = strip;
            row->is_last = strip.first + strip.count == column_count(job);
            AF_TRY(step(job, row, error));
        }
    } while (!parts->is_last);
    return ANNFEED_OK;
}

static annfeed_status convert_rows(const af_row_job *job, row_step *step, annfeed_error *error)
{
    const af_row_request *request = job->request;
    size_t row_bytes =
        (size_t)(af_min(strip_width(job), column_count(job)) * items_in_column(job)) *
        annfeed_dtype_size(scratch_output(job).dtype);
    for (int64_t first = 0, count; first < request->count; first += count) {
        count = group_length(job, request->rows + first, request->count - first, row_bytes);
        AF_TRY(convert_group(job, first, count, row_bytes, step, error));
    }
    if (job->reader->unconverted_rows.capacity > 2 * usual_room(job->reader))
        af_buffer_free(&job->reader->unconverted_rows);
    return ANNFEED_OK;
}

static annfeed_status count_nonzero(const af_row_job *job, row_part *row, annfeed_error *error)
{
    (void)error;
    row->written += af_count_nonzero(row->dense, job->stack->about.dtype, row->strip.count);
    row->slot->length = row->written;
    return ANNFEED_OK;
}

void af_nonzeros_free(af_nonzeros *nonzeros)
{
    af_buffer_free(&nonzeros->indices);
    af_buffer_free(&nonzeros->values);
    af_buffer_free(&nonzeros->runs);
}

static annfeed_status resize_nonzeros(const af_row_job *job, int64_t count, annfeed_error *error)
{
    const annfeed_matrix *about = &job->stack->about;
    af_nonzeros *nonzeros = job->request->nonzeros;
    AF_TRY(af_buffer_resize_items(&nonzeros->indices, count,
                                  annfeed_dtype_size(about->indices_dtype), error));
    return af_buffer_resize_items(&nonzeros->values, count, annfeed_dtype_size(about->dtype),
                                  error);
}

static af_sparse_row all_nonzeros(const af_row_job *job)
{
    const annfeed_matrix *about = &job->stack->about;
    const af_nonzeros *nonzeros = job->request->nonzeros;
    return (af_sparse_row){about->indices_dtype, about->dtype, nonzeros->indices.data,
                           nonzeros->values.data,
                           (int64_t)(nonzeros->values.size / annfeed_dtype_size(about->dtype))};
}

static annfeed_status keep_nonzeros(const af_row_job *job, row_part *row, annfeed_error *error)
{
    int64_t start = all_nonzeros(job).length;
    AF_TRY(resize_nonzeros(job, start + row->strip.count, error));
    af_sparse_row room = af_row_after(all_nonzeros(job), start);
    af_row_sparsify(row->dense, row->strip.first, row->strip.count, &room);
    row->slot->length = row->written += room.length;
    nonzero_run run = {row->slot - job->request->slots, room.length};
    if (run.length > 0)
        AF_TRY(af_buffer_append(&job->request->nonzeros->runs, &run, sizeof run, error));
    return resize_nonzeros(job, start + run.length, error);
}

annfeed_status af_measure_dense_rows(const af_row_job *job, annfeed_error *error)
{
    return convert_rows(job, job->request->nonzeros ? keep_nonzeros : count_nonzero, error);
}

static annfeed_status copy_nonzeros(const af_row_job *job, annfeed_error *error)
{
    const af_row_request *request = job->request;
    for (int64_t i = 0; i < request->count; i++) {
        request->slots[i].length = 0;
        request->slots[i].unsorted = false;
    }
    const nonzero_run *runs = (const nonzero_run *)request->nonzeros->runs.data;
    af_sparse_row from = all_nonzeros(job);
    for (size_t i = 0; i < request->nonzeros->runs.size / sizeof *runs; i++) {
        af_row_slot *slot = &request->slots[runs[i].row];
        af_sparse_row to = af_row_after(af_row_in_slot(job, slot), slot->length);
        af_cast(from.indices, from.index_dtype, to.indices, to.index_dtype, runs[i].length);
        af_cast(from.values, from.dtype, to.values, to.dtype, runs[i].length);
        slot->length += runs[i].length;
        from = af_row_after(from, runs[i].length);
    }
    for (af_row_slot *slot = request->slots; slot < request->slots + request->count; slot++)
        AF_TRY(af_tidy_row(job, slot, slot, error));
    return ANNFEED_OK;
}

static annfeed_status sparsify_row(const af_row_job *job, row_part *row, annfeed_error *error)
{
    af_sparse_row room = af_row_after(af_row_in_slot(job, row->slot), row->written);
    if (!af_row_sparsify(row->dense, row->strip.first, row->strip.count, &room))
        return af_fail(error, ANNFEED_ERROR_CHANGED,
                       "%s: it changed while it was read; leave it as it is until the epoch ends",
                       job->part->matrix->label);
    row->written += room.length;
    if (!row->is_last)
        return ANNFEED_OK;
    row->slot->length = row->written;
    row->slot->unsorted = false;
    return af_tidy_row(job, row->slot, row->slot, error);
}

static annfeed_status place_columns(const af_row_job *job, row_part *row, annfeed_error *error)
{
    const af_stack *stack = job->stack;
    const af_gene_map *genes = job->part->genes;
    af_column_map map = {genes->targets, af_buffer_bytes(&genes->summed), stack->about.dtype,
                         items_in_column(job)};
    row->sum += af_sum_for_total(job, row->dense, row->strip.count * map.items);
    if (row->is_last)
        af_note_total(job, row->sum, row->slot);
    if (row->strip.first == 0 && genes->kept < stack->about.shape[1])
        af_fill_items(row->slot->values, row->slot->length, stack->fill,
                      annfeed_dtype_size(map.dtype));
    return af_place_columns(row->dense, row->strip.first, row->strip.count, &map, row->slot->values)
               ? ANNFEED_OK
               : af_stack_check_overflow(stack, job->part, error);
}

annfeed_status af_read_dense_rows(const af_row_job *job, annfeed_error *error)
{
    const af_row_request *request = job->request;
    if (af_stack_sparsifies(job->stack, request->part))
        return request->nonzeros ? copy_nonzeros(job, error)
                                 : convert_rows(job, sparsify_row, error);
    if (job->part->genes)
        return convert_rows(job, place_columns, error);
    af_buffer *list = &job->reader->unconverted_targets;
    AF_TRY(af_buffer_resize_items(list, request->count, sizeof(void *), error));
    void **targets = (void **)list->data;
    for (int64_t i = 0; i < request->count; i++)
        targets[i] = request->slots[i].values;
    AF_TRY(read_strip(job, request->rows, targets, request->count, (af_strip){0, column_count(job)},
                      af_job_output(job, job->format.streaming), error));
    for (int64_t i = 0; job->format.has_stored_totals && i < request->count; i++)
        af_note_total(job, af_sum_for_total(job, targets[i], request->slots[i].length),
                      &request->slots[i]);
    return ANNFEED_OK;
}
