/* A shard's index as we hold it, against its stored entries. The input is flags, the number of
 * entries less one, and the shard. */
#include "array/zarr/shard_index.h"
#include "fuzz/fuzz.h"

enum {
    AT_START = 1,
    BIG_ENDIAN_ENTRIES = 2,
    CHECKED = 4,
    REPAIRED = 8,    /* its checksum is made to fit */
    VERY_LARGE = 16, /* 4 GiB of chunks come first */
};

static uint64_t field_of(const af_shard_index_form *form, const uint8_t *index, int64_t number)
{
    uint64_t value = af_load64(index + 8 * number);
    return form->big_endian ? __builtin_bswap64(value) : value;
}

/* Whether each entry is absent or lies beside the index. If there is a `held` shard, it must agree.
 */
static bool compare_entries(const af_shard_index_form *form, const uint8_t *index, uint64_t size,
                            const af_buffer *held)
{
    uint64_t first = form->at_start ? af_shard_index_size(form) : 0;
    uint64_t last = form->at_start ? size : size - af_shard_index_size(form);
    for (int64_t entry = 0; entry < form->entry_count; entry++) {
        uint64_t offset = field_of(form, index, 2 * entry);
        uint64_t length = field_of(form, index, 2 * entry + 1);
        uint64_t end;
        bool is_absent = (offset & length) == UINT64_MAX;
        if (!is_absent && (offset < first || !af_add_fits(offset, length, &end) || end > last))
            return false;
        if (!held)
            continue;
        af_chunk_place place = {.kind = AF_CHUNK_ABSENT};
        af_shard_locate(af_buffer_bytes(held), entry, &place);
        fuzz_require(place.kind == (is_absent ? AF_CHUNK_ABSENT : AF_CHUNK_STORED));
        fuzz_require(is_absent || (place.offset == offset && place.size == length));
    }
    return true;
}

static bool run(af_bytes input)
{
    size_t flags = fuzz_take(&input, 1);
    af_shard_index_form form = {1 + (int64_t)fuzz_take(&input, 1), flags & AT_START,
                                flags & BIG_ENDIAN_ENTRIES, flags & CHECKED};
    af_buffer shard = {0};
    fuzz_append(&shard, input);
    af_object object = fuzz_object(af_buffer_bytes(&shard));
    size_t index_size = af_shard_index_size(&form);
    size_t tail_size = af_min_size(index_size, object.size);
    uint8_t *index = shard.data + (form.at_start ? 0 : object.size - tail_size);
    bool is_whole = tail_size == index_size;
    if (is_whole && form.has_checksum) {
        uint32_t checksum = af_crc32c(0, (af_bytes){index, index_size - 4});
        if (flags & REPAIRED)
            memcpy(index + index_size - 4, &checksum, 4);
        is_whole = af_load32(index + index_size - 4) == checksum;
    }
    if (is_whole && !form.at_start && flags & VERY_LARGE)
        object.size += (uint64_t)4 * AF_GIB;
    af_buffer tail = {0};
    af_buffer held = {0};
    fuzz_append(&tail, (af_bytes){index, form.at_start ? 0 : tail_size});
    bool taken = af_shard_make(&form, &object, &tail, NULL, &held, NULL) == ANNFEED_OK;
    fuzz_require(taken ==
                 (is_whole && compare_entries(&form, index, object.size, taken ? &held : NULL)));
    af_buffer_free(&held);
    af_buffer_free(&tail);
    af_buffer_free(&shard);
    af_store_release(object.store);
    return taken;
}

static void seed(fuzz_seeds *seeds)
{
    fuzz_write_array(ANNFEED_UINT8, AF_CODEC_BLOSC);
    fuzz_add_file(&seeds->sound, FUZZ_BYTES(CHECKED, 3), "s/X/c/0");
    fuzz_add_file(&seeds->sound, FUZZ_BYTES(CHECKED | REPAIRED, 3), "s/X/c/1");
    fuzz_add_file(&seeds->sound, FUZZ_BYTES(CHECKED | REPAIRED | VERY_LARGE, 3), "s/X/c/1");
    const uint64_t gap[] = {UINT64_MAX, UINT64_MAX, 32, 8, 0};
    fuzz_add(&seeds->sound, FUZZ_BYTES(AT_START, 1), (af_bytes){(const uint8_t *)gap, sizeof gap});
    const uint64_t wrapping[] = {0, 4, UINT64_MAX - 1};
    fuzz_add(&seeds->faulty, FUZZ_BYTES(0, 0),
             (af_bytes){(const uint8_t *)wrapping, sizeof wrapping});
}

const fuzz_target FUZZ_SHARD_INDEX = {"shard_index", run, seed};
