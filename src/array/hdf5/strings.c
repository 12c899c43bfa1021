/* A variable-length string is stored as its length, the address of a collection in the global heap
 * and an object's number. */
#include "array/hdf5/heap.h"

/* For each reference, beyond what the file's size explains: text, and collections read again. */
enum {
    SHARED_TEXT_BYTES = 256,
    REREAD_BYTES = 64 * AF_KIB,
};

static af_bytes up_to_nul(const uint8_t *text, size_t size)
{
    return (af_bytes){text, strnlen((const char *)text, size)};
}

static annfeed_status follow_reference(af_hdf5_heap_reader *reader, const uint8_t *reference,
                                       af_bytes *text, annfeed_error *error)
{
    const af_hdf5_file *file = reader->file;
    size_t length = af_load32(reference);
    *text = (af_bytes){reference, 0};
    if (length == 0)
        return ANNFEED_OK;
    uint64_t position = af_hdf5_position(file, reference + 4);
    af_bytes object;
    AF_TRY(af_hdf5_heap_object(reader, position, af_load32(reference + 4 + file->address_size),
                               &object, error));
    if (object.size != length)
        return af_hdf5_fail_heap(position, "has a string of the wrong length", error);
    *text = up_to_nul(object.data, length);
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
static annfeed_status check_effort(const af_hdf5_heap_reader *reader, size_t references,
                                   size_t text_size, annfeed_error *error)
{
    uint64_t file_size = reader->file->object.size;
    if (text_size > file_size + references * SHARED_TEXT_BYTES ||
        reader->loaded_bytes > AF_HDF5_HELD_COLLECTIONS * file_size + references * REREAD_BYTES)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "its strings refer to far more text than the file holds");
    return ANNFEED_OK;
}

annfeed_status af_hdf5_strings(const af_hdf5_file *file, const af_hdf5_item *item,
                               const uint8_t *items, size_t stride, int64_t count,
                               af_read_tally *tally, af_values *strings, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    af_hdf5_heap_reader reader = {.file = file, .tally = tally};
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
    af_hdf5_free_heaps(&reader);
    return status;
}
