#include "load/window.h"

#include "join/columns/frame.h"
#include "load/count_sink.h"
#include "load/requests.h"

/* Small batches share a slab, which a batch that is kept keeps whole. */
#define SLAB_BYTES (8 * AF_MIB)

static annfeed_status read_codes(af_window *window, af_row_request request, af_reader *reader,
                                 annfeed_error *error)
{
    af_annotations *annotations = window->annotations;
    const int64_t *positions = window->positions + (request.rows - window->sorted_rows);
    af_nullable_values entries = {0};
    annfeed_status status = ANNFEED_OK;
    for (size_t column = 0; column < annotations->code_columns; column++) {
        AF_CHECK(af_table_read_column(reader, window->loader->source->codes, column, request.part,
                                      request.rows, request.count, &entries, error));
        int64_t *codes = annotations->codes + (int64_t)column * annotations->row_count;
        for (int64_t i = 0; i < request.count; i++)
            codes[positions[i]] = ((const int32_t *)entries.values.data.data)[i];
    }
done:
    af_nullable_free(&entries);
    return status;
}

static size_t obs_width(const af_window *window)
{
    const annfeed_table *obs = window->loader->source->obs;
    return obs ? af_table_width(obs) : 0;
}

/* NULL unless the rows are scaled by totals that their collection has stored. */
static const af_totals *stored_totals(const af_window *window, size_t input, size_t part)
{
    const af_totals *totals = window->loader->inputs[input].totals;
    return totals && totals[part].total ? &totals[part] : NULL;
}

static annfeed_status check_memory(const af_window *window, double bytes, annfeed_error *error)
{
    return af_loader_check_memory(window->loader, window->windows_held,
                                  window->annotations->row_count, bytes, error);
}

/* Of dense rows that become sparse. A window that is too large fails before it has taken it all. */
static annfeed_status take_nonzeros(af_window *window, int64_t task, const af_row_request *request,
                                    af_reader *reader, annfeed_error *error)
{
    const af_stack *stack = window->inputs[task / window->request_count].stack;
    af_sharing sharing = af_request_sharing(window, task);
    reader->sharing = &sharing;
    annfeed_status status = af_stack_measure(reader, stack, request, error);
    reader->sharing = NULL;
    AF_TRY(status);
    const af_nonzeros *found = request->nonzeros;
    af_count(&window->nonzero_bytes,
             (int64_t)(found->indices.size + found->values.size + found->runs.size));
    return check_memory(window, (double)window->nonzero_bytes, error);
}

static annfeed_status measure_matrix(af_window *window, int64_t task, af_reader *reader,
                                     annfeed_error *error)
{
    size_t m = (size_t)(task / window->request_count);
    af_row_request request = af_window_request(window, m, task % window->request_count);
    bool sparsifies = af_stack_sparsifies(window->inputs[m].stack, request.part);
    AF_TRY(sparsifies ? take_nonzeros(window, task, &request, reader, error)
                      : af_stack_measure(reader, window->inputs[m].stack, &request, error));
    const af_totals *totals = stored_totals(window, m, request.part);
    if (totals)
        AF_TRY(af_totals_read(reader, totals, request.rows, request.count, request.slots, error));
    AF_TRY(af_measured_sets_read(reader, &window->loader->inputs[m].measured, &request, error));
    if (window->ranges && !sparsifies && !window->loader->inputs[m].is_kept[request.part])
        AF_TRY(af_stack_list_ranges(reader, window->inputs[m].stack, &request,
                                    &window->ranges[task], error));
    if (window->readahead) {
        af_ranges_readahead(&window->ranges[task], &reader->tally);
        af_ranges_free(&window->ranges[task]);
    }
    return ANNFEED_OK;
}

static annfeed_status measure_request(af_window *window, int64_t task, af_reader *reader,
                                      annfeed_error *error)
{
    if (task < af_window_read_tasks(window))
        return measure_matrix(window, task, reader, error);
    int64_t number = task % window->request_count;
    size_t column = (size_t)((task - af_window_read_tasks(window)) / window->request_count);
    af_row_request request = af_window_request(window, 0, number);
    if (column == obs_width(window))
        return read_codes(window, request, reader, error);
    return af_table_read_column(reader, window->loader->source->obs, column, request.part,
                                request.rows, request.count,
                                &window->request_obs[number]->columns[column], error);
}

