/* A window's first steps, which read nothing: its batches, and its rows cut into requests. */
#include "base/sort.h"
#include "join/columns/frame.h"
#include "load/requests.h"

enum {
    COLUMN_CHUNK_ROWS = 1024, /* as in a collection */
    FEW_ROWS = 32,            /* of such a chunk */
};

static void describe_batch(const af_window *window, annfeed_batch *batch, int64_t rows)
{
    const annfeed_loader *loader = window->loader;
    const af_annotations *annotations = window->annotations;
    batch->input_count = loader->input_count;
    batch->output_count = loader->output_count;
    for (size_t i = 0; i < loader->output_count; i++)
        batch->matrices[i] = loader->outputs[i].form;
    for (size_t i = 0; i < loader->input_count; i++)
        *af_batch_input(loader, batch, i) = loader->inputs[i].source->x.about;
    for (size_t i = 0; i < loader->matrix_count; i++)
        batch->matrices[i].shape[0] = rows;
    for (size_t i = 0; i < annotations->code_columns; i++) {
        annfeed_matrix *column = &batch->matrices[loader->input_count + i];
        column->values = annotations->codes + (int64_t)i * annotations->row_count + batch->offset;
        column->nnz = rows;
    }
}

annfeed_status af_window_cut_batches(af_window *window, int64_t batch_size,
                                     const int64_t *batch_sizes, int64_t batch_count,
                                     annfeed_error *error)
{
    const annfeed_loader *loader = window->loader;
    af_annotations *annotations = window->annotations;
    int64_t count = annotations->row_count;
    if (loader->source->codes) {
        annotations->code_columns = loader->source->codes->names.count;
        AF_TRY(AF_NEW(annotations->codes, annotations->code_columns * (size_t)count, error));
    }
    int64_t sides = af_window_sides(window);
    AF_TRY(AF_NEW(window->batches, sides * batch_count, error));
    window->batch_count = sides * batch_count;
    for (int64_t i = 0, offset = 0; i < window->batch_count; i++) {
        size_t size = sizeof(annfeed_batch) + loader->matrix_count * sizeof(annfeed_matrix);
        AF_TRY(AF_KEEP(window->batches[i], af_allocate(1, size), error));
        annfeed_batch *batch = window->batches[i];
        af_retain(&annotations->references);
        batch->annotations = annotations;
        batch->offset = offset;
        int64_t rows = batch_sizes ? batch_sizes[i]
                                   : af_min(batch_size, count - i / sides * batch_size) / sides;
        describe_batch(window, batch, rows);
        offset += rows;
    }
    return ANNFEED_OK;
}

/* With the row's number in its key, consumers that were given one seed still draw apart. */
annfeed_status af_window_key_rows(af_window *window, uint64_t seed, int64_t first_batch,
                                  annfeed_error *error)
{
    if (!window->loader->draws)
        return ANNFEED_OK;
    AF_TRY(AF_NEW(window->keys, window->annotations->row_count, error));
    for (int64_t i = 0; i < window->batch_count; i++) {
        const annfeed_batch *batch = window->batches[i];
        const int64_t *rows = annfeed_batch_rows(batch);
        uint64_t key = af_random(seed, (uint64_t)first_batch + (uint64_t)i);
        for (int64_t row = 0; row < batch->matrices[0].shape[0]; row++)
            window->keys[batch->offset + row] =
                af_random(af_random(key, (uint64_t)row), (uint64_t)rows[row]);
    }
    return ANNFEED_OK;
}

/* Rows are read ahead as they are measured, before the window's true size can refuse it. */
static bool is_likely_to_fit(const af_window *window)
{
    int64_t rows = window->annotations->row_count;
    double bytes = (double)rows * (double)window->loader->mean_row_bytes;
    return af_loader_check_memory(window->loader, window->windows_held, rows, bytes, NULL) ==
           ANNFEED_OK;
}

static annfeed_status make_room(af_window *window, annfeed_error *error)
{
    const annfeed_loader *loader = window->loader;
    int64_t count = window->annotations->row_count;
    AF_TRY(AF_NEW(window->sorted_rows, count, error));
    AF_TRY(AF_NEW(window->positions, count, error));
    AF_TRY(AF_NEW(window->slot_of_position, count, error));
    AF_TRY(AF_NEW(window->inputs, loader->input_count, error));
    for (size_t m = 0; m < loader->input_count; m++) {
        window->inputs[m].stack = &loader->inputs[m].source->x;
        window->inputs[m].format = loader->inputs[m].format;
        AF_TRY(AF_NEW(window->inputs[m].slots, count, error));
    }
    return ANNFEED_OK;
}

/* A window of scattered rows needs a few from each of many chunks of row pointers and of obs, and
 * so does the next. Decoding those again each time would cost more than the rows themselves. */
static void widen_cache_if_scattered(const af_window *window)
{
    const int64_t *rows = window->sorted_rows;
    int64_t count = window->annotations->row_count, chunks = 0;
    for (int64_t i = 1; i < count; i++)
        chunks += rows[i] / COLUMN_CHUNK_ROWS != rows[i - 1] / COLUMN_CHUNK_ROWS;
    if (count < chunks * FEW_ROWS && !atomic_exchange(&window->loader->has_widened_cache, true))
        af_cache_widen(window->loader->memory_limit);
}

annfeed_status af_window_arrange(af_window *window, annfeed_error *error)
{
    int64_t count = window->annotations->row_count;
    AF_TRY(make_room(window, error));
    memcpy(window->sorted_rows, window->annotations->rows, (size_t)count * sizeof(int64_t));
    AF_TRY(af_sort_keys(window->sorted_rows, window->positions, count, error));
    for (int64_t i = 0; i < count; i++)
        window->slot_of_position[window->positions[i]] = i;
    widen_cache_if_scattered(window);
    AF_TRY(af_cut_requests(window, error));
    AF_TRY(AF_NEW(window->nonzeros, af_window_read_tasks(window), error));
    AF_TRY(AF_NEW(window->held, af_window_task_count(window, AF_MEASURE), error));
    window->held_count = af_window_task_count(window, AF_MEASURE);
    window->shared_chunks.keeps_all = true;
    bool fetches = window->fetches;
    window->readahead =
        !fetches && af_loader_should_read_ahead(window->loader) && is_likely_to_fit(window);
    if (fetches || window->readahead)
        AF_TRY(AF_NEW(window->ranges, af_window_read_tasks(window), error));
    const annfeed_table *obs = window->loader->source->obs;
    if (!obs)
        return ANNFEED_OK;
    AF_TRY(AF_NEW(window->request_obs, window->request_count, error));
    for (int64_t i = 0; i < window->request_count; i++)
        AF_TRY(af_frame_create(obs, &window->request_obs[i], error));
    return af_frame_create(obs, &window->annotations->obs, error);
}
