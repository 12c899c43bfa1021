/* A variable-length string is stored as its length, the address of a global heap collection and an
 * object number. A collection is "GCOL", version 1 and its size, then objects: each a number, a
 * size and the bytes, all padded to multiples of 8. Object 0 is the free space at the end. */
#include <inttypes.h>

#include "array/hdf5/file.h"

enum {
    PREFIX_SIZE = 16, /* of a collection, and of an object */
    SIZE_AT = 8,
    ALIGNMENT = 8,
    CHECKSUM_SIZE = 4,
    VIRTUAL_LAYOUT = 3,
    HELD_COLLECTIONS = 32, /* libhdf5 fills up to 16 at a time */
    /* For each reference, beyond what the file's size explains: text, and collections read again.
     */
    SHARED_TEXT_BYTES = 256,
    REREAD_BYTES = 64 * AF_KIB,
};

typedef struct {
    uint64_t position;
    af_buffer bytes;
    af_buffer starts; /* size_t: where each object's prefix is, or 0 */
    size_t free_at;   /* after the last object */
} collection;

typedef struct {
    const af_hdf5_file *file;
    af_read_tally *tally;
    collection held[HELD_COLLECTIONS];
    size_t loaded;
    uint64_t loaded_bytes;
} heap_reader;

static annfeed_status fail_heap(uint64_t position, const char *cause, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "the string heap at byte %" PRIu64 " %s", position,
                   cause);
}

static uint64_t stated_size(const af_hdf5_file *file, const uint8_t *prefix)
{
    return af_hdf5_number(prefix + SIZE_AT, file->length_size);
}

static annfeed_status index_objects(const af_hdf5_file *file, collection *heap,
                                    annfeed_error *error)
{
    heap->starts.size = 0;
    heap->free_at = PREFIX_SIZE;
    for (size_t at = PREFIX_SIZE; at + PREFIX_SIZE <= heap->bytes.size;) {
        size_t number = af_load16(heap->bytes.data + at);
        if (number == 0)
            break;
        uint64_t size = stated_size(file, heap->bytes.data + at);
        if (size > heap->bytes.size - at - PREFIX_SIZE)
            return fail_heap(heap->position, "has a string that runs past its end", error);
        size_t indexed = heap->starts.size;
        if (indexed <= number * sizeof at) {
            AF_TRY(af_buffer_resize(&heap->starts, 2 * number * sizeof at, error));
            memset(heap->starts.data + indexed, 0, heap->starts.size - indexed);
        }
        size_t *start = (size_t *)heap->starts.data + number;
        if (*start != 0)
            return fail_heap(heap->position, "has two strings under one number", error);
        *start = at;
        at += PREFIX_SIZE + af_round_up(size, ALIGNMENT);
        heap->free_at = at;
    }
    return ANNFEED_OK;
}

static annfeed_status find_collection(heap_reader *reader, uint64_t position,
                                      const collection **found, annfeed_error *error)
{
    for (size_t age = 1; age <= af_min_size(reader->loaded, HELD_COLLECTIONS); age++) {
        *found = &reader->held[(reader->loaded - age) % HELD_COLLECTIONS];
        if ((*found)->position == position)
            return ANNFEED_OK;
    }
    const af_object *object = &reader->file->object;
    if (position >= object->size)
        return fail_heap(position, "lies outside the file", error);
    uint8_t prefix[PREFIX_SIZE];
    AF_TRY(af_object_read(object, position, sizeof prefix, prefix, reader->tally, error));
    if (memcmp(prefix, "GCOL\1", 5) != 0)
        return fail_heap(position, "lacks its signature", error);
    uint64_t size = stated_size(reader->file, prefix);
    if (size > object->size - position)
        return fail_heap(position, "runs past the end of the file", error);
    collection *heap = &reader->held[reader->loaded++ % HELD_COLLECTIONS];
    *found = heap;
    heap->position = position;
    reader->loaded_bytes += size;
    AF_TRY(af_object_read_into(object, position, size, &heap->bytes, reader->tally, error));
    return index_objects(reader->file, heap, error);
}

static af_bytes up_to_nul(const uint8_t *text, size_t size)
{
    return (af_bytes){text, strnlen((const char *)text, size)};
}

