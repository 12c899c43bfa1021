/* A collection is "GCOL", version 1 and its size, then objects: each a number, a size and the
 * bytes, all padded to multiples of 8. Object 0 is the free space at the end. */
#include "array/hdf5/heap.h"

enum {
    PREFIX_SIZE = 16, /* of a collection, and of an object */
    SIZE_AT = 8,
    ALIGNMENT = 8,
    CHECKSUM_SIZE = 4,
    VIRTUAL_LAYOUT = 3,
    SHARED_BYTES = 128 * AF_KIB, /* libhdf5 makes a larger collection only for one large object */
};

static uint64_t stated_size(const af_hdf5_file *file, const uint8_t *prefix)
{
    return af_load_number(prefix + SIZE_AT, file->length_size);
}

static annfeed_status index_objects(const af_hdf5_file *file, af_hdf5_collection *heap,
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
            return af_hdf5_fail_heap(heap->position, "has a string that runs past its end", error);
        size_t indexed = heap->starts.size;
        if (indexed <= number * sizeof at) {
            AF_TRY(af_buffer_resize(&heap->starts, 2 * number * sizeof at, error));
            memset(heap->starts.data + indexed, 0, heap->starts.size - indexed);
        }
        size_t *start = (size_t *)heap->starts.data + number;
        if (*start != 0)
            return af_hdf5_fail_heap(heap->position, "has two strings under one number", error);
        *start = at;
        at += PREFIX_SIZE + af_round_up(size, ALIGNMENT);
        heap->free_at = at;
    }
    return ANNFEED_OK;
}

static annfeed_status find_collection(af_hdf5_heap_reader *reader, uint64_t position,
                                      const af_hdf5_collection **found, annfeed_error *error)
{
    for (size_t age = 1; age <= af_min_size(reader->loaded, AF_HDF5_HELD_COLLECTIONS); age++) {
        *found = &reader->held[(reader->loaded - age) % AF_HDF5_HELD_COLLECTIONS];
        if ((*found)->position == position)
            return ANNFEED_OK;
    }
    const af_object *object = &reader->file->object;
    if (position >= object->size)
        return af_hdf5_fail_heap(position, "lies outside the file", error);
    uint8_t prefix[PREFIX_SIZE];
    AF_TRY(af_object_read(object, position, sizeof prefix, prefix, reader->tally, error));
    if (memcmp(prefix, "GCOL\1", 5) != 0)
        return af_hdf5_fail_heap(position, "lacks its signature", error);
    uint64_t size = stated_size(reader->file, prefix);
    if (size > object->size - position)
        return af_hdf5_fail_heap(position, "runs past the end of the file", error);
    bool replaces =
        size > SHARED_BYTES && reader->large && reader->large->bytes.size > SHARED_BYTES;
    af_hdf5_collection *heap =
        replaces ? reader->large : &reader->held[reader->loaded++ % AF_HDF5_HELD_COLLECTIONS];
    reader->large = size > SHARED_BYTES ? heap : reader->large;
    *found = heap;
    heap->position = position;
    reader->loaded_bytes += size;
    AF_TRY(af_object_read_into(object, position, size, &heap->bytes, reader->tally, error));
    return index_objects(reader->file, heap, error);
}

annfeed_status af_hdf5_heap_object(af_hdf5_heap_reader *reader, uint64_t position, size_t number,
                                   af_bytes *object, annfeed_error *error)
{
    const af_hdf5_collection *heap;
    AF_TRY(find_collection(reader, position, &heap, error));
    const size_t *starts = (const size_t *)heap->starts.data;
    if (number >= heap->starts.size / sizeof *starts || starts[number] == 0)
        return af_hdf5_fail_heap(position, "lacks a string that is referred to", error);
    const uint8_t *prefix = heap->bytes.data + starts[number];
    *object = (af_bytes){prefix + PREFIX_SIZE, stated_size(reader->file, prefix)};
    return ANNFEED_OK;
}

void af_hdf5_free_heaps(af_hdf5_heap_reader *reader)
{
    for (size_t i = 0; i < AF_HDF5_HELD_COLLECTIONS; i++) {
        af_buffer_free(&reader->held[i].bytes);
        af_buffer_free(&reader->held[i].starts);
    }
}

/* libhdf5 steps over the free space by its stated size, for ever if that is zero. */
static bool ends_with_free_space(const af_hdf5_file *file, const af_hdf5_collection *heap)
{
    size_t rest = heap->bytes.size - heap->free_at;
    return heap->free_at <= heap->bytes.size &&
           (rest < PREFIX_SIZE || stated_size(file, heap->bytes.data + heap->free_at) == rest);
}

/* The mappings are one object: a version, their number, each of them, and a checksum. libhdf5 looks
 * at that only after it has decoded them. */
static annfeed_status check_object(af_hdf5_heap_reader *reader, uint64_t position, size_t number,
                                   annfeed_error *error)
{
    const af_hdf5_file *file = reader->file;
    const af_hdf5_collection *heap;
    af_bytes body;
    AF_TRY(find_collection(reader, position, &heap, error));
    AF_TRY(af_hdf5_heap_object(reader, position, number, &body, error));
    bool is_long_enough = body.size >= 1 + file->length_size + CHECKSUM_SIZE;
    if (is_long_enough && af_load_number(body.data + 1, file->length_size) > AF_HDF5_MAX_MAPPINGS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "the list of its sources claims more than %d; " AF_HDF5_WRITE_WHOLE,
                       AF_HDF5_MAX_MAPPINGS);
    body.size -= is_long_enough ? CHECKSUM_SIZE : 0;
    if (!is_long_enough || !ends_with_free_space(file, heap) ||
        af_hdf5_checksum(body) != af_load32(body.data + body.size))
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "the list of its sources is damaged");
    return ANNFEED_OK;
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
    af_hdf5_heap_reader reader = {.file = file};
    annfeed_status status =
        check_object(&reader, position, af_load32(layout.data + 2 + file->address_size), error);
    af_hdf5_free_heaps(&reader);
    return status;
}
