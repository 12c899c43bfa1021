#include "array/hdf5/header_walk.h"

enum {
    FLAG_ORDER_TRACKED = 0x04,
    FLAG_PHASE_CHANGE = 0x10,
    FLAG_TIMES = 0x20,
    SIGNATURE_SIZE = 4,
    CHECKSUM_SIZE = 4,
    V1_PREFIX_SIZE = 16,
    V2_LONGEST_PREFIX = 34,
    MAX_BLOCKS = 1 << 20
};

/* A run of messages. */
typedef struct {
    uint64_t position;
    uint64_t size;
} block;

annfeed_status af_hdf5_walk_begin(af_hdf5_walk *walk, uint64_t header, annfeed_error *error)
{
    uint8_t bytes[V2_LONGEST_PREFIX]; /* the messages of any object make its header longer */
    AF_TRY(af_object_read(&walk->file->object, header, sizeof bytes, bytes, NULL, error));
    block first = {header + V1_PREFIX_SIZE, af_load32(bytes + 8)};
    walk->type_size = 2;
    walk->message_prefix = 8;
    if (memcmp(bytes, "OHDR", SIGNATURE_SIZE) == 0) {
        uint8_t flags = bytes[5];
        size_t at = 6U + (flags & FLAG_TIMES ? 16 : 0) + (flags & FLAG_PHASE_CHANGE ? 4 : 0);
        size_t width = (size_t)1 << (flags & 3);
        first = (block){header + at + width, af_load_number(bytes + at, width)};
        walk->type_size = 1;
        walk->message_prefix = flags & FLAG_ORDER_TRACKED ? 6 : 4;
    }
    return af_buffer_append(&walk->blocks, &first, sizeof first, error);
}

static annfeed_status add_continuation(af_hdf5_walk *walk, af_bytes body, annfeed_error *error)
{
    const af_hdf5_file *file = walk->file;
    if (body.size < file->address_size + file->length_size)
        return af_hdf5_fail_header(error);
    block next = {af_hdf5_position(file, body.data),
                  af_load_number(body.data + file->address_size, file->length_size)};
    if (next.position > file->object.size)
        return af_hdf5_fail_header(error);
    if (walk->type_size == 1) {
        if (next.size < SIGNATURE_SIZE + CHECKSUM_SIZE)
            return af_hdf5_fail_header(error);
        next.position += SIGNATURE_SIZE;
        next.size -= SIGNATURE_SIZE + CHECKSUM_SIZE;
    }
    return af_buffer_append(&walk->blocks, &next, sizeof next, error);
}

/* Blocks do not overlap, so the file's size ends a loop of continuations. */
static annfeed_status read_block(af_hdf5_walk *walk, annfeed_error *error)
{
    const af_object *object = &walk->file->object;
    block next = ((const block *)walk->blocks.data)[walk->blocks_read++];
    if (walk->blocks_read > MAX_BLOCKS || next.size > object->size - walk->bytes_read)
        return af_hdf5_fail_header(error);
    walk->bytes_read += next.size;
    AF_TRY(af_object_read_into(object, next.position, next.size, &walk->bytes, NULL, error));
    walk->position = next.position;
    walk->rest = af_buffer_bytes(&walk->bytes);
    return ANNFEED_OK;
}

annfeed_status af_hdf5_walk_next(af_hdf5_walk *walk, af_hdf5_entry *next, annfeed_error *error)
{
    *next = (af_hdf5_entry){0};
    while (walk->rest.size < walk->message_prefix) {
        if (walk->blocks_read == walk->blocks.size / sizeof(block))
            return ANNFEED_OK;
        AF_TRY(read_block(walk, error));
    }
    const uint8_t *prefix = af_take(&walk->rest, walk->message_prefix).data;
    size_t size = af_load16(prefix + walk->type_size);
    if (size > walk->rest.size)
        return af_hdf5_fail_header(error);
    next->type = af_load_number(prefix, walk->type_size);
    next->flags = prefix[walk->type_size + 2];
    next->position = walk->position + (uint64_t)(walk->rest.data - walk->bytes.data);
    next->body = af_take(&walk->rest, size);
    return next->type == AF_HDF5_CONTINUATION ? add_continuation(walk, next->body, error)
                                              : ANNFEED_OK;
}

void af_hdf5_walk_end(af_hdf5_walk *walk)
{
    af_buffer_free(&walk->blocks);
    af_buffer_free(&walk->bytes);
}

annfeed_status af_hdf5_need_header(const af_hdf5_file *file, uint64_t header, annfeed_error *error)
{
    if (!file->object.store->is_remote || header >= file->object.size)
        return ANNFEED_OK;
    af_hdf5_walk walk = {.file = file};
    annfeed_error cause;
    annfeed_status status = af_hdf5_walk_begin(&walk, header, &cause);
    for (af_hdf5_entry next; status == ANNFEED_OK;) {
        status = af_hdf5_walk_next(&walk, &next, &cause);
        if (!next.body.data)
            break;
    }
    af_hdf5_walk_end(&walk);
    if (status == ANNFEED_OK || status == ANNFEED_ERROR_CORRUPT)
        return ANNFEED_OK;
    *error = cause;
    return status;
}
