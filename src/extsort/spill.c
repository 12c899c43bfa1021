/* On disk, in native words:
 *
 *   packet   for each section its dtype, form, item count, stored size and bytes; then a CRC-32C
 *   run      its packets; each one's offset and size, in bucket order; where each bucket starts
 *   trailer  the offsets of each run's two tables; the note; a footer
 *
 * Nothing is synced: what a power cut damages fails a check, and is made again. */
#include "extsort/spill.h"

#include <pthread.h>

#include "base/pages.h"
#include "store/disk.h"

enum {
    SMALLEST_COMPRESSED = 256
};

typedef struct {
    uint32_t dtype;
    uint32_t small;
    uint64_t count;
    uint64_t size;
} section_header;

typedef struct {
    uint64_t offset;
    uint64_t size;
} extent;

typedef struct {
    extent place;
    int64_t bucket;
} packet_entry;

typedef struct {
    uint64_t packets;
    uint64_t buckets;
} run_tables;

typedef struct {
    uint64_t runs_size;
    uint64_t note_size;
    uint64_t checksum; /* of the trailer up to here */
} footer;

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

struct af_spill {
    af_object file;
    const uint8_t *held; /* instead of a store */
    bool reads_directly;
    af_buffer trailer;
    size_t run_count;
    af_bytes note;
};

static af_encoding section_encoding(size_t size)
{
    return (af_encoding){{AF_BLOSC_LZ4}, size >= SMALLEST_COMPRESSED};
}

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

