#include "load/loader.h"

#include <inttypes.h>

#include "base/pool.h"
#include "base/system.h"

enum {
    /* Announcing ranges that are in the page cache only costs time, so it stops this many windows
     * after the last one that had to come from a device. */
    ANNOUNCED_WINDOWS = 16,
    BOOKKEEPING_BYTES_PER_ROW = 96,
    WAIT_SHARE_DIVISOR =
        10, /* a consumer that waits less than this part of the time is the limit */
};

annfeed_status annfeed_loader_create(annfeed_source *source, const annfeed_loader_options *options,
                                     annfeed_loader **loader, annfeed_error *error)
{
    *loader = NULL;
    annfeed_loader_options chosen = options ? *options : (annfeed_loader_options){0};
    if (chosen.threads < 0 || chosen.threads > AF_MAX_THREADS)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "threads must be between 1 and %d",
                       AF_MAX_THREADS);
    if (chosen.threads == 0)
        chosen.threads = (int)af_min(annfeed_default_threads(), AF_MAX_THREADS);
    AF_TRY(AF_NEW(*loader, 1, error));
    af_retain(&source->references);
    (*loader)->source = source;
    (*loader)->options = chosen;
    (*loader)->memory_limit = af_memory_limit();
    (*loader)->windows_to_announce = 2;
    annfeed_status status = af_slab_pool_create(&(*loader)->slabs, error);
    if (status != ANNFEED_OK) {
        annfeed_loader_free(*loader);
        *loader = NULL;
    }
    return status;
}

void annfeed_loader_free(annfeed_loader *loader)
{
    if (loader && af_release(&loader->references)) {
        af_slab_pool_close(loader->slabs);
        annfeed_source_free(loader->source);
        free(loader);
    }
}

void af_loader_record_work(annfeed_loader *loader, af_read_tally *tally, int64_t nanoseconds)
{
    af_count(&loader->bytes_read, tally->bytes);
    af_count(&loader->read_nanoseconds, tally->nanoseconds);
    af_count(&loader->work_nanoseconds, nanoseconds);
    if (tally->slow_reads > 0)
        loader->windows_to_announce = ANNOUNCED_WINDOWS;
    *tally = (af_read_tally){0};
}

bool af_loader_should_announce(annfeed_loader *loader)
{
    return atomic_fetch_sub(&loader->windows_to_announce, 1) > 0;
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
    const char *limit = reading > decoding ? "reading" : "decoding";
    if (waiting <= (waiting + loader->consumer_nanoseconds) / WAIT_SHARE_DIVISOR)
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
    };
}
