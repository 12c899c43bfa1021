/* HDF5's scaleoffset filter. The input is a type, a count, a scale, whether there is a fill value,
 * and a chunk. */
#include "array/hdf5/dataset.h"
#include "fuzz/fuzz.h"

static const annfeed_dtype DTYPES[] = {ANNFEED_UINT8, ANNFEED_INT16,   ANNFEED_INT32,
                                       ANNFEED_INT64, ANNFEED_FLOAT32, ANNFEED_FLOAT64};

static bool run(af_bytes input)
{
    annfeed_dtype dtype = DTYPES[fuzz_take(&input, 1) % AF_COUNT(DTYPES)];
    unsigned size = (unsigned)annfeed_dtype_size(dtype);
    unsigned count = 1 + (unsigned)fuzz_take(&input, 1);
    unsigned scale = (unsigned)(int8_t)fuzz_take(&input, 1);
    unsigned flags = (unsigned)fuzz_take(&input, 1);
    bool is_integer = af_dtype_is_integer(dtype);
    af_hdf5_dataset dataset = {
        .array = {.dtype = dtype,
                  .stored_item_size = size,
                  .chunk_items = count,
                  .big_endian = flags & 2},
        .filter.settings = {is_integer ? 2 : 0, scale, count, 0, size, 0, 0, flags & 1, 7},
    };
    af_buffer chunk = {0};
    fuzz_append(&chunk, input);
    bool taken = af_hdf5_undo_scaleoffset(&dataset, 0, &chunk, NULL) == ANNFEED_OK;
    bool is_plain = is_integer && scale == 8 * size;
    fuzz_require(!taken || chunk.size == (is_plain ? input.size : (size_t)count * size));
    af_buffer_free(&chunk);
    return taken;
}

static void seed(fuzz_seeds *seeds)
{
    /* Eight items of three bits each, above a minimum of 100. */
    const uint8_t chunk[24] = {3, [4] = 8, 100, [21] = 0x05, 0x39, 0x77};
    for (size_t type = 0; type < AF_COUNT(DTYPES); type++) {
        af_bytes whole = {chunk, sizeof chunk};
        fuzz_add(&seeds->sound, FUZZ_BYTES((uint8_t)type, 7, 2, 1), whole);
        fuzz_add(&seeds->faulty, FUZZ_BYTES((uint8_t)type, 8, 2, 1), whole);
    }
}

const fuzz_target FUZZ_SCALEOFFSET = {"scaleoffset", run, seed};
