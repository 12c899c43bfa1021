#include "array/zarr/shard_index.h"

#include <inttypes.h>

#define NOT_STORED UINT64_MAX /* in both fields of a stored entry */

typedef struct {
    uint64_t offset;
    uint64_t size;
} extent;

typedef enum {
    ADJACENT, /* a word for the start of each chunk, and one for the end of the last */
    NARROW,   /* two for each: offset and size */
    WIDE,     /* four: an extent */
} packing;

typedef struct {
    af_object object;
    int64_t count; /* later entries are absent */
    packing packing;
    uint32_t words[];
} held_shard;

size_t af_shard_index_size(const af_shard_index_form *form)
{
    return (size_t)form->entry_count * AF_SHARD_ENTRY_SIZE +
           (form->has_checksum ? sizeof(uint32_t) : 0);
}

/* Makes the entries native, and checks that each lies within the shard and outside its index. */
static annfeed_status check_entries(const af_shard_index_form *form, const af_object *object,
                                    extent *entries, annfeed_error *error)
{
    uint64_t first = form->at_start ? af_shard_index_size(form) : 0;
    uint64_t end = first + object->size - af_shard_index_size(form);
    for (int64_t i = 0; i < form->entry_count; i++) {
        extent *entry = &entries[i];
        if (form->big_endian)
            *entry = (extent){__builtin_bswap64(entry->offset), __builtin_bswap64(entry->size)};
        if (entry->offset == NOT_STORED && entry->size == NOT_STORED)
            continue;
        if (entry->offset < first || entry->offset > end || entry->size > end - entry->offset)
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "the shard %s is cut short or its index is wrong: entry %" PRId64
                           " lies outside its data",
                           object->key, i);
    }
    return ANNFEED_OK;
}

static annfeed_status read_entries(const af_shard_index_form *form, const af_object *object,
                                   af_buffer *stored, af_read_tally *tally, annfeed_error *error)
{
    size_t size = af_shard_index_size(form);
    if (object->size < size)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "the shard %s is cut short: it has %" PRIu64
                       " bytes, and its index alone takes %zu",
                       object->key, object->size, size);
    if (stored->size < size)
        AF_TRY(af_object_read_into(object, 0, size, stored, tally, error));
    af_bytes entries = {stored->data, (size_t)form->entry_count * AF_SHARD_ENTRY_SIZE};
    if (form->has_checksum && af_crc32c(0, entries) != af_load32(entries.data + entries.size))
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "the shard %s is cut short or its index is wrong: the index fails its "
                       "crc32c checksum",
                       object->key);
    return check_entries(form, object, (extent *)stored->data, error);
}

static packing choose_packing(const af_object *object, const extent *entries, int64_t count)
{
    if (object->size >= UINT32_MAX)
        return WIDE;
    for (int64_t i = 0; i < count; i++) {
        if (entries[i].offset == NOT_STORED ||
            (i > 0 && entries[i].offset != entries[i - 1].offset + entries[i - 1].size))
            return NARROW;
    }
    return ADJACENT;
}

static void pack(const extent *entries, held_shard *shard)
{
    uint32_t *words = shard->words;
    for (int64_t i = 0; i < shard->count; i++) {
        if (shard->packing == WIDE) {
            memcpy(words + 4 * i, &entries[i], sizeof *entries);
        } else if (shard->packing == NARROW) {
            words[2 * i] = (uint32_t)entries[i].offset;
            words[2 * i + 1] = (uint32_t)entries[i].size;
        } else {
            words[i] = (uint32_t)entries[i].offset;
            words[i + 1] = (uint32_t)(entries[i].offset + entries[i].size);
        }
    }
}

annfeed_status af_shard_make(const af_shard_index_form *form, const af_object *object,
                             af_buffer *stored, af_read_tally *tally, af_buffer *shard,
                             annfeed_error *error)
{
    static const size_t words_per_entry[] = {[ADJACENT] = 1, [NARROW] = 2, [WIDE] = 4};
    int64_t count = object->exists ? form->entry_count : 0;
    if (count > 0)
        AF_TRY(read_entries(form, object, stored, tally, error));
    const extent *entries = (const extent *)stored->data;
    while (count > 0 && entries[count - 1].offset == NOT_STORED)
        count--;
    packing chosen = choose_packing(object, entries, count);
    size_t words = (size_t)count * words_per_entry[chosen] + 1;
    AF_TRY(af_buffer_resize(shard, sizeof(held_shard) + words * sizeof(uint32_t), error));
    held_shard *held = (held_shard *)shard->data;
    held->object = *object;
    held->count = count;
    held->packing = chosen;
    pack(entries, held);
    return ANNFEED_OK;
}

static extent unpack(const held_shard *shard, int64_t entry)
{
    const uint32_t *words = shard->words;
    extent found = {NOT_STORED, NOT_STORED};
    if (entry >= shard->count)
        return found;
    if (shard->packing == ADJACENT)
        found = (extent){words[entry], words[entry + 1] - words[entry]};
    else if (shard->packing == WIDE)
        memcpy(&found, words + 4 * entry, sizeof found);
    else if (words[2 * entry] != UINT32_MAX)
        found = (extent){words[2 * entry], words[2 * entry + 1]};
    return found;
}

const af_object *af_shard_object(af_bytes shard)
{
    return &((const held_shard *)shard.data)->object;
}

void af_shard_locate(af_bytes shard, int64_t entry, af_chunk_place *place)
{
    const held_shard *held = (const held_shard *)shard.data;
    extent found = unpack(held, entry);
    if (found.offset == NOT_STORED)
        return;
    place->kind = AF_CHUNK_STORED;
    place->offset = found.offset;
    place->size = found.size;
}
