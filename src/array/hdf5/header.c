/* Object headers, versions 1 and 2. libhdf5 has opened the object, so checksums are verified. */
#include "array/hdf5/file.h"

enum {
    MESSAGE_LAYOUT = 0x08,
    MESSAGE_CONTINUATION = 0x10,
    FLAG_ORDER_TRACKED = 0x04,
    FLAG_PHASE_CHANGE = 0x10,
    FLAG_TIMES = 0x20,
    SIGNATURE_SIZE = 4,
    CHECKSUM_SIZE = 4,
    V1_PREFIX_SIZE = 16,
    V2_LONGEST_PREFIX = 34,
    MAX_BLOCKS = 1 << 16 /* ends a loop of continuations */
};

/* A run of messages. */
typedef struct {
    uint64_t position;
    uint64_t size;
} block;

typedef struct {
    const af_hdf5_file *file;
    size_t type_size; /* 2 in version 1, 1 in version 2 */
    size_t message_prefix;
    af_buffer blocks;
} header_walk;

static annfeed_status fail_header(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "its object header does not say where it lies");
}

static annfeed_status read_prefix(header_walk *walk, uint64_t header, annfeed_error *error)
{
    uint8_t bytes[V2_LONGEST_PREFIX]; /* the messages of any dataset make its header longer */
    AF_TRY(af_object_read(&walk->file->object, header, sizeof bytes, bytes, NULL, error));
    block first = {header + V1_PREFIX_SIZE, af_load32(bytes + 8)};
    walk->type_size = 2;
    walk->message_prefix = 8;
    if (memcmp(bytes, "OHDR", SIGNATURE_SIZE) == 0) {
        uint8_t flags = bytes[5];
        size_t at = 6U + (flags & FLAG_TIMES ? 16 : 0) + (flags & FLAG_PHASE_CHANGE ? 4 : 0);
        size_t width = (size_t)1 << (flags & 3);
        first = (block){header + at + width, af_hdf5_number(bytes + at, width)};
        walk->type_size = 1;
        walk->message_prefix = flags & FLAG_ORDER_TRACKED ? 6 : 4;
    }
    return af_buffer_append(&walk->blocks, &first, sizeof first, error);
}

static annfeed_status add_continuation(header_walk *walk, af_bytes message, annfeed_error *error)
{
    const af_hdf5_file *file = walk->file;
    if (message.size < file->address_size + file->length_size)
        return fail_header(error);
    block next = {af_hdf5_position(file, message.data),
                  af_hdf5_number(message.data + file->address_size, file->length_size)};
    if (next.position > file->object.size)
        return fail_header(error);
    if (walk->type_size == 1) {
        if (next.size < SIGNATURE_SIZE + CHECKSUM_SIZE)
            return fail_header(error);
        next.position += SIGNATURE_SIZE;
        next.size -= SIGNATURE_SIZE + CHECKSUM_SIZE;
    }
    return af_buffer_append(&walk->blocks, &next, sizeof next, error);
}

static annfeed_status scan_block(header_walk *walk, uint64_t position, af_bytes bytes,
                                 af_hdf5_message *layout, annfeed_error *error)
{
    for (size_t at = 0; bytes.size - at >= walk->message_prefix;) {
        uint64_t type = af_hdf5_number(bytes.data + at, walk->type_size);
        size_t size = af_load16(bytes.data + at + walk->type_size);
        at += walk->message_prefix;
        if (size > bytes.size - at)
            return fail_header(error);
        if (type == MESSAGE_LAYOUT) {
            *layout = (af_hdf5_message){.position = position + at, .size = size};
            memcpy(layout->bytes, bytes.data + at, af_min_size(size, sizeof layout->bytes));
            break;
        }
        if (type == MESSAGE_CONTINUATION)
            AF_TRY(add_continuation(walk, (af_bytes){bytes.data + at, size}, error));
        at += size;
    }
    return ANNFEED_OK;
}

annfeed_status af_hdf5_find_layout(const af_hdf5_file *file, uint64_t header,
                                   af_hdf5_message *layout, annfeed_error *error)
{
    annfeed_status status;
    header_walk walk = {.file = file};
    af_buffer bytes = {0};
    *layout = (af_hdf5_message){0};
    AF_CHECK(read_prefix(&walk, header, error));
    for (size_t i = 0; layout->size == 0; i++) {
        if (i == walk.blocks.size / sizeof(block) || i == MAX_BLOCKS)
            AF_CHECK(fail_header(error));
        block next = ((const block *)walk.blocks.data)[i];
        AF_CHECK(af_object_read_into(&file->object, next.position, next.size, &bytes, NULL, error));
        AF_CHECK(scan_block(&walk, next.position, af_buffer_bytes(&bytes), layout, error));
    }
done:
    af_buffer_free(&walk.blocks);
    af_buffer_free(&bytes);
    return status;
}
