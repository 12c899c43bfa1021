#include "store/blocks.h"

#include "base/arithmetic.h"
#include "base/cache.h"

#define SMALL_BLOCK_BYTES (128 * AF_KIB)
#define LARGE_BLOCK_BYTES (2 * AF_MIB) /* for a stretch that is read from end to end */
#define MAX_HELD_BYTES (256 * AF_MIB)

typedef struct {
    af_store base;
    af_object file; /* its store is retained */
    af_cache_owner blocks;
} block_store;

typedef struct {
    block_store *store;
    uint64_t start;
    uint64_t size; /* one of the two, though the file may end sooner */
    af_cache_entry *entry;
} block;

/* Their own, so that blocks and what is decoded from them do not push each other out. */
static af_cache all_blocks = {.budget = 32 * AF_MIB};
static _Thread_local af_offline_work *offline;

static block block_around(block_store *store, uint64_t offset, uint64_t size)
{
    return (block){store, offset - offset % size, size, NULL};
}

static uint64_t key_of(const block *wanted)
{
    return wanted->start + (wanted->size == LARGE_BLOCK_BYTES);
}

/* Sets `found` if it returns true. */
static bool find_cached(block_store *store, uint64_t offset, block *found)
{
    static const uint64_t sizes[] = {LARGE_BLOCK_BYTES, SMALL_BLOCK_BYTES};
    for (size_t i = 0; i < AF_COUNT(sizes); i++) {
        *found = block_around(store, offset, sizes[i]);
        if ((found->entry = af_cache_peek(&store->blocks, key_of(found))))
            return true;
    }
    return false;
}

static bool continues_a_stretch(block_store *store, uint64_t offset)
{
    for (uint64_t back = SMALL_BLOCK_BYTES; back <= 2 * SMALL_BLOCK_BYTES; back *= 2) {
        block earlier;
        if (offset < back || !find_cached(store, offset - back, &earlier))
            return false;
        af_cache_release(earlier.entry);
    }
    return true;
}

static annfeed_status load_block(void *context, af_buffer *contents, annfeed_error *error)
{
    const block *wanted = context;
    const af_object *file = &wanted->store->file;
    return af_object_read_into(file, wanted->start,
                               af_min_size(wanted->size, file->size - wanted->start), contents,
                               NULL, error);
}

static annfeed_status get_block(block_store *store, uint64_t offset, block *found,
                                annfeed_error *error)
{
    if (find_cached(store, offset, found))
        return ANNFEED_OK;
    bool is_large = store->file.size <= LARGE_BLOCK_BYTES || continues_a_stretch(store, offset);
    *found = block_around(store, offset, is_large ? LARGE_BLOCK_BYTES : SMALL_BLOCK_BYTES);
    return af_cache_get_in(&all_blocks, &store->blocks, key_of(found), load_block, found,
                           &found->entry, error);
}

/* Returns how much of the range the block had. */
static size_t copy_from(const block *source, uint64_t offset, size_t size, uint8_t *target)
{
    af_bytes bytes = af_cache_contents(source->entry);
    if (offset < source->start || offset - source->start >= bytes.size)
        return 0;
    size = af_min_size(size, bytes.size - (offset - source->start));
    memcpy(target, bytes.data + (offset - source->start), size);
    return size;
}

/* Takes over the block's entry. */
static annfeed_status hold(af_offline_work *work, block taken, annfeed_error *error)
{
    annfeed_status status = af_buffer_append(&work->held, &taken, sizeof taken, error);
    if (status != ANNFEED_OK)
        af_cache_release(taken.entry);
    work->held_bytes += taken.size;
    return status;
}

static annfeed_status read_offline(block_store *store, uint64_t offset, size_t size,
                                   uint8_t *target, annfeed_error *error)
{
    for (size_t at = 0; at < size;) {
        const block *held = (const block *)offline->held.data;
        size_t copied = 0;
        for (size_t i = 0; copied == 0 && i < offline->held.size / sizeof *held; i++)
            copied = copy_from(&held[i], offset + at, size - at, target + at);
        at += copied;
        if (copied > 0)
            continue;
        block cached;
        if (!find_cached(store, offset + at, &cached)) {
            offline->missed = &store->base;
            offline->offset = offset + at;
            offline->size = size - at;
            return af_fail(error, ANNFEED_ERROR_IO, "it has not been fetched yet");
        }
        AF_TRY(hold(offline, cached, error));
    }
    return ANNFEED_OK;
}