static annfeed_status measure(af_window *window, int64_t task, af_reader *reader,
                              annfeed_error *error)
{
    reader->held_chunks = &window->held[task].entries;
    annfeed_status status = measure_request(window, task, reader, error);
    reader->held_chunks = NULL;
    af_note_measured(window, task);
    return status;
}

/* As a double it cannot overflow, whatever the row pointers claim. */
static double measured_bytes(const af_window *window)
{
    double bytes = 0;
    for (size_t m = 0; m < window->loader->input_count; m++) {
        const annfeed_matrix *about = &window->inputs[m].stack->about;
        double items = 0;
        for (int64_t i = 0; i < window->annotations->row_count; i++)
            items += (double)window->inputs[m].slots[i].length;
        size_t index_size = about->layout == ANNFEED_DENSE ? 0 : sizeof(int32_t);
        bytes += items * (double)(annfeed_dtype_size(about->dtype) + index_size);
    }
    return bytes;
}

/* Rows that are scattered over large chunks could need far more stored bytes than they decode to.
 */
static annfeed_status plan_fetch(af_window *window, double measured, annfeed_error *error)
{
    annfeed_loader *loader = window->loader;
    size_t spare = loader->memory_limit - (size_t)(window->windows_held * measured);
    size_t limit =
        af_min_size((size_t)measured + AF_FETCH_AHEAD_BYTES / 2, spare / AF_MAX_WINDOWS_OPEN);
    AF_TRY(af_fetch_plan(&window->fetch, window->ranges, (size_t)af_window_read_tasks(window),
                         limit, window->fetched_slabs, error));
    loader->fetched_window_bytes = (int64_t)window->fetch.bytes + window->nonzero_bytes;
    return ANNFEED_OK;
}

static annfeed_status fetch_piece(af_window *window, int64_t task, af_reader *reader,
                                  annfeed_error *error)
{
    size_t list;
    annfeed_status status = af_fetch_piece(&window->fetch, task, &reader->tally, &list, error);
    const af_stack *stack = window->inputs[(int64_t)list / window->request_count].stack;
    size_t part = af_window_request(window, 0, (int64_t)list % window->request_count).part;
    return af_in_context(status, error, "%s", stack->parts[part].matrix->label);
}

static void size_matrix(af_window *window, size_t m)
{
    af_window_input *read = &window->inputs[m];
    for (int64_t i = 0; i < window->batch_count; i++) {
        const int64_t *slot_of_row = window->slot_of_position + window->batches[i]->offset;
        annfeed_matrix *matrix = af_batch_input(window->loader, window->batches[i], m);
        matrix->nnz = 0;
        for (int64_t row = 0; row < matrix->shape[0]; row++)
            matrix->nnz += read->slots[slot_of_row[row]].length;
        if (matrix->layout != ANNFEED_DENSE && matrix->nnz > INT32_MAX)
            read->format.index_dtype = ANNFEED_INT64;
    }
    for (int64_t i = 0; i < window->batch_count; i++) {
        annfeed_matrix *matrix = af_batch_input(window->loader, window->batches[i], m);
        matrix->indices_dtype = matrix->indptr_dtype = read->format.index_dtype;
        if (window->loader->inputs[m].narrowing.indices)
            matrix->indices_dtype = ANNFEED_UINT16;
    }
}

static size_t input_bytes(const annfeed_loader *loader, annfeed_batch *batch, size_t input)
{
    const annfeed_matrix *matrix = af_batch_input(loader, batch, input);
    return af_batch_bytes(matrix) + af_narrow_bytes(matrix, &loader->inputs[input].narrowing);
}

static size_t batch_bytes(const annfeed_loader *loader, annfeed_batch *batch)
{
    size_t bytes = 0;
    for (size_t m = 0; m < batch->input_count; m++)
        bytes += input_bytes(loader, batch, m);
    return bytes;
}