static annfeed_status follow_reference(heap_reader *reader, const uint8_t *reference,
                                       af_bytes *text, annfeed_error *error)
{
    const af_hdf5_file *file = reader->file;
    size_t length = af_load32(reference);
    *text = (af_bytes){reference, 0};
    if (length == 0)
        return ANNFEED_OK;
    const collection *heap;
    AF_TRY(find_collection(reader, af_hdf5_position(file, reference + 4), &heap, error));
    size_t number = af_load32(reference + 4 + file->address_size);
    const size_t *starts = (const size_t *)heap->starts.data;
    if (number >= heap->starts.size / sizeof *starts || starts[number] == 0)
        return fail_heap(heap->position, "lacks a string that is referred to", error);
    const uint8_t *object = heap->bytes.data + starts[number];
    if (stated_size(file, object) != length)
        return fail_heap(heap->position, "has a string of the wrong length", error);
    *text = up_to_nul(object + PREFIX_SIZE, length);
    return ANNFEED_OK;
}

af_bytes af_hdf5_trim(const af_hdf5_item *item, const uint8_t *bytes)
{
    af_bytes text = up_to_nul(bytes, item->size);
    while (item->space_padded && text.size > 0 && bytes[text.size - 1] == ' ')
        text.size--;
    return text;
}

/* References can all lead to one long string, or go round more collections than are held. */
static annfeed_status check_effort(const heap_reader *reader, size_t references, size_t text_size,
                                   annfeed_error *error)
{
    uint64_t file_size = reader->file->object.size;
    if (text_size > file_size + references * SHARED_TEXT_BYTES ||
        reader->loaded_bytes > HELD_COLLECTIONS * file_size + references * REREAD_BYTES)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "its strings refer to far more text than the file holds");
    return ANNFEED_OK;
}

static void free_collections(heap_reader *reader)
{
    for (size_t i = 0; i < HELD_COLLECTIONS; i++) {
        af_buffer_free(&reader->held[i].bytes);
        af_buffer_free(&reader->held[i].starts);
    }
}

/* libhdf5 steps over the free space by its stated size, for ever if that is zero. */
static bool ends_with_free_space(const af_hdf5_file *file, const collection *heap)
{
    size_t rest = heap->bytes.size - heap->free_at;
    return heap->free_at <= heap->bytes.size &&
           (rest < PREFIX_SIZE || stated_size(file, heap->bytes.data + heap->free_at) == rest);
}

/* The mappings are one object, which ends in a checksum. libhdf5 looks at that only after it has
 * decoded them. */
static bool holds_mappings(const af_hdf5_file *file, const collection *heap, size_t number)
{
    const size_t *starts = (const size_t *)heap->starts.data;
    if (number >= heap->starts.size / sizeof *starts || starts[number] == 0)
        return false;
    const uint8_t *object = heap->bytes.data + starts[number];
    af_bytes body = {object + PREFIX_SIZE, stated_size(file, object) - CHECKSUM_SIZE};
    return stated_size(file, object) > CHECKSUM_SIZE &&
           af_hdf5_checksum(body) == af_load32(body.data + body.size);
}

/* After its version and class, the message has a collection's address and an object's number. */
annfeed_status af_hdf5_check_mappings(const af_hdf5_file *file, af_bytes layout,
                                      annfeed_error *error)
{
    if (layout.size < 2 + file->address_size + 4 || layout.data[0] < 3 ||
        layout.data[1] != VIRTUAL_LAYOUT)
        return ANNFEED_OK;
    uint64_t position = af_hdf5_position(file, layout.data + 2);
    if (position == AF_HDF5_NOWHERE)
        return ANNFEED_OK;
    annfeed_status status;
    heap_reader reader = {.file = file};
    const collection *heap;
    AF_CHECK(find_collection(&reader, position, &heap, error));
    if (!ends_with_free_space(file, heap) ||
        !holds_mappings(file, heap, af_load32(layout.data + 2 + file->address_size)))
        status = af_fail(error, ANNFEED_ERROR_CORRUPT, "the list of its sources is damaged");
done:
    free_collections(&reader);
    return status;
}

annfeed_status af_hdf5_strings(const af_hdf5_file *file, const af_hdf5_item *item,
                               const uint8_t *items, size_t stride, int64_t count,
                               af_read_tally *tally, af_values *strings, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    heap_reader reader = {.file = file, .tally = tally};
    for (size_t i = 0, text_size = 0; i < (size_t)count; i++) {
        af_bytes text;
        if (item->in_heap) {
            AF_CHECK(follow_reference(&reader, items + i * stride, &text, error));
            text_size += text.size;
            AF_CHECK(check_effort(&reader, (size_t)count, text_size, error));
        } else {
            text = af_hdf5_trim(item, items + i * stride);
        }
        AF_CHECK(af_values_append(strings, text, error));
    }
done:
    free_collections(&reader);
    return status;
}
