#include "load/window.h"

#include "anndata/frame.h"
#include "base/sort.h"

/* Small batches share a slab, which a batch that is kept keeps whole. */
#define SLAB_BYTES (8 * AF_MIB)
#define MIN_REQUEST_BYTES (256 * AF_KIB)
#define MAX_REQUEST_BYTES (32 * AF_MIB)
/* A smaller window is better left in the cache for the consumer. */
#define STREAMING_BYTES (8 * AF_MIB)

enum {
    REQUESTS_PER_THREAD = 8
};

static af_row_request *request_at(const af_window *window, int64_t task)
{
    return (af_row_request *)window->requests.data + task;
}

annfeed_status af_window_cut_batches(af_window *window, int64_t batch_size,
                                     const int64_t *batch_sizes, int64_t batch_count,
                                     annfeed_error *error)
{
    AF_TRY(AF_NEW(window->batches, batch_count, error));
    window->batch_count = batch_count;
    for (int64_t i = 0, offset = 0; i < batch_count; i++) {
        AF_TRY(AF_NEW(window->batches[i], 1, error));
        annfeed_batch *batch = window->batches[i];
        af_retain(&window->labels->references);
        batch->labels = window->labels;
        batch->offset = offset;
        batch->matrix = window->loader->source->x.about;
        batch->matrix.shape[0] =
            batch_sizes ? batch_sizes[i] : af_min(batch_size, window->labels->row_count - offset);
        offset += batch->matrix.shape[0];
    }
    return ANNFEED_OK;
}

static int64_t rows_per_request(const af_window *window)
{
    int64_t row_bytes = af_stack_mean_row_bytes(&window->loader->source->x);
    int64_t share = window->labels->row_count /
                    ((int64_t)window->loader->options.threads * REQUESTS_PER_THREAD);
    share = af_min(share, (int64_t)MAX_REQUEST_BYTES / row_bytes);
    return af_max(share, af_divide_up(MIN_REQUEST_BYTES, row_bytes));
}

/* Two requests that meet inside a stored chunk both decode it, so cuts prefer other places. */
static bool is_good_cut(const af_matrix *matrix, int64_t before, int64_t after, bool overdue)
{
    if (matrix->about.layout != ANNFEED_DENSE)
        return after > before + 1 || overdue;
    int64_t band_rows = matrix->values->chunk_shape[0];
    return af_array_is_raw(matrix->values) || before / band_rows != after / band_rows;
}

static annfeed_status cut_requests(af_window *window, annfeed_error *error)
{
    const annfeed_source *source = window->loader->source;
    int64_t *rows = window->sorted_rows;
    int64_t count = window->labels->row_count;
    int64_t target = rows_per_request(window);
    for (int64_t first = 0, end = 0; first < count; first = end) {
        size_t part =
            (size_t)af_find_interval(source->starts, (int64_t)source->dataset_count, rows[first]);
        int64_t start = source->starts[part];
        for (; end < count && rows[end] < source->starts[part + 1]; end++) {
            if (end - first >= target && is_good_cut(source->x.parts[part].matrix, rows[end - 1],
                                                     rows[end] - start, end - first >= 2 * target))
                break;
            rows[end] -= start;
        }
        af_row_request request = {part, rows + first, end - first, window->slots + first};
        AF_TRY(af_buffer_append(&window->requests, &request, sizeof request, error));
        window->request_count++;
    }
    return ANNFEED_OK;
}

/* Rows are announced as they are measured, before the window's true size can refuse it. */
static bool is_likely_to_fit(const af_window *window)
{
    int64_t rows = window->labels->row_count;
    double bytes = (double)rows * (double)af_stack_mean_row_bytes(&window->loader->source->x);
    return af_loader_check_memory(window->loader, window->windows_held, rows, bytes, NULL) ==
           ANNFEED_OK;
}

annfeed_status af_window_arrange(af_window *window, annfeed_error *error)
{
    int64_t count = window->labels->row_count;
    AF_TRY(AF_NEW(window->sorted_rows, count, error));
    AF_TRY(AF_NEW(window->places, count, error));
    AF_TRY(AF_NEW(window->slot_of_place, count, error));
    AF_TRY(AF_NEW(window->slots, count, error));
    memcpy(window->sorted_rows, window->labels->rows, (size_t)count * sizeof(int64_t));
    AF_TRY(af_sort_keys(window->sorted_rows, window->places, count, error));
    for (int64_t i = 0; i < count; i++)
        window->slot_of_place[window->places[i]] = i;
    AF_TRY(cut_requests(window, error));
    window->announce = af_loader_should_announce(window->loader) && is_likely_to_fit(window);
    const annfeed_table *obs = window->loader->source->obs;
    if (!obs)
        return ANNFEED_OK;
    AF_TRY(AF_NEW(window->obs_pieces, window->request_count, error));
    return af_frame_create(obs, &window->labels->obs, error);
}

