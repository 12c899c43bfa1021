/* Measures and reads the rows of a stack. */
#include "join/matrices/stack_rows.h"

#include "array/prefetch.h"
#include "array/segments.h"
#include "join/matrices/stack_checks.h"
#include "kernel/transform.h"

annfeed_status af_stack_measure(af_reader *reader, const af_stack *stack,
                                const af_row_request *request, annfeed_error *error)
{
    const af_stack_part *part = &stack->parts[request->part];
    if (part->matrix->about.layout != ANNFEED_DENSE)
        return af_sparse_measure(reader, part->matrix, request->rows, request->count,
                                 request->slots, error);
    if (af_stack_sparsifies(stack, request->part))
        return af_measure_dense_rows(&(af_row_job){reader, stack, part, .request = request}, error);
    int64_t items = af_row_items(&stack->about);
    for (int64_t i = 0; i < request->count; i++)
        request->slots[i].length = items;
    return ANNFEED_OK;
}

static annfeed_status list_ranges(af_reader *reader, const af_array *array, bool is_dense,
                                  const af_row_request *request, af_ranges *ranges,
                                  annfeed_error *error)
{
    enum {
        BRIDGED_ROWS = 8
    };
    const int64_t *rows = request->rows;
    const af_row_slot *slots = request->slots;
    int64_t listed_end = 0; /* a chunk that is read whole is listed once */
    annfeed_status status = ANNFEED_OK;
    af_reader_begin_array(reader);
    for (int64_t first = 0, last = 0; first < request->count; first = ++last) {
        while (last + 1 < request->count && rows[last + 1] - rows[last] <= BRIDGED_ROWS)
            last++;
        int64_t start = is_dense ? rows[first] : slots[first].start;
        int64_t end = is_dense ? rows[last] + 1 : slots[last].start + slots[last].length;
        AF_CHECK(af_list_ranges(reader, array, af_max(start, listed_end), end, ranges, error));
        if (start < end && !af_array_is_raw(array) && !af_array_has_segments(array))
            listed_end = af_divide_up(end, array->chunk_shape[0]) * array->chunk_shape[0];
    }
done:
    return af_reader_end_array(reader, array, status, error);
}

annfeed_status af_stack_list_ranges(af_reader *reader, const af_stack *stack,
                                    const af_row_request *request, af_ranges *ranges,
                                    annfeed_error *error)
{
    const af_matrix *matrix = stack->parts[request->part].matrix;
    bool is_dense = matrix->about.layout == ANNFEED_DENSE;
    if (!is_dense)
        AF_TRY(list_ranges(reader, matrix->indices, false, request, ranges, error));
    return list_ranges(reader, matrix->values, is_dense, request, ranges, error);
}

double af_sum_for_total(const af_row_job *job, const void *values, int64_t count)
{
    if (job->format.has_stored_totals)
        return af_kept_sum(values, job->stack->about.dtype, count);
    return job->format.wants_totals ? af_sum(values, job->stack->about.dtype, count) : 0;
}

/* A stored total holds only for the values that it was stored for. */
void af_note_total(const af_row_job *job, double sum, af_row_slot *slot)
{
    slot->has_total = job->format.wants_totals;
    if (!job->format.has_stored_totals || !af_is_kept_sum(sum, slot->kept))
        slot->total = sum;
}

static annfeed_status sort_row(const af_row_job *job, af_sparse_row *row, af_row_slot *slot,
                               annfeed_error *error)
{
    const af_gene_map *genes = job->part->genes;
    bool overflowed = false;
    if (slot->unsorted && genes && genes->summed.size > 0)
        slot->unsorted = !af_row_merge_strays(row, &overflowed);
    if (slot->unsorted)
        AF_TRY(af_row_canonicalize(row, &job->reader->sorting, &overflowed, error));
    slot->unsorted = false;
    return overflowed ? af_stack_check_overflow(job->stack, job->part, error) : ANNFEED_OK;
}

annfeed_status af_tidy_row(const af_row_job *job, af_row_slot *slot, const af_row_slot *next,
                           annfeed_error *error)
{
    af_sparse_row row = af_row_in_slot(job, slot);
    if (job->format.sums_repeats || job->part->least_genes > 0)
        AF_TRY(sort_row(job, &row, slot, error));
    if (row.length < slot->length)
        AF_TRY(af_stack_check_genes(job->part, &row, error));
    if (job->part->genes || job->format.has_stored_totals)
        af_note_total(job, af_sum_for_total(job, row.values, row.length), slot);
    if (job->part->genes)
        slot->unsorted = !af_row_remap(&row, job->part->genes->targets, af_row_in_slot(job, next));
    if (job->format.canonical)
        AF_TRY(sort_row(job, &row, slot, error));
    slot->length = row.length;
    return ANNFEED_OK;
}

static annfeed_status read_sparse(const af_row_job *job, annfeed_error *error)
{
    const af_row_request *request = job->request;
    annfeed_status status = af_sparse_read(job->reader, job->part->matrix, request->rows,
                                           request->count, request->slots, job->format.index_dtype,
                                           af_job_output(job, job->format.streaming), error);
    af_finish_streaming();
    for (int64_t i = 0; i < request->count && status == ANNFEED_OK; i++)
        status = af_tidy_row(job, &request->slots[i],
                             &request->slots[af_min(i + 1, request->count - 1)], error);
    return status;
}

annfeed_status af_stack_read(af_reader *reader, const af_stack *stack,
                             const af_row_request *request, af_row_format format,
                             annfeed_error *error)
{
    const af_stack_part *part = &stack->parts[request->part];
    af_cast_check found = {.may_round = part->may_round};
    af_row_job job = {reader,  stack,  part,
                      request, format, af_stack_narrows(stack, part) ? &found : NULL};
    AF_TRY(part->matrix->about.layout == ANNFEED_DENSE ? af_read_dense_rows(&job, error)
                                                       : read_sparse(&job, error));
    return af_stack_check_values(stack, request, &found, error);
}
