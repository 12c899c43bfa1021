#include "base/names.h"
#include "extsort/spill_format.h"

struct af_spill {
    af_object file;
    const uint8_t *held; /* instead of a store */
    bool reads_directly;
    af_buffer trailer;
    size_t run_count;
    af_bytes note;
};

static void split_trailer(af_spill *spill, af_spill_footer end)
{
    spill->run_count = end.runs_size / sizeof(af_run_tables);
    spill->note = (af_bytes){spill->trailer.data + end.runs_size, end.note_size};
}

static annfeed_status read_trailer(af_spill *spill, bool *whole, annfeed_error *error)
{
    const af_object *file = &spill->file;
    af_spill_footer end;
    if (!file->exists || file->size < sizeof end)
        return ANNFEED_OK;
    uint64_t room = file->size - sizeof end;
    AF_TRY(af_object_read(file, room, sizeof end, &end, NULL, error));
    if (end.runs_size > room || end.note_size > room - end.runs_size)
        return ANNFEED_OK;
    uint64_t size = end.runs_size + end.note_size + offsetof(af_spill_footer, checksum);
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
    af_bytes file = af_spill_held_bytes(writer);
    self->held = file.data;
    self->file.size = file.size;
    af_spill_footer end;
    memcpy(&end, file.data + file.size - sizeof end, sizeof end);
    size_t size = end.runs_size + end.note_size + sizeof end;
    AF_TRY(af_buffer_append(&self->trailer, file.data + file.size - size, size, error));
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
    const af_run_tables *runs = (const af_run_tables *)spill->trailer.data;
    for (const af_run_tables *run = runs; run < runs + spill->run_count; run++) {
        uint64_t range[2];
        AF_TRY(read_range(spill, run->buckets + (uint64_t)bucket * sizeof *range, sizeof range,
                          range, error));
        if (range[0] > range[1] ||
            range[1] > (run->buckets - run->packets) / sizeof(af_spill_extent))
            return fail_damaged(spill, error);
        af_spill_extent places[64];
        for (uint64_t count; range[0] < range[1]; range[0] += count) {
            count = af_min_size(range[1] - range[0], AF_COUNT(places));
            AF_TRY(read_range(spill, run->packets + range[0] * sizeof *places,
                              count * sizeof *places, places, error));
            for (const af_spill_extent *place = places; place < places + count; place++) {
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
        af_section_header header;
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
    af_encoding encoding = af_section_encoding((size_t)section->count * size);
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
