/* Measures and reads the rows of a stack. */
#include "join/matrices/stack.h"

#include "array/prefetch.h"
#include "array/scatter.h"
#include "array/segments.h"
#include "array/shared_chunk.h"
#include "join/matrices/stack_checks.h"
#include "kernel/row.h"
#include "kernel/transform.h"

/* Dense rows that must be reshaped pass through scratch memory, this much at a time. */
#define UNCONVERTED_BYTES (16 * AF_MIB)

typedef struct {
    af_reader *reader;
    const af_stack *stack;
    const af_stack_part *part;
    af_row_format format;
    af_nonzeros *nonzeros;
    af_cast_check *check; /* or NULL */
} row_context;

typedef annfeed_status row_step(const row_context *context, const void *dense, af_row_slot *slot,
                                annfeed_error *error);

static af_output output_for(const row_context *context, bool streaming)
{
    return (af_output){context->stack->about.dtype, streaming, context->check != NULL,
                       .check = context->check};
}

static size_t usual_room(const af_reader *reader)
{
    return reader->unconverted_bytes ? reader->unconverted_bytes : UNCONVERTED_BYTES;
}

/* How many of these rows are read together. Rows that share chunks stay together, and for that may
 * take more room if the reader's sharing allows it. */
static int64_t group_length(const af_reader *reader, const af_array *array, const int64_t *rows,
                            int64_t count, size_t row_bytes)
{
    int64_t usual = af_min(count, (int64_t)(usual_room(reader) / (row_bytes + sizeof(void *))) + 1);
    if (usual == count || af_chunks_are_kept(reader, array))
        return usual;
    int64_t unit = af_array_has_segments(array) ? 1 : af_array_unit_length(array);
    int64_t length = usual;
    while (length > 0 && rows[length] / unit == rows[length - 1] / unit)
        length--;
    if (length > 0)
        return length;
    size_t most = reader->sharing ? reader->sharing->band_bytes / (row_bytes + sizeof(void *)) : 0;
    length = usual;
    while (length < af_min(count, (int64_t)most) && rows[length] / unit == rows[0] / unit)
        length++;
    return length;
}

/* Gives a row that was read as doubles the stack's type, in its place. */
static void narrow_row(const row_context *context, uint8_t *row)
{
    enum {
        BLOCK_ITEMS = 256
    };
    const af_array *array = context->part->matrix->values;
    annfeed_dtype dtype = context->stack->about.dtype;
    double block[BLOCK_ITEMS];
    for (int64_t first = 0; first < array->row_items; first += BLOCK_ITEMS) {
        int64_t count = af_min(BLOCK_ITEMS, array->row_items - first);
        uint8_t *target = row + (size_t)first * annfeed_dtype_size(dtype);
        memcpy(block, row + (size_t)first * sizeof *block, (size_t)count * sizeof *block);
        af_cast(block, ANNFEED_FLOAT64, target, dtype, count);
        af_check_cast(block, ANNFEED_FLOAT64, target, dtype, count, context->check);
    }
}

/* Reads dense rows into scratch memory and passes each to `step`. */
static annfeed_status read_and_convert(const row_context *context, const af_row_request *request,
                                       row_step *step, annfeed_error *error)
{
    af_reader *reader = context->reader;
    const af_array *array = context->part->matrix->values;
    /* The NaN of an unmeasured gene need not fit, so values are checked once it is gone. */
    bool narrows_later = context->check && context->part->gene_sets.of_row;
    af_output output =
        narrows_later ? (af_output){.dtype = ANNFEED_FLOAT64} : output_for(context, false);
    size_t row_bytes = (size_t)array->row_items * annfeed_dtype_size(output.dtype);
    for (int64_t first = 0, count; first < request->count; first += count) {
        const int64_t *rows = request->rows + first;
        count = group_length(reader, array, rows, request->count - first, row_bytes);
        AF_TRY(af_buffer_resize_items(&reader->unconverted_rows, count, row_bytes, error));
        AF_TRY(af_buffer_resize_items(&reader->unconverted_targets, count, sizeof(void *), error));
        void **targets = (void **)reader->unconverted_targets.data;
        for (int64_t i = 0; i < count; i++)
            targets[i] = reader->unconverted_rows.data + (size_t)i * row_bytes;
        AF_TRY(af_scatter_rows(reader, array, rows, targets, count, output, error));
        if (context->part->gene_sets.of_row)
            AF_TRY(af_zero_unmeasured(reader, &context->part->gene_sets, rows, targets, count,
                                      output.dtype, error));
        for (int64_t i = 0; narrows_later && i < count; i++)
            narrow_row(context, targets[i]);
        for (int64_t i = 0; i < count; i++)
            AF_TRY(step(context, targets[i], &request->slots[first + i], error));
    }
    if (reader->unconverted_rows.capacity > 2 * usual_room(reader))
        af_buffer_free(&reader->unconverted_rows);
    return ANNFEED_OK;
}

