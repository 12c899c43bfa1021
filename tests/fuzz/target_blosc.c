/* Our reader of Blosc frames against c-blosc, which is what decodes a chunk whole. The input is a
 * type, how many items to leave out at the end, and a frame whose stated length is repaired. */
#include <blosc.h>

#include "codec/blosc/blosc_frame.h"
#include "fuzz/fuzz.h"
#include "support/kernel_sets.h"

static const annfeed_dtype TYPES[] = {ANNFEED_FLOAT32, ANNFEED_INT32, ANNFEED_UINT16,
                                      ANNFEED_INT64,   ANNFEED_UINT8, ANNFEED_COMPLEX128};

static bool run(af_bytes input)
{
    annfeed_dtype dtype = TYPES[fuzz_take(&input, 1) % AF_COUNT(TYPES)];
    int64_t left_out = (int64_t)fuzz_take(&input, 2);
    uint8_t *frame = exact_copy(input.data, input.size);
    size_t size = 0;
    if (input.size >= AF_BLOSC_HEADER_BYTES) {
        memcpy(frame + 12, &input.size, 4);
        size = af_min_size(af_load32(frame + 4), FUZZ_MAX_CHUNK_BYTES);
    }
    int64_t count = (int64_t)(size / annfeed_dtype_size(dtype));
    bool taken = fuzz_compare_decoders(AF_CODEC_BLOSC, (af_bytes){frame, input.size}, dtype, size,
                                       count - left_out % (count + 1));
    free(frame);
    return taken;
}

static void seed(fuzz_seeds *seeds)
{
    static const char *const compressors[] = {"lz4", "zstd", "zlib", "blosclz"};
    for (size_t i = 0; i < 2 * AF_COUNT(TYPES); i++) {
        annfeed_dtype dtype = TYPES[i / 2];
        af_buffer items = fuzz_numbers(dtype, 600, i % 4 == 2);
        af_buffer frame = fuzz_encode(AF_CODEC_BLOSC, af_buffer_bytes(&items), dtype);
        af_bytes settings = FUZZ_BYTES((uint8_t)(i / 2), FUZZ_TWO(i % 3 * 40));
        if (i % 2 == 0)
            fuzz_add(&seeds->sound, settings, af_buffer_bytes(&frame));
        fuzz_succeeds(af_buffer_resize(&frame, items.size + BLOSC_MAX_OVERHEAD, NULL));
        frame.size = (size_t)blosc_compress_ctx(3, (int)(i + 1) % 3, annfeed_dtype_size(dtype),
                                                items.size, items.data, frame.data, frame.size,
                                                compressors[i % 4], 1024, 1);
        fuzz_add(&seeds->sound, settings, af_buffer_bytes(&frame));
        af_buffer_free(&frame);
        af_buffer_free(&items);
    }
    /* A block that starts inside the header. */
    fuzz_add(&seeds->faulty, FUZZ_BYTES(0, 0, 0),
             FUZZ_BYTES(2, 1, 0x21, 4, 8, 0, 0, 0, 8, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0));
}

const fuzz_target FUZZ_BLOSC = {"blosc", run, seed};
