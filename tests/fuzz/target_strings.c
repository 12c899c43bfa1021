/* The strings of a decoded chunk. The input is a form, a size, a count, and the chunk; for HDF5's
 * heaps the size is the file's variant, and the references' position and the file follow. */
#include "array/zarr/zarr_array.h"
#include "base/utf8.h"
#include "fuzz/hdf5_input.h"

enum {
    IN_HEAP = AF_TEXT_UTF32_BIG + 1, /* after Zarr's forms */
    FIXED_IN_HDF5,
    FORMS
};

/* Put together again, they are the start of the chunk. */
static void compare_variable(af_bytes chunk, const annfeed_values *strings)
{
    af_buffer again = {0};
    fuzz_append(&again, (af_bytes){(const uint8_t *)&strings->length, 4});
    for (int64_t i = 0; i < strings->length; i++) {
        af_bytes text = af_item(strings, i);
        fuzz_append(&again, (af_bytes){(const uint8_t *)&text.size, 4});
        fuzz_append(&again, text);
    }
    fuzz_require(again.size <= chunk.size && memcmp(again.data, chunk.data, again.size) == 0);
    af_buffer_free(&again);
}

static bool parse_zarr(af_text_form form, size_t size, af_bytes chunk, int64_t *count,
                       af_values *strings)
{
    bool is_utf32 = form >= AF_TEXT_UTF32_LITTLE;
    size = form == AF_TEXT_UTF8 ? 0 : (size + 1) * (is_utf32 ? 4 : 1);
    *count = size ? af_min(*count, (int64_t)(chunk.size / size)) : *count;
    af_zarr_array array = {.base = {.stored_item_size = size, .chunk_items = *count},
                           .text_form = form};
    if (af_zarr_parse_strings(&array.base, chunk, *count, NULL, strings, NULL) != ANNFEED_OK)
        return false;
    annfeed_values view = af_values_view(strings);
    if (size == 0)
        compare_variable(chunk, &view);
    for (int64_t i = 0; i < view.length && is_utf32; i++)
        fuzz_require(af_utf8_valid_size(af_item(&view, i)) == af_item(&view, i).size);
    return true;
}

static bool parse_hdf5(bool in_heap, size_t size, af_bytes bytes, int64_t *count,
                       af_values *strings)
{
    size_t position = fuzz_take(&bytes, in_heap ? 2 : 0);
    position = af_min_size(position, bytes.size);
    af_hdf5_file file = fuzz_hdf5_file(size, bytes);
    af_hdf5_item item = {.size = in_heap ? 8 + file.address_size : size + 1,
                         .in_heap = in_heap,
                         .space_padded = size & 1};
    *count = af_min(*count, (int64_t)((bytes.size - position) / item.size));
    annfeed_status status = af_hdf5_strings(&file, &item, bytes.data + position, item.size, *count,
                                            NULL, strings, NULL);
    af_store_release(file.object.store);
    return status == ANNFEED_OK;
}

static bool run(af_bytes input)
{
    size_t form = fuzz_take(&input, 1) % FORMS;
    size_t size = fuzz_take(&input, 1);
    int64_t count = (int64_t)fuzz_take(&input, 1);
    af_values strings = AF_STRINGS;
    bool taken = form < IN_HEAP ? parse_zarr((af_text_form)form, size, input, &count, &strings)
                                : parse_hdf5(form == IN_HEAP, size, input, &count, &strings);
    fuzz_require(!taken || strings.length == count);
    af_values_free(&strings);
    return taken;
}

static void add_heap(fuzz_seeds *seeds, unsigned variant)
{
    static const char *const texts[] = {"cell-1", "", "caf\xc3\xa9", "a rather longer name"};
    hid_t file = h5_create(variant);
    haddr_t position = H5Dget_offset(h5_write_vector(file, "x", h5_string_type(H5T_VARIABLE),
                                                     AF_COUNT(texts), H5P_DEFAULT, texts));
    fuzz_require(H5Fclose(file) >= 0);
    fuzz_add_file(&seeds->sound,
                  FUZZ_BYTES(IN_HEAP, (uint8_t)variant, AF_COUNT(texts), FUZZ_TWO(position)),
                  H5_PATH);
}

/* Many references to one long string. */
static void add_repeats(fuzz_seeds *seeds)
{
    enum {
        LENGTH = 1024,
        COUNT = 64
    };
    uint64_t file[4 + LENGTH / 8 + 2 * COUNT] = {0, 32 + LENGTH, 1, LENGTH};
    memcpy(file, "GCOL\1", 6);
    memset(file + 4, 'a', LENGTH);
    for (size_t i = 4 + LENGTH / 8; i < AF_COUNT(file); i += 2) {
        file[i] = LENGTH;
        file[i + 1] = (uint64_t)1 << 32;
    }
    af_bytes bytes = {(const uint8_t *)file, sizeof file};
    fuzz_add(&seeds->sound, FUZZ_BYTES(IN_HEAP, 0, 1, FUZZ_TWO(32 + LENGTH)), bytes);
    fuzz_add(&seeds->faulty, FUZZ_BYTES(IN_HEAP, 0, COUNT, FUZZ_TWO(32 + LENGTH)), bytes);
}

static void seed(fuzz_seeds *seeds)
{
    fuzz_add(&seeds->sound, FUZZ_BYTES(AF_TEXT_UTF8, 0, 2), FUZZ_TEXT("\2\0\0\0\1\0\0\0x\0\0\0\0"));
    fuzz_add(&seeds->sound, FUZZ_BYTES(AF_TEXT_BYTES, 2, 3), FUZZ_TEXT("xy\0\0\0\0x\0z"));
    fuzz_add(&seeds->sound, FUZZ_BYTES(AF_TEXT_UTF32_LITTLE, 1, 2),
             FUZZ_TEXT("\xe9\0\0\0\0\0\0\0\xec\xf9\1\0\xc6\x7e\0\0"));
    fuzz_add(&seeds->sound, FUZZ_BYTES(AF_TEXT_UTF32_BIG, 0, 2), FUZZ_TEXT("\0\0\0x\0\0\1\0"));
    fuzz_add(&seeds->sound, FUZZ_BYTES(FIXED_IN_HDF5, 3, 2), FUZZ_TEXT("xy  x\0z "));
    add_heap(seeds, H5_VERSION_18);
    add_heap(seeds, H5_SHORT_ADDRESSES);
    add_repeats(seeds);
}

const fuzz_target FUZZ_STRINGS = {"strings", run, seed};
