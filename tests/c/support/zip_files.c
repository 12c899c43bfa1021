#include "support/zip_files.h"

#include <libdeflate.h>

#include "support/outcome.h"

static void put_bytes(af_buffer *target, const void *bytes, size_t size)
{
    assert_int_equal(af_buffer_append(target, bytes, size, NULL), ANNFEED_OK);
}

static void put(af_buffer *target, uint64_t number, size_t size)
{
    put_bytes(target, &number, size);
}

/* The part that a local header and a directory entry share. */
static void put_facts(af_buffer *target, const af_zip_member *member, size_t extras_size)
{
    put(target, 20, 4); /* the version needed, and no flags */
    put(target, member->method, 6);
    put(target, member->crc, 4);
    put(target, member->stored_size, 4);
    put(target, member->size, 4);
    put(target, member->name.size, 2);
    put(target, extras_size, 2);
}

void zip_add_stream(zip_file *zip, af_zip_member member, const uint8_t *stream)
{
    put(&zip->directory, 0x02014b50, 6);
    put_facts(&zip->directory, &member, zip->is_zip64 ? 12 : 0);
    put(&zip->directory, 0, 6);
    put(&zip->directory, 0, 4);
    put(&zip->directory, zip->is_zip64 ? UINT32_MAX : zip->bytes.size, 4);
    put_bytes(&zip->directory, member.name.data, member.name.size);
    if (zip->is_zip64) {
        put(&zip->directory, 0x00080001, 4);
        put(&zip->directory, zip->bytes.size, 8);
    }
    put(&zip->bytes, 0x04034b50, 4);
    put_facts(&zip->bytes, &member, 4);
    put_bytes(&zip->bytes, member.name.data, member.name.size);
    put(&zip->bytes, 0xcafe, 4); /* padding that the directory does not tell of */
    put_bytes(&zip->bytes, stream, member.stored_size);
    zip->count++;
}

void zip_add(zip_file *zip, const char *name, uint16_t method, af_bytes contents)
{
    af_zip_member member = {af_text_bytes(name), .stored_size = contents.size,
                            .size = contents.size, .method = method,
                            .crc = libdeflate_crc32(0, contents.data, contents.size)};
    uint8_t *stream = malloc(contents.size + 100);
    if (method == AF_ZIP_DEFLATED) {
        struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
        member.stored_size = libdeflate_deflate_compress(compressor, contents.data, contents.size,
                                                         stream, contents.size + 100);
        libdeflate_free_compressor(compressor);
    }
    zip_add_stream(zip, member, method == AF_ZIP_DEFLATED ? stream : contents.data);
    free(stream);
}

static void put_zip64_end(zip_file *zip, size_t directory_offset)
{
    const uint64_t record[] = {0, zip->count, zip->count, zip->directory.size, directory_offset};
    size_t offset = zip->bytes.size;
    put(&zip->bytes, 0x06064b50, 4);
    put(&zip->bytes, 4 + sizeof record, 8);
    put(&zip->bytes, 0x002d002d, 4);
    put_bytes(&zip->bytes, record, sizeof record);
    put(&zip->bytes, 0x07064b50, 8);
    put(&zip->bytes, offset, 8);
    put(&zip->bytes, 1, 4);
}

void zip_finish(zip_file *zip)
{
    zip_add(zip, "top\\mark", AF_ZIP_STORED, af_text_bytes(""));
    size_t offset = zip->bytes.size;
    put_bytes(&zip->bytes, zip->directory.data, zip->directory.size);
    if (zip->is_zip64)
        put_zip64_end(zip, offset);
    put(&zip->bytes, 0x06054b50, 8);
    put(&zip->bytes, zip->count << 16 | zip->count, 4);
    put(&zip->bytes, zip->directory.size, 4);
    put(&zip->bytes, zip->is_zip64 ? UINT32_MAX : offset, 6);
    af_buffer_free(&zip->directory);
}

bool zip_is_marker(af_bytes name)
{
    return af_compare_bytes(name, af_text_bytes("mark")) == 0;
}
