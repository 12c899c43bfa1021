/* Our BloscLZ decoder against c-blosc's. The input is a stream. */
#include <blosc.h>

#include "codec/blosc/blosc_frame.h"
#include "fuzz/fuzz.h"
#include "support/codec_writers.h"

enum {
    STREAM_START = AF_BLOSC_HEADER_BYTES + 2 * AF_BLOSC_OFFSET_BYTES
};

/* c-blosc reads a stream only in a frame, and takes one of the decoded size as stored. */
static void compare(af_bytes stream, af_bytes ours)
{
    uint32_t size = (uint32_t)ours.size;
    uint32_t stored = (uint32_t)stream.size;
    const uint32_t numbers[] = {size, size, STREAM_START + stored, STREAM_START - 4, stored};
    af_buffer frame = {0};
    af_buffer theirs = {0};
    fuzz_append(&frame, FUZZ_BYTES(2, 1, 0x10, 1));
    fuzz_append(&frame, (af_bytes){(const uint8_t *)numbers, sizeof numbers});
    fuzz_append(&frame, stream);
    if (size != stored && fuzz_decode(AF_CODEC_BLOSC, af_buffer_bytes(&frame), size, &theirs))
        fuzz_require(af_compare_bytes(ours, af_buffer_bytes(&theirs)) == 0);
    af_buffer_free(&frame);
    af_buffer_free(&theirs);
}

/* Into memory of exactly that size. */
static af_expand_result expand(af_bytes stream, size_t *size, bool compares)
{
    uint8_t *target = malloc(*size);
    fuzz_require(target);
    af_expand_result result = af_expand_blosclz(NULL, stream, target, size);
    if (result == AF_EXPANDED && compares)
        compare(stream, (af_bytes){target, *size});
    free(target);
    return result;
}

static bool run(af_bytes input)
{
    size_t size = FUZZ_MAX_CHUNK_BYTES;
    if (expand(input, &size, true) != AF_EXPANDED || size < 2)
        return false;
    fuzz_require(expand(input, &size, true) == AF_EXPANDED);
    size--;
    fuzz_require(expand(input, &size, false) == AF_EXPAND_NEEDS_ROOM);
    return true;
}

static void seed(fuzz_seeds *seeds)
{
    for (size_t period = 3; period < 400; period *= 3) {
        af_buffer plain = compressible_bytes(2000);
        for (size_t i = 400; i < plain.size; i++)
            plain.data[i] = plain.data[i - period];
        uint8_t frame[2000];
        int size = blosc_compress_ctx(9, BLOSC_NOSHUFFLE, 1, plain.size, plain.data, frame,
                                      sizeof frame, "blosclz", 0, 1);
        fuzz_require(size > STREAM_START);
        fuzz_add(&seeds->sound, FUZZ_NO_SETTINGS,
                 (af_bytes){frame + STREAM_START, (size_t)size - STREAM_START});
        af_buffer_free(&plain);
    }
    /* A long match, and a far one back to the start. */
    uint8_t far[] = {0x22, 'a', 'b', 'c', 0xe0, [37] = 30, 0, 0x3f, 0xff, 0, 10, 0, 'd'};
    memset(far + 5, UINT8_MAX, 32);
    fuzz_add(&seeds->sound, FUZZ_NO_SETTINGS, (af_bytes){far, sizeof far});
    /* A match from before the start. */
    fuzz_add(&seeds->faulty, FUZZ_NO_SETTINGS, FUZZ_BYTES(0, 'a', 0x20, 1, 0, 'b'));
}

const fuzz_target FUZZ_BLOSCLZ = {"blosclz", run, seed};
