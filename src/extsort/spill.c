/* On disk, in native 64-bit words:
 *
 *   packet    for each section its dtype, item count, stored size and bytes; then a CRC-32C
 *   run      its packets; each one's offset and size, in bucket order; where each bucket starts
 * there trailer  the offsets of each run's two tables; the note; a footer
 *
 * Nothing is synced: what a power cut damages fails a check, and is made again. */
#include "extsort/spill.h"

#include <pthread.h>

#include "store/disk.h"

enum {
    SMALLEST_COMPRESSED = 256
};

typedef struct {
    uint64_t dtype;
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
    pthread_mutex_t mutex;
    uint64_t size;
    af_buffer entries; /* of the current run */
    af_buffer trailer;
};

struct af_spill {
    af_object file;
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
    AF_TRY(AF_KEEP(self->partial_name, af_format("%s" AF_DISK_PARTIAL, name), error));
    return af_disk_open(folder, self->partial_name, true, &self->file, error);
}

annfeed_status af_spill_pack_as(af_thread_tools *tools, const void *items, int64_t count,
                                annfeed_dtype dtype, bool lightly, annfeed_error *error)
{
    af_bytes bytes = {items, (size_t)count * annfeed_dtype_size(dtype)};
    af_encoding encoding = section_encoding(bytes.size);
    encoding.steps[0].zeros_only = lightly;
    section_header header = {dtype, (uint64_t)count, 0};
    size_t start = tools->packet.size;
    AF_TRY(af_buffer_append(&tools->packet, &header, sizeof header, error));
    AF_TRY(af_encode(tools->encoder, &encoding, bytes, dtype, &tools->packet, error));
    header.size = tools->packet.size - start - sizeof header;
    memcpy(tools->packet.data + start, &header, sizeof header);
    return ANNFEED_OK;
}

annfeed_status af_spill_pack(af_thread_tools *tools, const void *items, int64_t count,
                             annfeed_dtype dtype, annfeed_error *error)
{
    return af_spill_pack_as(tools, items, count, dtype, false, error);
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
    writer->size += packet.size;
    annfeed_status status = af_buffer_append(&writer->entries, &entry, sizeof entry, error);
    pthread_mutex_unlock(&writer->mutex);
    AF_TRY(status);
    return af_disk_write(&writer->file, entry.place.offset, packet, error);
}

static annfeed_status append(af_spill_writer *writer, const void *bytes, size_t size,
                             annfeed_error *error)
{
    writer->size += size;
    return af_disk_write(&writer->file, writer->size - size, (af_bytes){bytes, size}, error);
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
    spill->run_count = end.runs_size / sizeof(run_tables);
    spill->note = (af_bytes){spill->trailer.data + end.runs_size, end.note_size};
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
        sections[i] = (af_section){(annfeed_dtype)header.dtype, (int64_t)header.count,
                                   af_take(&packet, header.size)};
    }
    return packet.size == 0;
}

annfeed_status af_spill_load(af_thread_tools *tools, const af_spill_packet *packet,
                             af_section *sections, size_t count, annfeed_error *error)
{
    if (packet->size < sizeof(uint32_t) || packet->size > packet->spill->file.size)
        return fail_damaged(packet->spill, error);
    AF_TRY(af_buffer_resize(&tools->packet, packet->size, error));
    tools->packet.size = 0; /* the next packet to be built starts afresh */
    AF_TRY(read_range(packet->spill, packet->offset, packet->size, tools->packet.data, error));
    af_bytes body = {tools->packet.data, packet->size - sizeof(uint32_t)};
    if (af_crc32c(0, body) != af_load32(body.data + body.size) ||
        !split_sections(body, sections, count))
        return fail_damaged(packet->spill, error);
    return ANNFEED_OK;
}

annfeed_status af_spill_unpack(af_thread_tools *tools, const af_section *section, int64_t first,
                               int64_t count, void *target, annfeed_error *error)
{
    if (count == 0)
        return ANNFEED_OK;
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
