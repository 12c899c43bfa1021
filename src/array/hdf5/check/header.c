/* Object headers. libhdf5 verifies the checksums of version 2, and version 1 has none. */
#include <inttypes.h>

#include "array/hdf5/check/check.h"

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

typedef struct {
    const af_hdf5_file *file;
    size_t type_size; /* 2 in version 1, 1 in version 2 */
    size_t message_prefix;
    af_buffer blocks;
    size_t blocks_read;
    uint64_t bytes_read;
    af_buffer bytes; /* of the latest block */
    uint64_t position;
    af_bytes rest;
} header_walk;

typedef struct {
    uint64_t type;
    uint8_t flags;
    uint64_t position;
    af_bytes body; /* its data is NULL after the last message */
} message;

static annfeed_status fail_header(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "its object header is damaged");
}

static annfeed_status read_prefix(header_walk *walk, uint64_t header, annfeed_error *error)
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

static annfeed_status add_continuation(header_walk *walk, af_bytes body, annfeed_error *error)
{
    const af_hdf5_file *file = walk->file;
    if (body.size < file->address_size + file->length_size)
        return fail_header(error);
    block next = {af_hdf5_position(file, body.data),
                  af_load_number(body.data + file->address_size, file->length_size)};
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

/* Blocks do not overlap, so the file's size ends a loop of continuations. */
static annfeed_status read_block(header_walk *walk, annfeed_error *error)
{
    const af_object *object = &walk->file->object;
    block next = ((const block *)walk->blocks.data)[walk->blocks_read++];
    if (walk->blocks_read > MAX_BLOCKS || next.size > object->size - walk->bytes_read)
        return fail_header(error);
    walk->bytes_read += next.size;
    AF_TRY(af_object_read_into(object, next.position, next.size, &walk->bytes, NULL, error));
    walk->position = next.position;
    walk->rest = af_buffer_bytes(&walk->bytes);
    return ANNFEED_OK;
}

static annfeed_status next_message(header_walk *walk, message *next, annfeed_error *error)
{
    *next = (message){0};
    while (walk->rest.size < walk->message_prefix) {
        if (walk->blocks_read == walk->blocks.size / sizeof(block))
            return ANNFEED_OK;
        AF_TRY(read_block(walk, error));
    }
    const uint8_t *prefix = af_take(&walk->rest, walk->message_prefix).data;
    size_t size = af_load16(prefix + walk->type_size);
    if (size > walk->rest.size)
        return fail_header(error);
    next->type = af_load_number(prefix, walk->type_size);
    next->flags = prefix[walk->type_size + 2];
    next->position = walk->position + (uint64_t)(walk->rest.data - walk->bytes.data);
    next->body = af_take(&walk->rest, size);
    return next->type == AF_HDF5_CONTINUATION ? add_continuation(walk, next->body, error)
                                              : ANNFEED_OK;
}

static void end_walk(header_walk *walk)
{
    af_buffer_free(&walk->blocks);
    af_buffer_free(&walk->bytes);
}

annfeed_status af_hdf5_find_layout(const af_hdf5_file *file, uint64_t header,
                                   af_hdf5_message *layout, annfeed_error *error)
{
    annfeed_status status;
    header_walk walk = {.file = file};
    message next;
    AF_CHECK(read_prefix(&walk, header, error));
    do
        AF_CHECK(next_message(&walk, &next, error));
    while (next.body.data && next.type != AF_HDF5_LAYOUT);
    if (!next.body.data || next.body.size == 0)
        AF_CHECK(fail_header(error));
    *layout = (af_hdf5_message){.position = next.position, .size = next.body.size};
    memcpy(layout->bytes, next.body.data, af_min_size(layout->size, sizeof layout->bytes));
done:
    end_walk(&walk);
    return status;
}

static annfeed_status check_heaps(const af_hdf5_file *file, const message *next,
                                  annfeed_error *error)
{
    if (next->type == AF_HDF5_EXTERNAL_FILES)
        return af_hdf5_check_file_names(file, next->body, error);
    return next->type == AF_HDF5_LAYOUT ? af_hdf5_check_mappings(file, next->body, error)
                                        : ANNFEED_OK;
}

/* Damage to the header itself is left for its checksum to show. */
static annfeed_status check_heaps_alone(header_walk *walk, annfeed_error *error)
{
    annfeed_error cause;
    for (message next;;) {
        annfeed_status status = next_message(walk, &next, &cause);
        if (status == ANNFEED_ERROR_CORRUPT || (status == ANNFEED_OK && !next.body.data))
            return ANNFEED_OK;
        if (status != ANNFEED_OK && error)
            *error = cause;
        AF_TRY(status);
        AF_TRY(check_heaps(walk->file, &next, error));
    }
}

static annfeed_status check_messages(header_walk *walk, af_names *attributes, annfeed_error *error)
{
    af_hdf5_notes notes = {0};
    for (message next;;) {
        AF_TRY(next_message(walk, &next, error));
        if (!next.body.data)
            return ANNFEED_OK;
        if (!af_hdf5_note_message(walk->file, next.type, next.flags, next.body, &notes))
            return af_fail(error, ANNFEED_ERROR_CORRUPT,
                           "its object header is damaged, in the message at byte %" PRIu64,
                           next.position);
        AF_TRY(check_heaps(walk->file, &next, error));
        if (next.type == AF_HDF5_SYMBOL_TABLE)
            AF_TRY(af_hdf5_check_group(walk->file, next.body.data, error));
        if (notes.attribute)
            AF_TRY(af_names_add(attributes, notes.attribute, error));
    }
}

annfeed_status af_hdf5_check_header(const af_hdf5_file *file, uint64_t header, af_names *attributes,
                                    annfeed_error *error)
{
    header_walk walk = {.file = file};
    annfeed_status status = read_prefix(&walk, header, error);
    if (status == ANNFEED_OK)
        status = walk.type_size == 2 ? check_messages(&walk, attributes, error)
                                     : check_heaps_alone(&walk, error);
    end_walk(&walk);
    return status;
}
