#include "load/loader.h"

#include <inttypes.h>

#include "base/pool.h"
#include "base/system.h"
#include "load/direct_io.h"
#include "load/requests.h"

enum {
    /* Readahead of ranges that are in the page cache only costs time, so it stops this many windows
     * after the last one that had to come from a device. */
    READAHEAD_WINDOWS = 16,
    READAHEADS_IN_A_WAIT = 128, /* so many take as long as one wait, so a stray one is let pass */
    BOOKKEEPING_BYTES_PER_ROW = 96,
    WAIT_SHARE_DIVISOR =
        10, /* a consumer that waits less than this part of the time is the limit */
};

static annfeed_status open_totals(af_loader_input *input, annfeed_error *error)
{
    const annfeed_source *source = input->source;
    AF_TRY(AF_NEW(input->totals, source->dataset_count, error));
    for (size_t i = 0; i < source->dataset_count; i++)
        AF_TRY(af_totals_open(source->datasets[i], &input->totals[i], error));
    return ANNFEED_OK;
}

static void free_input(af_loader_input *input)
{
    for (size_t i = 0; input->totals && i < input->source->dataset_count; i++)
        af_totals_free(&input->totals[i]);
    free(input->totals);
    free(input->is_kept);
    af_measured_sets_free(&input->measured);
    annfeed_source_free(input->source);
}

static annfeed_status add_input(annfeed_loader *loader, annfeed_source *source,
                                annfeed_error *error)
{
    const annfeed_source *x = loader->source;
    if (source->dataset_count != x->dataset_count ||
        memcmp(source->starts, x->starts, (x->dataset_count + 1) * sizeof *x->starts) != 0)
        return af_fail(error, ANNFEED_ERROR_MISMATCH,
                       "%s: its datasets or their rows differ in number from those of %s",
                       source->x.parts[0].matrix->label, x->x.parts[0].matrix->label);
    af_retain(&source->references);
    loader->inputs[loader->input_count++].source = source;
    for (size_t i = 0; i < source->x.part_count; i++)
        loader->is_remote |= source->x.parts[i].matrix->values->is_remote;
    loader->mean_row_bytes +=
        af_min(af_stack_mean_row_bytes(&source->x), INT64_MAX - loader->mean_row_bytes);
    return ANNFEED_OK;
}

static annfeed_status create_pools(annfeed_loader *loader, annfeed_error *error)
{
    annfeed_pinning pinning = loader->options.pinning;
    if (!pinning.pin != !pinning.unpin)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "pinning needs both pin and unpin");
    AF_TRY(af_slab_pool_create(&loader->slabs, error));
    AF_TRY(af_slab_pool_create(&loader->transformed_slabs, error));
    af_slab_pool_pin(loader->transformed_slabs, pinning);
    for (size_t i = 0; i < loader->input_count; i++) {
        if (loader->inputs[i].is_handed_out)
            af_slab_pool_pin(loader->slabs, pinning);
    }
    return ANNFEED_OK;
}

static annfeed_status set_up(annfeed_loader *loader, annfeed_error *error)
{
    annfeed_loader_options *options = &loader->options;
    if (options->threads < 0 || options->threads > AF_MAX_THREADS)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "threads must be between 1 and %d",
                       AF_MAX_THREADS);
    if (options->direct_io && options->buffered_io)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "give only one of direct_io and buffered_io");
    if (options->threads == 0)
        options->threads = (int)af_min(annfeed_default_threads(), AF_MAX_THREADS);
    AF_TRY(AF_NEW(loader->inputs, options->array_count + 1, error));
    AF_TRY(add_input(loader, loader->source, error));
    for (size_t i = 0; i < options->array_count; i++)
        AF_TRY(add_input(loader, options->arrays[i], error));
    AF_TRY(af_loader_plan_outputs(loader, error));
    options->arrays = NULL; /* these are the caller's */
    options->transforms = NULL;
    options->tokens = NULL;
    options->array_names = NULL;
    for (size_t i = 0; i < loader->input_count; i++) {
        if (loader->inputs[i].format.wants_totals)
            AF_TRY(open_totals(&loader->inputs[i], error));
    }
    AF_TRY(af_choose_kept_parts(loader, error));
    loader->stored_bytes = af_guess_stored_bytes(loader);
    return create_pools(loader, error);
}