annfeed_status af_spill_pack_as(af_thread_tools *tools, const void *items, int64_t count,
                                annfeed_dtype dtype, af_packing packing, annfeed_error *error)
{
    af_buffer *packet = &tools->packet;
    section_header header = {dtype, packing.small, (uint64_t)count, 0};
    size_t start = packet->size + sizeof header;
    AF_TRY(af_buffer_resize(packet, start + (header.small ? 2 * (size_t)count : 0), error));
    if (header.small)
        header.size = af_small_write(packing.small, items, (size_t)count, packet->data + start);
    packet->size = start + header.size;
    if (header.size == 0) {
        af_bytes bytes = {items, (size_t)count * annfeed_dtype_size(dtype)};
        af_encoding encoding = section_encoding(bytes.size);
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
    extent *packets = NULL;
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
    run_tables run = {writer->size, writer->size + count * sizeof *packets};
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
    footer end = {trailer->size, note.size, 0};
    AF_TRY(af_buffer_append(trailer, note.data, note.size, error));
    AF_TRY(af_buffer_append(trailer, &end, offsetof(footer, checksum), error));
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

static void split_trailer(af_spill *spill, footer end)
{
    spill->run_count = end.runs_size / sizeof(run_tables);
    spill->note = (af_bytes){spill->trailer.data + end.runs_size, end.note_size};
}

static annfeed_status read_trailer(af_spill *spill, bool *whole, annfeed_error *error)
{
    const af_object *file = &spill->file;
    footer end;
    if (!file->exists || file->size < sizeof end)
        return ANNFEED_OK;
    uint64_t room = file->size - sizeof end;
    AF_TRY(af_object_read(file, room, sizeof end, &end, NULL, error));
    if (end.runs_size > room || end.note_size > room - end.runs_size)
        return ANNFEED_OK;
    uint64_t size = end.runs_size + end.note_size + offsetof(footer, checksum);
    AF_TRY(af_object_read_into(file, room - end.runs_size - end.note_size, size, &spill->trailer,
                               NULL, error));
    split_trailer(spill, end);
    *whole = af_crc32c(1, af_buffer_bytes(&spill->trailer)) == end.checksum;
    return ANNFEED_OK;
}

annfeed_status af_spill_reopen(const char *folder, const char *name, size_t note_size,
                               af_spill **spill, annfeed_error *error)
{
    AF_TRY(AF_NEW(*spill, 1, error));
    af_object *file = &(*spill)->file;
    bool whole = false;
    annfeed_status status;
    AF_CHECK(af_store_open_local(folder, &file->store, error));
    AF_CHECK(af_store_find(file->store, name, file, error));
    AF_CHECK(read_trailer(*spill, &whole, error));
    if (whole && (*spill)->note.size == note_size)
        return ANNFEED_OK;
done:
    af_spill_free(*spill);
    *spill = NULL;
    AF_TRY(af_in_context(status, error, "%s", folder));
    return af_spill_fail(name, error);
}

annfeed_status af_spill_open_held(const af_spill_writer *writer, af_spill **spill,
                                  annfeed_error *error)
{
    AF_TRY(AF_NEW(*spill, 1, error));
    af_spill *self = *spill;
    self->held = writer->held;
    self->file.size = writer->size;
    AF_TRY(af_buffer_append(&self->trailer, writer->trailer.data, writer->trailer.size, error));
    footer end;
    memcpy(&end, self->trailer.data + self->trailer.size - sizeof end, sizeof end);
    split_trailer(self, end);
    return ANNFEED_OK;
}

void af_spill_read_directly(af_spill *spill)
{
    spill->reads_directly = true;
}

void af_spill_free(af_spill *spill)
{
    if (!spill)
        return;
    af_store_release(spill->file.store);
    af_buffer_free(&spill->trailer);
    free(spill);
}

af_bytes af_spill_note(const af_spill *spill)
{
    return spill->note;
}

static annfeed_status fail_damaged(const af_spill *spill, annfeed_error *error)
{
    return af_spill_fail(spill->file.key, error);
}

bool af_spill_is_damaged(const annfeed_error *error)
{
    return error->status == ANNFEED_ERROR_IO && af_starts_with(error->message, AF_SPILL_DAMAGE);
}

static annfeed_status read_range(const af_spill *spill, uint64_t offset, size_t size, void *target,
                                 annfeed_error *error)
{
    if (spill->held) {
        memcpy(target, spill->held + offset, size);
        return ANNFEED_OK;
    }
    annfeed_status status = af_object_read(&spill->file, offset, size, target, NULL, error);
    return status == ANNFEED_ERROR_CORRUPT ? fail_damaged(spill, error) : status;
}

annfeed_status af_spill_list(const af_spill *spill, int64_t bucket, af_buffer *packets,
                             annfeed_error *error)
{
    const run_tables *runs = (const run_tables *)spill->trailer.data;
    for (const run_tables *run = runs; run < runs + spill->run_count; run++) {
        uint64_t range[2];
        AF_TRY(read_range(spill, run->buckets + (uint64_t)bucket * sizeof *range, sizeof range,
                          range, error));
        if (range[0] > range[1] || range[1] > (run->buckets - run->packets) / sizeof(extent))
            return fail_damaged(spill, error);
        extent places[64];
        for (uint64_t count; range[0] < range[1]; range[0] += count) {
            count = af_min_size(range[1] - range[0], AF_COUNT(places));
            AF_TRY(read_range(spill, run->packets + range[0] * sizeof *places,
                              count * sizeof *places, places, error));
            for (const extent *place = places; place < places + count; place++) {
                af_spill_packet packet = {spill, place->offset, place->size};
                AF_TRY(af_buffer_append(packets, &packet, sizeof packet, error));
            }
        }
    }
    return ANNFEED_OK;
}

static bool split_sections(af_bytes packet, af_section *sections, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        section_header header;
        if (packet.size < sizeof header)
            return false;
        memcpy(&header, af_take(&packet, sizeof header).data, sizeof header);
        if (header.size > packet.size || annfeed_dtype_size((annfeed_dtype)header.dtype) == 0)
            return false;
        sections[i] = (af_section){(annfeed_dtype)header.dtype, (af_small_kind)header.small,
                                   (int64_t)header.count, af_take(&packet, header.size)};
    }
    return packet.size == 0;
}

static annfeed_status read_packet(const af_spill_packet *packet, af_buffer *buffer,
                                  const uint8_t **bytes, annfeed_error *error)
{
    const af_spill *spill = packet->spill;
    size_t block = spill->reads_directly ? AF_DIRECT_BLOCK : 1;
    AF_TRY(af_buffer_resize(buffer, packet->size + 3 * block, error));
    buffer->size = 0; /* the next packet to be built starts afresh */
    uint8_t *target = buffer->data + (block - (uintptr_t)buffer->data % block) % block;
    size_t before = packet->offset % block;
    *bytes = target + before;
    annfeed_status status = (spill->reads_directly ? af_object_read_direct : af_object_read)(
        &spill->file, packet->offset - before, before + packet->size, target, NULL, error);
    return status == ANNFEED_ERROR_CORRUPT ? fail_damaged(spill, error) : status;
}

annfeed_status af_spill_load(af_thread_tools *tools, const af_spill_packet *packet,
                             af_section *sections, size_t count, annfeed_error *error)
{
    const af_spill *spill = packet->spill;
    if (packet->size < sizeof(uint32_t) || packet->size > spill->file.size)
        return fail_damaged(spill, error);
    af_bytes body = {NULL, packet->size - sizeof(uint32_t)};
    if (spill->held)
        body.data = spill->held + packet->offset;
    else
        AF_TRY(read_packet(packet, &tools->packet, &body.data, error));
    if (af_crc32c(0, body) != af_load32(body.data + body.size) ||
        !split_sections(body, sections, count))
        return fail_damaged(spill, error);
    return ANNFEED_OK;
}

annfeed_status af_spill_unpack(af_thread_tools *tools, const af_section *section, int64_t first,
                               int64_t count, void *target, annfeed_error *error)
{
    if (count == 0)
        return ANNFEED_OK;
    if (section->small)
        return af_small_read(section->small, section->stored, (size_t)section->count, (size_t)first,
                             (size_t)(first + count), target)
                   ? ANNFEED_OK
                   : af_spill_fail("a packet is too short", error);
    size_t size = annfeed_dtype_size(section->dtype);
    af_encoding encoding = section_encoding((size_t)section->count * size);
    af_codec_chain chain = af_encoding_chain(&encoding);
    af_encoded encoded = {&chain, 0, section->stored, (size_t)section->count * size};
    int64_t end = first + count;
    AF_TRY(af_decode_begin(tools->decoder, &encoded, section->dtype, end, error));
    for (int64_t item = first; item < end; item += count) {
        af_span span;
        AF_TRY(af_decode_span(tools->decoder, item, &span, error));
        count = af_min(span.first + span.count, end) - item;
        af_copy_items(&span, item, count, (uint8_t *)target + (size_t)(item - first) * size,
                      (af_output){.dtype = section->dtype});
    }
    return ANNFEED_OK;
}
