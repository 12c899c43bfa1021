#include <pthread.h>

#include "base/pages.h"
#include "extsort/spill_format.h"
#include "store/disk.h"

typedef struct {
    af_spill_extent place;
    int64_t bucket;
} packet_entry;

struct af_spill_writer {
    const char *folder;
    const char *name;
    char *partial_name;
    af_disk_file file;
    int64_t bucket_count;
    af_spill_memory *memory;
    uint8_t *held; /* the file's first `room` bytes, until it is finished */
    size_t room;
    bool bypasses_cache;
    pthread_mutex_t mutex;
    uint64_t size;
    af_buffer entries; /* of the current run */
    af_buffer trailer;
};

annfeed_status af_spill_create(const char *folder, const char *name, int64_t bucket_count,
                               af_spill_writer **writer, annfeed_error *error)
{
    AF_TRY(AF_NEW(*writer, 1, error));
    af_spill_writer *self = *writer;
    *self = (af_spill_writer){folder, name, .bucket_count = bucket_count};
    pthread_mutex_init(&self->mutex, NULL);
    return AF_KEEP(self->partial_name, af_format("%s" AF_DISK_PARTIAL, name), error);
}

void af_spill_memory_map(size_t size, af_spill_memory *memory)
{
    uint8_t *pages = size > 0 ? af_map_pages(&size) : NULL;
    *memory = (af_spill_memory){.pages = pages, .size = pages ? size : 0};
}

void af_spill_memory_free(af_spill_memory *memory)
{
    af_unmap_pages(memory->pages, memory->size);
    *memory = (af_spill_memory){0};
}

void af_spill_place(af_spill_writer *writer, af_spill_memory *memory, bool bypasses_cache)
{
    writer->bypasses_cache = bypasses_cache;
    if (!memory || !memory->pages)
        return;
    writer->memory = memory;
    writer->held = memory->pages + memory->used;
    writer->room = memory->size - memory->used;
}

bool af_spill_is_held(const af_spill_writer *writer)
{
    return writer->size <= writer->room;
}

af_bytes af_spill_held_bytes(const af_spill_writer *writer)
{
    return (af_bytes){writer->held, writer->size};
}

annfeed_status af_spill_pack_as(af_thread_tools *tools, const void *items, int64_t count,
                                annfeed_dtype dtype, af_packing packing, annfeed_error *error)
{
    af_buffer *packet = &tools->packet;
    af_section_header header = {dtype, packing.small, (uint64_t)count, 0};
    size_t start = packet->size + sizeof header;
    AF_TRY(af_buffer_resize(packet, start + (header.small ? 2 * (size_t)count : 0), error));
    if (header.small)
        header.size = af_small_write(packing.small, items, (size_t)count, packet->data + start);
    packet->size = start + header.size;
    if (header.size == 0) {
        af_bytes bytes = {items, (size_t)count * annfeed_dtype_size(dtype)};
        af_encoding encoding = af_section_encoding(bytes.size);
        encoding.steps[0].zeros_only = packing.lightly;
        AF_TRY(af_encode(tools->encoder, &encoding, bytes, dtype, packet, error));
        header.small = AF_SMALL_NONE;
        header.size = packet->size - start;
    }
    memcpy(packet->data + start - sizeof header, &header, sizeof header);
    return ANNFEED_OK;
}

annfeed_status af_spill_pack(af_thread_tools *tools, const void *items, int64_t count,
                             annfeed_dtype dtype, annfeed_error *error)
{
    return af_spill_pack_as(tools, items, count, dtype, (af_packing){0}, error);
}

/* The file is made once memory has no room. */
static annfeed_status grow(af_spill_writer *writer, size_t size, annfeed_error *error)
{
    writer->size += size;
    if (af_spill_is_held(writer) || writer->file.path)
        return ANNFEED_OK;
    return af_disk_open(writer->folder, writer->partial_name, true, &writer->file, error);
}

static annfeed_status write_at(const af_spill_writer *writer, uint64_t offset, af_bytes bytes,
                               annfeed_error *error)
{
    uint64_t end = offset + bytes.size;
    if (offset < writer->room) {
        af_bytes fitting = af_take(&bytes, af_min_size(bytes.size, writer->room - offset));
        memcpy(writer->held + offset, fitting.data, fitting.size);
    }
    if (bytes.size == 0)
        return ANNFEED_OK;
    AF_TRY(af_disk_write(&writer->file, end - bytes.size, bytes, error));
    uint64_t first_step = offset / AF_WRITE_BACK_BYTES * AF_WRITE_BACK_BYTES;
    uint64_t last_step = end / AF_WRITE_BACK_BYTES * AF_WRITE_BACK_BYTES;
    if (writer->bypasses_cache && last_step > first_step) {
        af_disk_begin_sync(&writer->file, first_step, last_step - first_step);
        af_disk_uncache_behind(&writer->file, last_step);
    }
    return ANNFEED_OK;
}