static annfeed_status size_batches(af_window *window, annfeed_error *error)
{
    const annfeed_loader *loader = window->loader;
    double measured = measured_bytes(window);
    AF_TRY(check_memory(window, measured + (double)window->nonzero_bytes, error));
    for (size_t m = 0; m < loader->input_count; m++) {
        window->inputs[m].format.streaming = measured > AF_STREAMING_BYTES;
        size_matrix(window, m);
    }
    for (int64_t i = 0; i < window->batch_count; i++)
        window->bytes += batch_bytes(window->loader, window->batches[i]);
    AF_TRY(af_find_sharing(window, error));
    return window->fetches ? plan_fetch(window, measured, error) : ANNFEED_OK;
}

static annfeed_status share_slab(af_window *window, int64_t first, int64_t end, size_t bytes,
                                 annfeed_error *error)
{
    af_slab *slab;
    AF_TRY(af_slab_take(window->loader->slabs, bytes, &slab, error));
    uint8_t *memory = slab->memory;
    for (int64_t i = first; i < end; i++) {
        annfeed_batch *batch = window->batches[i];
        af_retain(&slab->references);
        batch->slab = slab;
        for (size_t m = 0; m < batch->input_count; m++) {
            annfeed_matrix *matrix = af_batch_input(window->loader, batch, m);
            matrix->values = memory;
            memory += input_bytes(window->loader, batch, m);
        }
    }
    af_slab_release(slab);
    return ANNFEED_OK;
}

static annfeed_status lay_out(af_window *window, annfeed_error *error)
{
    af_slab_pool_begin_window(window->loader->slabs, window->bytes);
    /* Counting rows rather than bytes gives slabs of nearly equal size, which are easy to reuse. */
    int64_t slab_rows = af_divide_up(SLAB_BYTES, window->loader->mean_row_bytes);
    for (int64_t first = 0, end = 0; first < window->batch_count; first = end) {
        size_t bytes = 0;
        for (int64_t rows = 0;
             end < window->batch_count && rows < slab_rows && bytes < 2 * SLAB_BYTES; end++) {
            rows += window->batches[end]->matrices[0].shape[0];
            bytes += batch_bytes(window->loader, window->batches[end]);
        }
        AF_TRY(share_slab(window, first, end, bytes, error));
    }
    return ANNFEED_OK;
}

static void place(const af_window *window, annfeed_batch *batch)
{
    for (size_t m = 0; m < batch->input_count; m++) {
        annfeed_matrix *matrix = af_batch_input(window->loader, batch, m);
        const int64_t *slot_of_row = window->slot_of_position + batch->offset;
        af_batch_place(matrix, matrix->values, window->inputs[m].slots, slot_of_row);
        if (window->loader->inputs[m].narrowing.values)
            af_narrow_place(matrix, window->inputs[m].slots, slot_of_row);
    }
}

static annfeed_status fill(af_window *window, int64_t task, af_reader *reader, annfeed_error *error)
{
    if (task >= af_window_read_tasks(window))
        return af_frame_place(window->annotations->obs,
                              (size_t)(task - af_window_read_tasks(window)), window->request_obs,
                              window->request_count, window->positions, error);
    size_t m = (size_t)(task / window->request_count);
    af_row_request request = af_window_request(window, m, task % window->request_count);
    reader->fetched = window->ranges ? &window->ranges[task] : NULL;
    reader->sharing = &window->sharing[task];
    af_row_format format = window->inputs[m].format;
    format.has_stored_totals = stored_totals(window, m, request.part) != NULL;
    const af_stack *stack = window->inputs[m].stack;
    af_narrowing narrowing = window->loader->inputs[m].narrowing;
    annfeed_status status;
    if (m == 0 && window->loader->sink.take)
        status = af_sink_counts(window, reader, &request, format, error);
    else if (narrowing.indices || narrowing.values)
        status = af_narrow_read(reader, stack, &request, AF_ALL_CHUNKS, format, narrowing, error);
    else
        status = af_stack_read(reader, stack, &request, format, error);
    af_nonzeros_free(request.nonzeros);
    reader->fetched = NULL;
    reader->sharing = NULL;
    return status;
}

