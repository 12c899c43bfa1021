#include "shuffle/stream/chunk_keeper.h"

#include "base/latch.h"
#include "base/pool.h"
#include "base/random.h"
#include "base/system.h"
#include "shuffle/stream/stream_file.h"

#define BATCH_BYTES (BATCH_CHUNKS * AF_STREAM_CHUNK_BYTES)

enum {
    BATCH_CHUNKS = 8,
    MAX_BATCHES = 64, /* so a large block is taken at once, and written while the next is made */
    QUEUE_DIVISOR = 8,
    HASH_CHAINS = 8,
    MAX_THREADS = 8,
    PAGE_CACHE_DIVISOR = 8,
    WAIT_NANOSECONDS = 100000000,
};

typedef struct {
    af_stream_node *node; /* the threads read only its type */
    size_t number;
    af_bytes bytes;
    af_buffer copy;
    af_stream_chunk kept;
    uint64_t hash;
} queued_chunk;

typedef struct {
    af_chunk_keeper *keeper;
    queued_chunk chunks[BATCH_CHUNKS];
    int64_t count;
    size_t bytes;
    af_job job;
    af_latch is_done;
} batch;

struct af_chunk_keeper {
    af_parallel *parallel;
    af_pool *pool;
    af_encoder *encoders[MAX_THREADS];
    af_outcome outcome;
    batch batches[MAX_BATCHES];
    size_t queue_bytes; /* the most that the batches should take */
    size_t batch_count;
    size_t threads;
    size_t filling;
    size_t room;           /* for copies */
    uint64_t cached_bytes; /* that may still be left in the page cache */

    af_stream_tree *tree;
    const char *path;
    bool is_shared;
    bool has_version;
    af_disk_file file;
    _Atomic uint64_t file_size;
};

/* In several chains at once, since each step of one must wait for the last. */
static uint64_t hash_chunk(uint64_t key, af_bytes rest)
{
    uint64_t chains[HASH_CHAINS] = {0};
    for (; rest.size >= sizeof chains; af_take(&rest, sizeof chains)) {
#pragma GCC unroll 8
        for (size_t i = 0; i < HASH_CHAINS; i++)
            chains[i] = af_mix(chains[i] + af_load64(rest.data + i * sizeof *chains) + 1);
    }
    return af_hash(af_hash(key, (af_bytes){(const uint8_t *)chains, sizeof chains}), rest);
}

static annfeed_status write_chunk(af_chunk_keeper *self, queued_chunk *chunk, af_encoder *encoder,
                                  annfeed_error *error)
{
    annfeed_dtype dtype = chunk->node->form.dtype;
    af_encoding encoding = af_stream_encoding(dtype);
    af_buffer *encoded = af_encoder_spare(encoder);
    encoded->size = 0;
    AF_TRY(af_encode(encoder, &encoding, chunk->bytes, dtype, encoded, error));
    if (self->has_version) /* then it never lies elsewhere, and these bytes are fewer */
        chunk->hash = hash_chunk(chunk->number, af_buffer_bytes(encoded));
    chunk->kept.size = (uint32_t)encoded->size;
    chunk->kept.offset = atomic_fetch_add(&self->file_size, encoded->size);
    return af_disk_write(&self->file, chunk->kept.offset, af_buffer_bytes(encoded), error);
}

static void process(void *context, int64_t task, int thread)
{
    af_chunk_keeper *self = ((batch *)context)->keeper;
    queued_chunk *chunk = &((batch *)context)->chunks[task];
    if (!self->has_version)
        chunk->hash = hash_chunk(chunk->number, chunk->bytes);
    annfeed_error error;
    if (chunk->kept.home == AF_KEPT_IN_FILE && !self->outcome.failed)
        af_outcome_note(&self->outcome, write_chunk(self, chunk, self->encoders[thread], &error),
                        &error);
}

static void mark_done(void *context, int thread)
{
    (void)thread;
    af_latch_open(&((batch *)context)->is_done);
}

/* So that a large stream does not push all else out of the page cache. */
static void count_written(af_chunk_keeper *self, const af_stream_chunk *chunk)
{
    self->cached_bytes -= af_min_size(self->cached_bytes, chunk->size);
    uint64_t end = chunk->offset + chunk->size;
    if (self->cached_bytes == 0 && end % AF_WRITE_BACK_BYTES < chunk->size)
        af_disk_uncache_behind(&self->file, end);
}