/* Copies the start of a read from a cached block, which may be all of a small file, and returns the
 * rest. That is at least a byte, since the server's answer tells whether the file has changed. */
static af_read uncached_part(af_read read)
{
    block_store *store = (block_store *)read.object->store;
    size_t copied = 0;
    block cached;
    if (read.size > 1 && find_cached(store, read.offset, &cached)) {
        copied = copy_from(&cached, read.offset, read.size - 1, read.target);
        af_cache_release(cached.entry);
    }
    return (af_read){&store->file, read.offset + copied, read.size - copied,
                     (uint8_t *)read.target + copied};
}

static annfeed_status read_direct(const af_object *object, uint64_t offset, size_t size,
                                  void *target, bool *was_slow, annfeed_error *error)
{
    *was_slow = true;
    af_read rest = uncached_part((af_read){object, offset, size, target});
    return af_object_read(rest.object, rest.offset, rest.size, rest.target, NULL, error);
}

static annfeed_status read_range(const af_object *object, uint64_t offset, size_t size,
                                 void *target, bool *was_slow, annfeed_error *error)
{
    block_store *store = (block_store *)object->store;
    if (offline)
        return read_offline(store, offset, size, target, error);
    if (size > SMALL_BLOCK_BYTES)
        return read_direct(object, offset, size, target, was_slow, error);
    for (size_t at = 0; at < size;) {
        block source;
        AF_TRY(get_block(store, offset + at, &source, error));
        at += copy_from(&source, offset + at, size - at, (uint8_t *)target + at);
        af_cache_release(source.entry);
    }
    return ANNFEED_OK;
}

static annfeed_status read_all(const af_read *reads, size_t count, annfeed_error *error)
{
    af_read rests[AF_READS_AT_ONCE] = {0};
    for (size_t i = 0; i < count; i++)
        rests[i] = uncached_part(reads[i]);
    return af_object_read_all(rests, count, NULL, error);
}

static annfeed_status find(af_object *object, annfeed_error *error)
{
    (void)error;
    const af_object *file = &((block_store *)object->store)->file;
    object->exists = true;
    object->size = file->size;
    object->version = file->version;
    return ANNFEED_OK;
}

static void destroy(af_store *base)
{
    block_store *store = (block_store *)base;
    af_cache_forget(&store->blocks);
    af_store_release(store->file.store);
    free(store);
}

annfeed_status af_store_open_blocks(const af_object *file, af_store **store, annfeed_error *error)
{
    static const af_store_table functions = {.find = find,
                                             .read = read_range,
                                             .read_direct = read_direct,
                                             .read_all = read_all,
                                             .destroy = destroy};
    block_store *self;
    AF_TRY(AF_NEW(self, 1, error));
    *self = (block_store){.base = {&functions, .is_remote = true}, .file = *file};
    af_store_retain(file->store);
    *store = &self->base;
    return ANNFEED_OK;
}

void af_work_offline(af_offline_work *work)
{
    offline = work;
}

annfeed_status af_offline_fetch(af_offline_work *work, annfeed_error *error)
{
    block_store *store = (block_store *)work->missed;
    work->missed = NULL;
    for (uint64_t at = work->offset; at < work->offset + work->size;) {
        if (work->held_bytes > MAX_HELD_BYTES)
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "its description is spread over more than %zu MiB; copy the file to a "
                           "disk",
                           MAX_HELD_BYTES / AF_MIB);
        block fetched;
        AF_TRY(get_block(store, at, &fetched, error));
        AF_TRY(hold(work, fetched, error));
        at = fetched.start + fetched.size;
    }
    return ANNFEED_OK;
}

void af_offline_free(af_offline_work *work)
{
    for (size_t i = 0; i < work->held.size / sizeof(block); i++)
        af_cache_release(((const block *)work->held.data)[i].entry);
    af_buffer_free(&work->held);
}
