/* A run gets its place under the lock and is written outside it, by the thread that placed it. So a
 * slow disk holds up the threads that encode, and no backlog grows. */
#include "array/zarr/shard_writer.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "array/zarr/stamp.h"
#include "base/random.h"
#include "store/disk.h"

typedef struct entry {
    af_chunk_run run;
    struct entry *next;
    /* Once it has its place. */
    af_shard_key key;
    uint64_t offset;
    uint64_t write_back_size; /* of the range that ends where the run does */
} entry;

struct af_shard_writer {
    const char *folder;
    int ndim;
    int64_t shard_chunks;
    bool bypasses_cache;

    pthread_mutex_t mutex;
    entry *waiting; /* ascending */
    int64_t next_chunk;
    bool has_ended;
    /* The shard being filled. */
    uint64_t size;
    uint64_t written_back;
    uint64_t hash; /* of its chunks' checksums */
    af_buffer index;
};

static void free_entry(entry *self)
{
    af_buffer_free(&self->run.bytes);
    af_buffer_free(&self->run.sizes);
    free(self);
}

annfeed_status af_shard_writer_create(const char *folder, int ndim, int64_t shard_chunks,
                                      bool bypasses_cache, af_shard_writer **writer,
                                      annfeed_error *error)
{
    AF_TRY(AF_NEW(*writer, 1, error));
    **writer = (af_shard_writer){.folder = folder,
                                 .ndim = ndim,
                                 .shard_chunks = shard_chunks,
                                 .bypasses_cache = bypasses_cache};
    pthread_mutex_init(&(*writer)->mutex, NULL);
    return ANNFEED_OK;
}

void af_shard_writer_free(af_shard_writer *writer)
{
    if (!writer)
        return;
    while (writer->waiting) {
        entry *first = writer->waiting;
        writer->waiting = first->next;
        free_entry(first);
    }
    pthread_mutex_destroy(&writer->mutex);
    af_buffer_free(&writer->index);
    free(writer);
}

af_shard_key af_shard_key_of(int ndim, int64_t shard)
{
    af_shard_key key;
    int length = snprintf(key.text, sizeof key.text, "c/%" PRId64, shard);
    for (int axis = 1; axis < ndim; axis++)
        length += snprintf(key.text + length, sizeof key.text - (size_t)length, "/0");
    return key;
}

static annfeed_status begin_shard(af_shard_writer *writer, char *key, annfeed_error *error)
{
    writer->size = 0;
    writer->written_back = 0;
    writer->hash = 0;
    char *last_slash = strrchr(key, '/');
    *last_slash = '\0';
    annfeed_status status = af_disk_make_folder(writer->folder, key, error);
    *last_slash = '/';
    return status;
}

/* Moves a draft of the stamp to `tail`, and the index, with the chunks beyond the array's end
 * marked absent. */
static annfeed_status end_shard(af_shard_writer *writer, af_buffer *tail, annfeed_error *error)
{
    af_shard_stamp draft = {.dataset = writer->hash};
    memcpy(draft.mark, AF_DRAFT_MARK, sizeof draft.mark);
    AF_TRY(af_buffer_append(tail, &draft, sizeof draft, error));
    af_buffer *index = &writer->index;
    size_t used = index->size;
    AF_TRY(af_buffer_resize_items(index, writer->shard_chunks, AF_SHARD_ENTRY_SIZE, error));
    memset(index->data + used, UINT8_MAX, index->size - used);
    uint32_t checksum = af_crc32c(0, af_buffer_bytes(index));
    AF_TRY(af_buffer_append(tail, index->data, index->size, error));
    index->size = 0;
    return af_buffer_append(tail, &checksum, sizeof checksum, error);
}

static annfeed_status place(af_shard_writer *writer, entry *self, annfeed_error *error)
{
    af_chunk_run *run = &self->run;
    self->key = af_shard_key_of(writer->ndim, run->first / writer->shard_chunks);
    if (writer->index.size == 0 && run->count > 0)
        AF_TRY(begin_shard(writer, self->key.text, error));
    self->offset = writer->size;
    for (int64_t i = 0; i < run->count; i++) {
        uint64_t extent[] = {writer->size, ((const uint64_t *)run->sizes.data)[i]};
        AF_TRY(af_buffer_append(&writer->index, extent, sizeof extent, error));
        writer->size += extent[1];
        const uint8_t *end = run->bytes.data + (writer->size - self->offset);
        size_t last = af_min_size(extent[1], sizeof writer->hash);
        writer->hash = af_hash(writer->hash, (af_bytes){end - last, last});
    }
    writer->next_chunk += run->count;
    writer->has_ended = run->ends_array;
    if (writer->size - writer->written_back >= AF_WRITE_BACK_BYTES) {
        self->write_back_size = writer->size - writer->written_back;
        writer->written_back = writer->size;
    }
    bool is_full = writer->next_chunk % writer->shard_chunks == 0;
    return writer->index.size > 0 && (is_full || run->ends_array)
               ? end_shard(writer, &run->bytes, error)
               : ANNFEED_OK;
}

static annfeed_status write_entry(const af_shard_writer *writer, const entry *self,
                                  annfeed_error *error)
{
    af_bytes bytes = af_buffer_bytes(&self->run.bytes);
    if (bytes.size == 0)
        return ANNFEED_OK;
    af_disk_file file;
    AF_TRY(af_disk_open(writer->folder, self->key.text, false, &file, error));
    annfeed_status status = af_disk_write(&file, self->offset, bytes, error);
    if (status == ANNFEED_OK && self->write_back_size > 0) {
        uint64_t end = self->offset + bytes.size;
        af_disk_begin_sync(&file, end - self->write_back_size, self->write_back_size);
        if (writer->bypasses_cache)
            af_disk_uncache_behind(&file, end);
    }
    return af_disk_close_after(&file, status, error);
}

static void enqueue(af_shard_writer *writer, entry *self)
{
    entry **link = &writer->waiting;
    while (*link && (*link)->run.first <= self->run.first)
        link = &(*link)->next;
    self->next = *link;
    *link = self;
}

annfeed_status af_shard_writer_add(af_shard_writer *writer, af_chunk_run *run, annfeed_error *error)
{
    entry *added;
    AF_TRY(AF_NEW(added, 1, error));
    added->run = *run;
    *run = (af_chunk_run){.first = run->first + run->count};

    annfeed_status status = ANNFEED_OK;
    pthread_mutex_lock(&writer->mutex);
    enqueue(writer, added);
    while (status == ANNFEED_OK && writer->waiting &&
           writer->waiting->run.first == writer->next_chunk) {
        entry *ready = writer->waiting;
        writer->waiting = ready->next;
        status = place(writer, ready, error);
        pthread_mutex_unlock(&writer->mutex);
        if (status == ANNFEED_OK)
            status = write_entry(writer, ready, error);
        if (!run->bytes.data) {
            run->bytes = (af_buffer){ready->run.bytes.data, 0, ready->run.bytes.capacity};
            ready->run.bytes = (af_buffer){0};
        }
        free_entry(ready);
        pthread_mutex_lock(&writer->mutex);
    }
    pthread_mutex_unlock(&writer->mutex);
    return status;
}

bool af_shard_writer_is_complete(const af_shard_writer *writer)
{
    return writer->has_ended && !writer->waiting;
}