/* Waits for the batch, and notes in the tree what became of its chunks. */
static annfeed_status empty(af_chunk_keeper *self, batch *full, annfeed_error *error)
{
    while (!af_latch_wait(&full->is_done, af_nanoseconds() + WAIT_NANOSECONDS))
        AF_TRY(af_parallel_report(self->parallel, error));
    for (queued_chunk *chunk = full->chunks; chunk < full->chunks + full->count; chunk++) {
        chunk->node->form.chunks_hash += chunk->hash;
        ((af_stream_chunk *)chunk->node->chunks.data)[chunk->number] = chunk->kept;
        if (chunk->kept.home == AF_KEPT_IN_FILE)
            count_written(self, &chunk->kept);
    }
    full->count = 0;
    full->bytes = 0;
    return ANNFEED_OK;
}

static annfeed_status empty_all(af_chunk_keeper *self, annfeed_error *error)
{
    for (size_t i = 0; i < self->batch_count; i++)
        AF_TRY(empty(self, &self->batches[i], error));
    return af_outcome_status(&self->outcome, error);
}

/* Goes on with the first batch that is done, so that the others take memory only when needed. */
static annfeed_status submit(af_chunk_keeper *self, annfeed_error *error)
{
    batch *full = &self->batches[self->filling];
    if (full->count == 0)
        return ANNFEED_OK;
    full->job = (af_job){process, mark_done, full, .task_count = full->count};
    size_t affordable = self->queue_bytes / af_max_size(full->bytes, BATCH_BYTES);
    size_t usable = af_min_size(affordable, self->batch_count);
    /* Files give small blocks at a steady rate, which a short queue keeps in the cache. */
    if (self->has_version)
        usable = af_min_size(usable, self->threads + 1);
    af_latch_close(&full->is_done);
    af_pool_submit(self->pool, &full->job);
    size_t next = 0;
    while (next < usable && !af_latch_wait(&self->batches[next].is_done, 0))
        next++;
    size_t in_turn = self->filling + 1 < usable ? self->filling + 1 : 0;
    self->filling = next < usable ? next : in_turn;
    AF_TRY(empty(self, &self->batches[self->filling], error));
    /* A failure is noted before its message is. */
    return self->outcome.failed ? empty_all(self, error)
                                : af_parallel_report(self->parallel, error);
}

static annfeed_status open_file(af_chunk_keeper *self, annfeed_error *error)
{
    if (self->file.path)
        return ANNFEED_OK;
    /* A worker of an earlier run may still be reading the old one. */
    AF_TRY(af_disk_remove(self->path, "", error));
    return af_disk_open(self->path, "", true, &self->file, error);
}

/* Sets `kept`, but for a place in the file; and `bytes` to what lasts until the batch is done. */
static annfeed_status find_home(af_chunk_keeper *self, queued_chunk *chunk, bool is_resident,
                                annfeed_error *error)
{
    size_t size = chunk->bytes.size;
    chunk->kept = (af_stream_chunk){.size = (uint32_t)size};
    if (self->is_shared || (!is_resident && size > self->room)) {
        AF_TRY(open_file(self, error));
        if (is_resident)
            return ANNFEED_OK;
        chunk->copy.size = 0;
        AF_TRY(af_buffer_append(&chunk->copy, chunk->bytes.data, size, error));
        chunk->bytes.data = chunk->copy.data;
        return ANNFEED_OK;
    }
    if (!is_resident) {
        void *copy;
        AF_TRY(AF_KEEP(copy, af_reallocate(NULL, size, 1), error));
        chunk->bytes.data = memcpy(copy, chunk->bytes.data, size);
        self->room -= size;
    }
    chunk->kept.home = is_resident ? AF_KEPT_IN_PLACE : AF_KEPT_IN_COPY;
    chunk->kept.memory = chunk->bytes.data;
    return ANNFEED_OK;
}