annfeed_status af_window_measure(af_window *window, int64_t task, af_reader *reader,
                                 annfeed_error *error)
{
    const annfeed_source *source = window->loader->source;
    const af_row_request *request = request_at(window, task);
    AF_TRY(af_stack_measure(reader, &source->x, request, error));
    if (window->announce)
        af_stack_announce(reader, &source->x, request);
    if (!source->obs)
        return ANNFEED_OK;
    AF_TRY(af_frame_create(source->obs, &window->obs_pieces[task], error));
    return af_frame_read(reader, source->obs, request->part, request->rows, request->count,
                         window->obs_pieces[task], error);
}

static annfeed_status size_batches(af_window *window, size_t *bytes, annfeed_error *error)
{
    const annfeed_matrix *about = &window->loader->source->x.about;
    bool sparse = about->layout != ANNFEED_DENSE;
    double items = 0; /* cannot overflow, whatever the row pointers claim */
    for (int64_t i = 0; i < window->labels->row_count; i++)
        items += (double)window->slots[i].length;
    size_t item_bytes = annfeed_dtype_size(about->dtype) + (sparse ? sizeof(int32_t) : 0);
    AF_TRY(af_loader_check_memory(window->loader, window->windows_held, window->labels->row_count,
                                  items * (double)item_bytes, error));

    window->format = (af_row_format){about->indices_dtype, window->loader->options.canonical,
                                     items * (double)item_bytes > STREAMING_BYTES};
    for (int64_t i = 0; i < window->batch_count; i++) {
        annfeed_batch *batch = window->batches[i];
        batch->matrix.nnz = 0;
        for (int64_t row = 0; row < batch->matrix.shape[0]; row++)
            batch->matrix.nnz += window->slots[window->slot_of_place[batch->offset + row]].length;
        if (sparse && batch->matrix.nnz > INT32_MAX)
            window->format.index_dtype = ANNFEED_INT64;
    }
    *bytes = 0;
    for (int64_t i = 0; i < window->batch_count; i++) {
        annfeed_matrix *matrix = &window->batches[i]->matrix;
        matrix->indices_dtype = matrix->indptr_dtype = window->format.index_dtype;
        *bytes += af_batch_bytes(matrix);
    }
    return ANNFEED_OK;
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
        af_batch_place(&batch->matrix, memory, window->slots,
                       window->slot_of_place + batch->offset);
        memory += af_batch_bytes(&batch->matrix);
    }
    af_slab_release(slab);
    return ANNFEED_OK;
}

annfeed_status af_window_lay_out(af_window *window, annfeed_error *error)
{
    size_t window_bytes;
    AF_TRY(size_batches(window, &window_bytes, error));
    af_slab_pool_begin_window(window->loader->slabs, window_bytes);
    /* Counting rows rather than bytes gives slabs of nearly equal size, which are easy to reuse. */
    int64_t slab_rows =
        af_divide_up(SLAB_BYTES, af_stack_mean_row_bytes(&window->loader->source->x));
    for (int64_t first = 0, end = 0; first < window->batch_count; first = end) {
        size_t bytes = 0;
        for (int64_t rows = 0;
             end < window->batch_count && rows < slab_rows && bytes < 2 * SLAB_BYTES; end++) {
            rows += window->batches[end]->matrix.shape[0];
            bytes += af_batch_bytes(&window->batches[end]->matrix);
        }
        AF_TRY(share_slab(window, first, end, bytes, error));
    }
    return ANNFEED_OK;
}

int64_t af_window_fill_tasks(const af_window *window)
{
    return window->request_count + (window->labels->obs ? (int64_t)window->labels->obs->width : 0);
}

annfeed_status af_window_fill(af_window *window, int64_t task, af_reader *reader,
                              annfeed_error *error)
{
    if (task < window->request_count)
        return af_stack_read(reader, &window->loader->source->x, request_at(window, task),
                             window->format, error);
    return af_frame_place(window->labels->obs, (size_t)(task - window->request_count),
                          window->obs_pieces, window->request_count, window->places, error);
}

int64_t af_window_seal_tasks(const af_window *window)
{
    if (window->loader->source->x.about.layout == ANNFEED_DENSE)
        return 0;
    return af_min(window->batch_count, window->loader->options.threads);
}

void af_window_seal(af_window *window, int64_t task)
{
    int64_t tasks = af_max(af_window_seal_tasks(window), 1);
    for (int64_t i = window->batch_count * task / tasks;
         i < window->batch_count * (task + 1) / tasks; i++) {
        annfeed_batch *batch = window->batches[i];
        af_batch_seal(&batch->matrix, window->slots, window->slot_of_place + batch->offset);
    }
}

void af_window_clear(af_window *window)
{
    for (int64_t i = 0; i < window->batch_count; i++)
        annfeed_batch_free(window->batches[i]);
    for (int64_t i = 0; window->obs_pieces && i < window->request_count; i++)
        annfeed_frame_free(window->obs_pieces[i]);
    af_labels_release(window->labels);
    free(window->batches);
    free(window->sorted_rows);
    free(window->places);
    free(window->slot_of_place);
    free(window->slots);
    af_buffer_free(&window->requests);
    free(window->obs_pieces);
    *window = (af_window){0};
}