void af_window_drop_ranges(af_window *window)
{
    af_cache_clear(&window->shared_chunks);
    af_fetch_free(&window->fetch);
    for (int64_t i = 0; window->ranges && i < af_window_read_tasks(window); i++)
        af_ranges_free(&window->ranges[i]);
    free(window->ranges);
    window->ranges = NULL;
}

static bool needs_sealing(const af_window *window)
{
    for (size_t m = 0; m < window->loader->input_count; m++) {
        if (window->inputs[m].stack->about.layout != ANNFEED_DENSE ||
            window->loader->inputs[m].narrowing.values)
            return true;
    }
    return false;
}

static void seal(const af_window *window, annfeed_batch *batch)
{
    const int64_t *slot_of_row = window->slot_of_position + batch->offset;
    for (size_t m = 0; m < batch->input_count; m++) {
        annfeed_matrix *matrix = af_batch_input(window->loader, batch, m);
        if (window->loader->inputs[m].narrowing.values)
            af_narrow_settle(matrix, window->inputs[m].slots, slot_of_row);
        /* Stages find rows by their slots, and need no gaps closed. */
        if (matrix->layout != ANNFEED_DENSE && window->loader->inputs[m].is_handed_out)
            af_batch_seal(matrix, window->inputs[m].slots, slot_of_row);
    }
}

/* Of a step that goes batch by batch. */
static int64_t batch_tasks(const af_window *window)
{
    return af_min(window->batch_count, window->loader->options.threads);
}

static int64_t first_batch(const af_window *window, int64_t task)
{
    return window->batch_count * task / batch_tasks(window);
}

int64_t af_window_task_count(const af_window *window, af_window_step step)
{
    switch (step) {
    case AF_MEASURE: /* for each request: each input, each column of obs, and the codes */
        return af_window_read_tasks(window) +
               window->request_count *
                   (int64_t)(obs_width(window) + (window->annotations->code_columns > 0));
    case AF_FETCH:
        return window->fetch.piece_count;
    case AF_PLACE:
        return batch_tasks(window);
    case AF_FILL:
        return af_window_read_tasks(window) + (int64_t)obs_width(window);
    case AF_SEAL:
        return needs_sealing(window) ? batch_tasks(window) : 0;
    default:
        return 1;
    }
}

annfeed_status af_window_run(af_window *window, af_window_step step, int64_t task,
                             af_reader *reader, annfeed_error *error)
{
    switch (step) {
    case AF_ARRANGE:
        return af_window_arrange(window, error);
    case AF_MEASURE:
        return measure(window, task, reader, error);
    case AF_SIZE:
        return size_batches(window, error);
    case AF_FETCH:
        return fetch_piece(window, task, reader, error);
    case AF_LAY_OUT:
        return lay_out(window, error);
    case AF_FILL:
        return fill(window, task, reader, error);
    default:
        for (int64_t i = first_batch(window, task); i < first_batch(window, task + 1); i++)
            (step == AF_PLACE ? place : seal)(window, window->batches[i]);
        return ANNFEED_OK;
    }
}

void af_window_clear(af_window *window)
{
    af_window_drop_ranges(window);
    for (int64_t i = 0; i < window->batch_count; i++)
        annfeed_batch_free(window->batches[i]);
    for (int64_t i = 0; window->request_obs && i < window->request_count; i++)
        annfeed_frame_free(window->request_obs[i]);
    af_annotations_release(window->annotations);
    free(window->batches);
    free(window->keys);
    free(window->sorted_rows);
    free(window->positions);
    free(window->slot_of_position);
    for (size_t m = 0; window->inputs && m < window->loader->input_count; m++)
        free(window->inputs[m].slots);
    free(window->inputs);
    af_buffer_free(&window->requests);
    free(window->request_obs);
    free(window->sharing);
    for (int64_t i = 0; window->nonzeros && i < af_window_read_tasks(window); i++)
        af_nonzeros_free(&window->nonzeros[i]);
    free(window->nonzeros);
    for (int64_t i = 0; i < window->held_count; i++)
        af_release_held_chunks(&window->held[i]);
    free(window->held);
    *window = (af_window){0};
}
