/* HDF5's scaleoffset filter. The input is a type, a count, a scale, flags for a fill value and
 * the byte order, and a chunk. */
#include "base/dtype.h"
#include "codec/filters/filters.h"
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
    unsigned settings[10] = {is_integer ? 2 : 0, scale, count, 0, size, 0, flags & 2, flags & 1, 7};
    af_codec_chain chain = {.count = 1};
    fuzz_require(af_scaleoffset_codec(settings, dtype, chain.steps));
    af_decoder *decoder;
    fuzz_succeeds(af_decoder_create(&decoder, NULL));
    af_encoded chunk = {.chain = &chain, .stored = input, .decoded_size = (size_t)count * size};
    af_bytes items;
    bool taken = af_decode(decoder, &chunk, &items, NULL) == ANNFEED_OK;
    fuzz_require(!taken || items.size == chunk.decoded_size);
    af_decoder_free(decoder);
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
