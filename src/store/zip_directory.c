/* The layouts are those of PKWARE's APPNOTE, section 4.3. */
#include "store/zip_directory.h"

enum {
    END_BYTES = 22,
    LOCATOR_BYTES = 20,
    END64_BYTES = 56,
    ENTRY_BYTES = 46,
    EXTRA_HEADER_BYTES = 4,
    ZIP64_EXTRA = 1,
    ENCRYPTED_FLAG = 1,
    MADE_ON_DOS = 0,
};

static bool is_signed(const uint8_t *record, const char signature[static 4])
{
    return memcmp(record, signature, 4) == 0;
}

static annfeed_status fail_directory(const char *cause, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "the zip archive's directory %s", cause);
}

static annfeed_status fail_split(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "the zip archive is split into several files; unzip it and give the folder");
}

/* A comment follows the record, and may itself hold the signature. Some tools pad the file, so a
 * record whose comment ends early is the second choice. */
static const uint8_t *find_end_record(af_bytes tail)
{
    const uint8_t *padded = NULL;
    for (size_t left = END_BYTES; left <= tail.size; left++) {
        const uint8_t *record = tail.data + tail.size - left;
        if (!is_signed(record, "PK\5\6"))
            continue;
        size_t size = (size_t)END_BYTES + af_load16(record + 20);
        if (size == left)
            return record;
        if (size < left && !padded)
            padded = record;
    }
    return padded;
}

/* `*end` is the locator's offset in the file, and becomes that of the record it points to. */
static annfeed_status read_end64(af_bytes tail, uint64_t tail_offset, uint64_t *end,
                                 af_zip_extent *extent, annfeed_error *error)
{
    const uint8_t *locator = tail.data + (*end - tail_offset);
    uint64_t offset = af_load64(locator + 8);
    if (af_load32(locator + 16) > 1)
        return fail_split(error);
    if (offset < tail_offset || offset > *end || *end - offset < END64_BYTES ||
        !is_signed(tail.data + (offset - tail_offset), "PK\6\6"))
        return fail_directory("has no Zip64 record where one is announced", error);
    const uint8_t *record = tail.data + (offset - tail_offset);
    *extent =
        (af_zip_extent){af_load64(record + 48), af_load64(record + 40), af_load64(record + 32)};
    *end = offset;
    return ANNFEED_OK;
}

annfeed_status af_zip_find_directory(af_bytes tail, uint64_t file_size, af_zip_extent *extent,
                                     annfeed_error *error)
{
    const uint8_t *record = find_end_record(tail);
    if (!record)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "the zip archive is cut short or was never closed: it has no directory");
    size_t before = (size_t)(record - tail.data);
    uint64_t end = file_size - tail.size + before;
    *extent =
        (af_zip_extent){af_load32(record + 16), af_load32(record + 12), af_load16(record + 10)};
    if (before >= LOCATOR_BYTES && is_signed(record - LOCATOR_BYTES, "PK\6\7")) {
        end -= LOCATOR_BYTES;
        AF_TRY(read_end64(tail, file_size - tail.size, &end, extent, error));
    } else if (af_load16(record + 4) != 0) {
        return fail_split(error);
    }
    if (extent->offset > end || extent->size != end - extent->offset ||
        extent->count > extent->size / ENTRY_BYTES)
        return fail_directory("is not where its end record says", error);
    if (extent->size > AF_MAX_ZIP_DIRECTORY_BYTES)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "the zip archive's directory takes more than %zu GiB; unzip it and give the "
                       "folder",
                       AF_MAX_ZIP_DIRECTORY_BYTES / AF_GIB);
    return ANNFEED_OK;
}

/* A Zip64 field holds, in this order, just those numbers that were too large for their place. */
static bool widen(af_zip_member *member, af_bytes field)
{
    uint64_t *numbers[] = {&member->size, &member->stored_size, &member->header_offset};
    for (size_t i = 0; i < AF_COUNT(numbers); i++) {
        if (*numbers[i] != UINT32_MAX)
            continue;
        if (field.size < sizeof(uint64_t))
            return false;
        *numbers[i] = af_load64(af_take(&field, sizeof(uint64_t)).data);
    }
    return true;
}