annfeed_status af_spill_add(af_spill_writer *writer, af_thread_tools *tools, int64_t bucket,
                            annfeed_error *error)
{
    uint32_t checksum = af_crc32c(0, af_buffer_bytes(&tools->packet));
    AF_TRY(af_buffer_append(&tools->packet, &checksum, sizeof checksum, error));
    af_bytes packet = af_buffer_bytes(&tools->packet);
    tools->packet.size = 0;
    pthread_mutex_lock(&writer->mutex);
    packet_entry entry = {{writer->size, packet.size}, bucket};
    annfeed_status status = af_buffer_append(&writer->entries, &entry, sizeof entry, error);
    if (status == ANNFEED_OK)
        status = grow(writer, packet.size, error);
    pthread_mutex_unlock(&writer->mutex);
    AF_TRY(status);
    return write_at(writer, entry.place.offset, packet, error);
}

static annfeed_status append(af_spill_writer *writer, const void *bytes, size_t size,
                             annfeed_error *error)
{
    AF_TRY(grow(writer, size, error));
    return write_at(writer, writer->size - size, (af_bytes){bytes, size}, error);
}

annfeed_status af_spill_end_run(af_spill_writer *writer, annfeed_error *error)
{
    const packet_entry *entries = (const packet_entry *)writer->entries.data;
    size_t count = writer->entries.size / sizeof *entries;
    if (count == 0)
        return ANNFEED_OK;
    af_spill_extent *packets = NULL;
    uint64_t *starts = NULL; /* with a spare entry, so that it can double as the write positions */
    annfeed_status status;
    AF_CHECK(AF_NEW(packets, count, error));
    AF_CHECK(AF_NEW(starts, writer->bucket_count + 2, error));
    for (size_t i = 0; i < count; i++)
        starts[entries[i].bucket + 2]++;
    for (int64_t bucket = 0; bucket < writer->bucket_count; bucket++)
        starts[bucket + 2] += starts[bucket + 1];
    for (size_t i = 0; i < count; i++)
        packets[starts[entries[i].bucket + 1]++] = entries[i].place;
    af_run_tables run = {writer->size, writer->size + count * sizeof *packets};
    writer->entries.size = 0;
    AF_CHECK(append(writer, packets, count * sizeof *packets, error));
    AF_CHECK(append(writer, starts, (size_t)(writer->bucket_count + 1) * sizeof *starts, error));
    AF_CHECK(af_buffer_append(&writer->trailer, &run, sizeof run, error));
done:
    free(packets);
    free(starts);
    return status;
}

annfeed_status af_spill_finish(af_spill_writer *writer, af_bytes note, annfeed_error *error)
{
    AF_TRY(af_spill_end_run(writer, error));
    af_buffer *trailer = &writer->trailer;
    af_spill_footer end = {trailer->size, note.size, 0};
    AF_TRY(af_buffer_append(trailer, note.data, note.size, error));
    AF_TRY(af_buffer_append(trailer, &end, offsetof(af_spill_footer, checksum), error));
    end.checksum = af_crc32c(1, af_buffer_bytes(trailer));
    AF_TRY(af_buffer_append(trailer, &end.checksum, sizeof end.checksum, error));
    AF_TRY(append(writer, trailer->data, trailer->size, error));
    if (writer->memory)
        writer->memory->used += af_min_size(writer->size, writer->room);
    if (af_spill_is_held(writer))
        return ANNFEED_OK;
    AF_TRY(af_disk_write(&writer->file, 0, (af_bytes){writer->held, writer->room}, error));
    AF_TRY(af_disk_close(&writer->file, error));
    return af_disk_rename(writer->folder, writer->partial_name, writer->name, error);
}

void af_spill_writer_free(af_spill_writer *writer)
{
    if (!writer)
        return;
    af_disk_close(&writer->file, NULL);
    pthread_mutex_destroy(&writer->mutex);
    af_buffer_free(&writer->entries);
    af_buffer_free(&writer->trailer);
    free(writer->partial_name);
    free(writer);
}
