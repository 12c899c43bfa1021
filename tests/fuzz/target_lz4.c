/* Our LZ4 decoder against liblz4, and the two framings. The input is a size and a block, which is
 * also taken as a framed chunk, and as bytes to compress. */
#include <lz4.h>

#include "codec/compressors/compressors.h"
#include "fuzz/fuzz.h"
#include "support/codec_writers.h"

static bool compare_block(af_bytes block, size_t size)
{
    uint8_t *ours = malloc(af_max_size(size, 1));
    uint8_t *theirs = malloc(af_max_size(size, 1));
    fuzz_require(ours && theirs);
    int expected =
        LZ4_decompress_safe((const char *)block.data, (char *)theirs, (int)block.size, (int)size);
    bool taken = af_lz4_decode(block, ours, size, true);
    if (taken && expected >= 0)
        fuzz_require((size_t)expected == size && memcmp(ours, theirs, size) == 0);
    size_t part = size / 2;
    if (af_lz4_decode(block, ours + size - part, part, false) && expected >= (int)part)
        fuzz_require(memcmp(ours + size - part, theirs, part) == 0);
    if (af_lz4_is_zeros(block, size))
        fuzz_require(taken && theirs[0] == 0 && memcmp(theirs, theirs + 1, size - 1) == 0);
    free(ours);
    free(theirs);
    return taken;
}

static void compare_round_trip(af_bytes plain)
{
    af_buffer framed = {0};
    af_buffer decoded = {0};
    int room = LZ4_compressBound((int)plain.size);
    fuzz_succeeds(af_buffer_resize(&framed, 4 + (size_t)room, NULL));
    memcpy(framed.data, &plain.size, 4);
    framed.size = 4 + (size_t)LZ4_compress_default((const char *)plain.data,
                                                   (char *)framed.data + 4, (int)plain.size, room);
    fuzz_require(fuzz_decode(AF_CODEC_LZ4, af_buffer_bytes(&framed), plain.size, &decoded));
    fuzz_require(af_compare_bytes(af_buffer_bytes(&decoded), plain) == 0);
    af_buffer_free(&framed);
    af_buffer_free(&decoded);
}

static bool run(af_bytes input)
{
    size_t size = fuzz_take(&input, 2);
    compare_round_trip(input);
    af_buffer decoded = {0};
    bool taken = compare_block(input, size);
    taken |= fuzz_decode(AF_CODEC_LZ4, input, AF_SIZE_UNKNOWN, &decoded);
    taken |= fuzz_decode(AF_CODEC_LZ4_HDF5, input, AF_SIZE_UNKNOWN, &decoded);
    af_buffer_free(&decoded);
    return taken;
}

static void seed(fuzz_seeds *seeds)
{
    for (size_t size = 60; size < 2000; size *= 3) {
        af_buffer plain = compressible_bytes(size);
        for (af_codec_kind kind = AF_CODEC_LZ4; kind <= AF_CODEC_LZ4_HDF5; kind++) {
            af_buffer framed = write_codec((af_codec){.kind = kind}, af_buffer_bytes(&plain));
            fuzz_add(&seeds->sound, FUZZ_BYTES(0, 0), af_buffer_bytes(&framed));
            if (kind == AF_CODEC_LZ4)
                fuzz_add(&seeds->sound, FUZZ_BYTES(FUZZ_TWO(size)),
                         (af_bytes){framed.data + 4, framed.size - 4});
            af_buffer_free(&framed);
        }
        af_buffer_free(&plain);
    }
    uint8_t zeros[32];
    fuzz_add(&seeds->sound, FUZZ_BYTES(FUZZ_TWO(1000)),
             (af_bytes){zeros, af_lz4_write_zeros(1000, zeros, sizeof zeros)});
    /* One byte that claims to be a gigabyte. */
    fuzz_add(&seeds->faulty, FUZZ_BYTES(0, 0), FUZZ_BYTES(1, 0, 0, 0x40, 0));
}

const fuzz_target FUZZ_LZ4 = {"lz4", run, seed};