static annfeed_status count_nonzero(const row_context *context, const void *dense,
                                    af_row_slot *slot, annfeed_error *error)
{
    (void)error;
    slot->length = af_count_nonzero(dense, context->stack->about.dtype,
                                    context->part->matrix->values->row_items);
    return ANNFEED_OK;
}

void af_nonzeros_free(af_nonzeros *nonzeros)
{
    af_buffer_free(&nonzeros->indices);
    af_buffer_free(&nonzeros->values);
}

static annfeed_status resize_nonzeros(const row_context *context, int64_t count,
                                      annfeed_error *error)
{
    const annfeed_matrix *about = &context->stack->about;
    AF_TRY(af_buffer_resize_items(&context->nonzeros->indices, count,
                                  annfeed_dtype_size(about->indices_dtype), error));
    return af_buffer_resize_items(&context->nonzeros->values, count,
                                  annfeed_dtype_size(about->dtype), error);
}

static af_sparse_row nonzeros_of(const row_context *context, const af_row_slot *slot)
{
    const annfeed_matrix *about = &context->stack->about;
    size_t start = (size_t)slot->start;
    return (af_sparse_row){
        about->indices_dtype, about->dtype,
        context->nonzeros->indices.data + start * annfeed_dtype_size(about->indices_dtype),
        context->nonzeros->values.data + start * annfeed_dtype_size(about->dtype), slot->length};
}

static annfeed_status keep_nonzeros(const row_context *context, const void *dense,
                                    af_row_slot *slot, annfeed_error *error)
{
    int64_t width = context->part->matrix->values->row_items;
    slot->start =
        (int64_t)(context->nonzeros->values.size / annfeed_dtype_size(context->stack->about.dtype));
    slot->length = width;
    AF_TRY(resize_nonzeros(context, slot->start + width, error));
    af_sparse_row row = nonzeros_of(context, slot);
    af_row_sparsify(dense, width, &row);
    slot->length = row.length;
    return resize_nonzeros(context, slot->start + row.length, error);
}