annfeed_status af_chunk_keeper_add(af_chunk_keeper *keeper, af_stream_node *node, af_bytes chunk,
                                   bool is_resident, annfeed_error *error)
{
    if (chunk.size > AF_MAX_CHUNK_BYTES)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "one row, or a few strings, take more than %zu GiB; make them shorter",
                       AF_MAX_CHUNK_BYTES / AF_GIB);
    batch *filling = &keeper->batches[keeper->filling];
    queued_chunk *next = &filling->chunks[filling->count];
    next->node = node;
    next->number = node->chunks.size / sizeof next->kept;
    next->bytes = chunk;
    AF_TRY(af_buffer_append(&node->chunks, &(af_stream_chunk){0}, sizeof next->kept, error));
    AF_TRY(find_home(keeper, next, is_resident, error));
    ((af_stream_chunk *)node->chunks.data)[next->number] = next->kept;
    filling->bytes += chunk.size;
    bool is_full = ++filling->count == BATCH_CHUNKS ||
                   filling->bytes >= af_min_size(BATCH_BYTES, keeper->queue_bytes);
    return is_full ? submit(keeper, error) : ANNFEED_OK;
}

void af_chunk_keeper_begin(af_chunk_keeper *keeper, af_stream_tree *tree, const char *path,
                           bool is_shared, bool has_version)
{
    keeper->tree = tree;
    keeper->path = path;
    keeper->is_shared = is_shared || has_version;
    keeper->has_version = has_version;
    keeper->file_size = 0;
}

annfeed_status af_chunk_keeper_flush(af_chunk_keeper *keeper, annfeed_error *error)
{
    AF_TRY(submit(keeper, error));
    AF_TRY(empty_all(keeper, error));
    return keeper->file.path ? af_stream_tree_attach(keeper->tree, keeper->path, error)
                             : ANNFEED_OK;
}

annfeed_status af_chunk_keeper_end(af_chunk_keeper *keeper, uint64_t version, annfeed_error *error)
{
    AF_TRY(submit(keeper, error));
    AF_TRY(empty_all(keeper, error));
    if (keeper->is_shared) {
        AF_TRY(open_file(keeper, error));
        AF_TRY(af_stream_file_describe(keeper->tree, version, &keeper->file, keeper->file_size,
                                       error));
    }
    if (!keeper->file.path)
        return ANNFEED_OK;
    AF_TRY(af_disk_close(&keeper->file, error));
    return af_stream_tree_attach(keeper->tree, keeper->path, error);
}

annfeed_status af_chunk_keeper_create(const annfeed_shuffle_options *options, af_parallel *parallel,
                                      af_chunk_keeper **keeper, annfeed_error *error)
{
    AF_TRY(AF_NEW(*keeper, 1, error));
    af_chunk_keeper *self = *keeper;
    self->parallel = parallel;
    self->room = options->memory / AF_STREAM_MEMORY_DIVISOR;
    self->queue_bytes = options->memory / QUEUE_DIVISOR;
    self->cached_bytes = annfeed_memory_limit() / PAGE_CACHE_DIVISOR;
    self->batch_count = af_min_size(af_max_size(self->queue_bytes / BATCH_BYTES, 1), MAX_BATCHES);
    for (batch *each = self->batches; each < self->batches + self->batch_count; each++) {
        each->keeper = self;
        af_latch_init(&each->is_done);
        af_latch_open(&each->is_done);
    }
    int threads = (int)af_min(af_min(options->threads, MAX_THREADS), (int64_t)self->batch_count);
    self->threads = (size_t)threads;
    for (int i = 0; i < threads; i++)
        AF_TRY(af_encoder_create(&self->encoders[i], error));
    return af_pool_create(threads, &self->pool, error);
}

void af_chunk_keeper_free(af_chunk_keeper *keeper)
{
    if (!keeper)
        return;
    af_pool_free(keeper->pool);
    for (batch *each = keeper->batches; each < keeper->batches + keeper->batch_count; each++) {
        for (size_t i = 0; i < BATCH_CHUNKS; i++)
            af_buffer_free(&each->chunks[i].copy);
        af_latch_destroy(&each->is_done);
    }
    for (size_t i = 0; i < MAX_THREADS; i++)
        af_encoder_free(keeper->encoders[i]);
    af_disk_close(&keeper->file, NULL);
    free(keeper);
}