annfeed_status annfeed_loader_create(annfeed_source *source, const annfeed_loader_options *options,
                                     annfeed_loader **loader, annfeed_error *error)
{
    AF_TRY(AF_NEW(*loader, 1, error));
    (*loader)->source = source;
    (*loader)->options = options ? *options : (annfeed_loader_options){0};
    (*loader)->memory_limit = annfeed_memory_limit();
    (*loader)->readahead_windows = 2;
    annfeed_status status = set_up(*loader, error);
    if (status != ANNFEED_OK) {
        annfeed_loader_free(*loader);
        *loader = NULL;
    }
    return status;
}

void annfeed_loader_free(annfeed_loader *loader)
{
    if (!loader || !af_release(&loader->references))
        return;
    af_slab_pool_close(loader->slabs);
    af_slab_pool_close(loader->transformed_slabs);
    for (size_t i = 0; i < loader->input_count; i++)
        free_input(&loader->inputs[i]);
    free(loader->inputs);
    if (loader->has_widened_cache)
        af_cache_narrow();
    for (size_t i = 0; i < loader->stage_count; i++) {
        if (loader->stages[i].free_state)
            loader->stages[i].free_state(loader->stages[i].state);
    }
    free(loader->stages);
    free(loader->outputs);
    af_names_free(&loader->names);
    free(loader);
}

void af_loader_record_work(annfeed_loader *loader, af_read_tally *tally, int64_t nanoseconds)
{
    af_count(&loader->bytes_read, tally->bytes);
    af_count(&loader->read_nanoseconds, tally->nanoseconds);
    af_count(&loader->work_nanoseconds, nanoseconds);
    af_count(&loader->watched_reads, tally->watched_reads);
    af_count(&loader->slow_reads, tally->slow_reads);
    *tally = (af_read_tally){0};
}

bool af_loader_should_read_ahead(annfeed_loader *loader)
{
    if (atomic_exchange(&loader->slow_reads, 0) * READAHEADS_IN_A_WAIT >
        atomic_exchange(&loader->watched_reads, 0))
        loader->readahead_windows = READAHEAD_WINDOWS;
    return atomic_fetch_sub(&loader->readahead_windows, 1) > 0;
}

annfeed_status af_loader_check_memory(const annfeed_loader *loader, int windows, int64_t rows,
                                      double bytes, annfeed_error *error)
{
    bytes += (double)rows * BOOKKEEPING_BYTES_PER_ROW;
    if (windows * bytes <= (double)loader->memory_limit)
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_MEMORY,
                   "a window of %" PRId64 " rows takes %.0f MB and the loader holds %d, but this "
                   "process may use only %.0f MB; lower chunk_size, preload_nchunks or batch_size",
                   rows, bytes / 1e6, windows, (double)loader->memory_limit / 1e6);
}

annfeed_stats annfeed_loader_stats(const annfeed_loader *loader)
{
    int64_t waiting = loader->wait_nanoseconds;
    int64_t reading = loader->read_nanoseconds;
    int64_t decoding = af_max(loader->work_nanoseconds - reading, 0);
    int64_t elapsed = waiting + loader->consumer_nanoseconds;
    /* Fetchers wait side by side, so there it is the decoders' idleness that tells. */
    bool is_reading =
        loader->fetches ? decoding / loader->options.threads < elapsed / 2 : reading > decoding;
    const char *limit = is_reading ? "reading" : "decoding";
    if (waiting <= elapsed / WAIT_SHARE_DIVISOR)
        limit = "consumer";
    return (annfeed_stats){
        .rows = loader->rows,
        .batches = loader->batches,
        .bytes_read = loader->bytes_read,
        .wait_seconds = (double)waiting / 1e9,
        .read_seconds = (double)reading / 1e9,
        .decode_seconds = (double)decoding / 1e9,
        .threads = loader->options.threads,
        .limited_by = limit,
        .direct_io = loader->fetches && !loader->is_remote,
    };
}