annfeed_status af_stack_measure(af_reader *reader, const af_stack *stack,
                                const af_row_request *request, annfeed_error *error)
{
    const af_stack_part *part = &stack->parts[request->part];
    if (part->matrix->about.layout != ANNFEED_DENSE)
        return af_sparse_measure(reader, part->matrix, request->rows, request->count,
                                 request->slots, error);
    if (af_stack_sparsifies(stack, request->part))
        return read_and_convert(&(row_context){reader, stack, part, .nonzeros = request->nonzeros},
                                request, request->nonzeros ? keep_nonzeros : count_nonzero, error);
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

static af_sparse_row row_in_slot(const row_context *context, const af_row_slot *slot)
{
    return (af_sparse_row){context->format.index_dtype, context->stack->about.dtype, slot->indices,
                           slot->values, slot->length};
}

static void note_total(const row_context *context, const void *values, int64_t count,
                       af_row_slot *slot)
{
    slot->has_total = context->format.wants_totals;
    if (context->format.has_stored_totals)
        slot->total = af_checked_total(slot, values, context->stack->about.dtype, count);
    else if (slot->has_total)
        slot->total = af_sum(values, context->stack->about.dtype, count);
}

static annfeed_status sort_row(const row_context *context, af_sparse_row *row, af_row_slot *slot,
                               annfeed_error *error)
{
    const af_gene_map *genes = context->part->genes;
    bool overflowed = false;
    if (slot->unsorted && genes && genes->summed.size > 0)
        slot->unsorted = !af_row_merge_strays(row, &overflowed);
    if (slot->unsorted)
        AF_TRY(af_row_canonicalize(row, &context->reader->sorting, &overflowed, error));
    slot->unsorted = false;
    return overflowed ? af_stack_check_overflow(context->stack, context->part, error) : ANNFEED_OK;
}

/* Renumbers and sorts a sparse row in its place. `next` is the one that follows, or itself. */
static annfeed_status tidy_row(const row_context *context, af_row_slot *slot,
                               const af_row_slot *next, annfeed_error *error)
{
    af_sparse_row row = row_in_slot(context, slot);
    if (context->format.sums_repeats || context->part->least_genes > 0)
        AF_TRY(sort_row(context, &row, slot, error));
    if (row.length < slot->length)
        AF_TRY(af_stack_check_genes(context->part, &row, error));
    if (context->part->genes || context->format.has_stored_totals)
        note_total(context, row.values, row.length, slot);
    if (context->part->genes)
        slot->unsorted =
            !af_row_remap(&row, context->part->genes->targets, row_in_slot(context, next));
    if (context->format.canonical)
        AF_TRY(sort_row(context, &row, slot, error));
    slot->length = row.length;
    return ANNFEED_OK;
}

static annfeed_status sparsify_row(const row_context *context, const void *dense, af_row_slot *slot,
                                   annfeed_error *error)
{
    const af_matrix *matrix = context->part->matrix;
    af_sparse_row row = row_in_slot(context, slot);
    if (!af_row_sparsify(dense, matrix->values->row_items, &row))
        return af_fail(error, ANNFEED_ERROR_CHANGED,
                       "%s: it changed while it was read; leave it as it is until the epoch ends",
                       matrix->label);
    slot->length = row.length;
    slot->unsorted = false;
    return tidy_row(context, slot, slot, error);
}

static annfeed_status copy_nonzeros(const row_context *context, const af_row_request *request,
                                    annfeed_error *error)
{
    for (af_row_slot *slot = request->slots; slot < request->slots + request->count; slot++) {
        af_sparse_row row = nonzeros_of(context, slot);
        af_cast(row.indices, row.index_dtype, slot->indices, context->format.index_dtype,
                row.length);
        af_cast(row.values, row.dtype, slot->values, row.dtype, row.length);
        slot->unsorted = false;
        AF_TRY(tidy_row(context, slot, slot, error));
    }
    return ANNFEED_OK;
}

static annfeed_status place_columns(const row_context *context, const void *dense,
                                    af_row_slot *slot, annfeed_error *error)
{
    const af_stack *stack = context->stack;
    const af_gene_map *genes = context->part->genes;
    size_t size = annfeed_dtype_size(stack->about.dtype);
    const af_matrix *matrix = context->part->matrix;
    int64_t columns = af_column_count(&matrix->about);
    note_total(context, dense, matrix->values->row_items, slot);
    if (genes->kept < stack->about.shape[1])
        af_fill_items(slot->values, slot->length, stack->fill, size);
    int64_t items = matrix->values->row_items / af_max(columns, 1);
    af_place_columns(dense, columns, size * (size_t)items, genes->targets, slot->values);
    bool fits = af_sum_columns(dense, stack->about.dtype, items, genes->targets,
                               af_buffer_bytes(&genes->summed), slot->values);
    return fits ? ANNFEED_OK : af_stack_check_overflow(stack, context->part, error);
}

static annfeed_status read_dense(const row_context *context, const af_row_request *request,
                                 af_output output, annfeed_error *error)
{
    if (af_stack_sparsifies(context->stack, request->part))
        return request->nonzeros ? copy_nonzeros(context, request, error)
                                 : read_and_convert(context, request, sparsify_row, error);
    if (context->part->genes)
        return read_and_convert(context, request, place_columns, error);
    af_reader *reader = context->reader;
    AF_TRY(af_buffer_resize_items(&reader->unconverted_targets, request->count, sizeof(void *),
                                  error));
    void **targets = (void **)reader->unconverted_targets.data;
    for (int64_t i = 0; i < request->count; i++)
        targets[i] = request->slots[i].values;
    annfeed_status status = af_scatter_rows(reader, context->part->matrix->values, request->rows,
                                            targets, request->count, output, error);
    af_finish_streaming();
    AF_TRY(status);
    if (context->part->gene_sets.of_row)
        AF_TRY(af_zero_unmeasured(reader, &context->part->gene_sets, request->rows, targets,
                                  request->count, output.dtype, error));
    for (int64_t i = 0; context->format.has_stored_totals && i < request->count; i++)
        note_total(context, targets[i], request->slots[i].length, &request->slots[i]);
    return ANNFEED_OK;
}

static annfeed_status read_sparse(const row_context *context, const af_row_request *request,
                                  af_output output, annfeed_error *error)
{
    annfeed_status status =
        af_sparse_read(context->reader, context->part->matrix, request->rows, request->count,
                       request->slots, context->format.index_dtype, output, error);
    af_finish_streaming();
    for (int64_t i = 0; i < request->count && status == ANNFEED_OK; i++)
        status = tidy_row(context, &request->slots[i],
                          &request->slots[af_min(i + 1, request->count - 1)], error);
    return status;
}

annfeed_status af_stack_read(af_reader *reader, const af_stack *stack,
                             const af_row_request *request, af_row_format format,
                             annfeed_error *error)
{
    const af_stack_part *part = &stack->parts[request->part];
    af_cast_check found = {.may_round = part->may_round};
    row_context context = {reader,
                           stack,
                           part,
                           format,
                           request->nonzeros,
                           af_stack_narrows(stack, part) ? &found : NULL};
    af_output output = output_for(&context, format.streaming);
    AF_TRY(part->matrix->about.layout == ANNFEED_DENSE
               ? read_dense(&context, request, output, error)
               : read_sparse(&context, request, output, error));
    return af_stack_check_values(stack, request, &found, error);
}