static bool read_extras(af_zip_member *member, af_bytes extras)
{
    for (size_t at = 0; extras.size - at >= EXTRA_HEADER_BYTES;) {
        const uint8_t *header = extras.data + at;
        af_bytes field = {header + EXTRA_HEADER_BYTES, af_load16(header + 2)};
        at += EXTRA_HEADER_BYTES + field.size;
        if (at > extras.size)
            return false;
        if (af_load16(header) == ZIP64_EXTRA)
            return widen(member, field);
    }
    return true;
}

/* Returns the entry's size; 0 if it is damaged. */
static size_t read_entry(uint8_t *entry, size_t room, af_zip_member *member)
{
    if (room < ENTRY_BYTES || !is_signed(entry, "PK\1\2"))
        return 0;
    uint8_t *name = entry + ENTRY_BYTES;
    size_t name_size = af_load16(entry + 28);
    size_t extras_size = af_load16(entry + 30);
    size_t size = ENTRY_BYTES + name_size + extras_size + af_load16(entry + 32);
    if (size > room)
        return 0;
    for (size_t i = 0; entry[5] == MADE_ON_DOS && i < name_size; i++)
        name[i] = name[i] == '\\' ? '/' : name[i];
    *member = (af_zip_member){.name = {name, name_size},
                              .is_encrypted = af_load16(entry + 8) & ENCRYPTED_FLAG,
                              .method = af_load16(entry + 10),
                              .crc = af_load32(entry + 16),
                              .stored_size = af_load32(entry + 20),
                              .size = af_load32(entry + 24),
                              .header_offset = af_load32(entry + 42)};
    return read_extras(member, (af_bytes){name + name_size, extras_size}) ? size : 0;
}

/* By name, and then by place in the directory. */
static int compare_members(const void *first, const void *second)
{
    const af_bytes *a = &((const af_zip_member *)first)->name;
    const af_bytes *b = &((const af_zip_member *)second)->name;
    int order = af_compare_bytes(*a, *b);
    return order != 0 ? order : (a->data > b->data) - (a->data < b->data);
}

static void keep_last_of_each_name(af_zip_directory *directory)
{
    af_zip_member *members = directory->members;
    qsort(members, directory->count, sizeof *members, compare_members);
    size_t kept = 0;
    for (size_t i = 0; i < directory->count; i++) {
        if (i + 1 == directory->count || af_compare_bytes(members[i].name, members[i + 1].name))
            members[kept++] = members[i];
    }
    directory->count = kept;
}

annfeed_status af_zip_parse_directory(uint8_t *bytes, af_zip_extent extent,
                                      af_zip_directory *directory, annfeed_error *error)
{
    *directory = (af_zip_directory){0};
    af_buffer members = {0};
    AF_TRY(af_buffer_resize(&members, 0, error));
    directory->members = (af_zip_member *)members.data;
    for (size_t at = 0; at < extent.size; directory->count++) {
        af_zip_member member;
        size_t size = read_entry(bytes + at, extent.size - at, &member);
        if (size == 0 || member.header_offset >= extent.offset ||
            member.stored_size > extent.offset - member.header_offset)
            return fail_directory("has a damaged entry", error);
        AF_TRY(af_buffer_append(&members, &member, sizeof member, error));
        directory->members = (af_zip_member *)members.data;
        at += size;
    }
    /* Writers that lack Zip64 let the count wrap around, or stop at its largest value. */
    if (extent.count != directory->count && extent.count != (uint16_t)directory->count &&
        extent.count != af_min_size(directory->count, UINT16_MAX))
        return fail_directory("does not have as many entries as its end record says", error);
    keep_last_of_each_name(directory);
    return ANNFEED_OK;
}

size_t af_zip_search(const af_zip_directory *directory, af_bytes name)
{
    size_t low = 0;
    for (size_t high = directory->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (af_compare_bytes(directory->members[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool af_zip_find_data(const af_zip_member *member, const uint8_t *header, uint64_t end,
                      uint64_t *offset)
{
    size_t name_size = af_load16(header + 26);
    *offset = member->header_offset + AF_ZIP_HEADER_BYTES + name_size + af_load16(header + 28);
    /* A writer that cannot seek leaves 0 for the checksum here, and gives it after the data. */
    uint32_t crc = af_load32(header + 14);
    return is_signed(header, "PK\3\4") && af_load16(header + 8) == member->method &&
           name_size == member->name.size && (crc == 0 || crc == member->crc) && *offset <= end &&
           member->stored_size <= end - *offset;
}
