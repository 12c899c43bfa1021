/* Our LZF decoder against one that goes byte by byte. The input is a stream. */
#include "fuzz/fuzz.h"
#include "support/codec_writers.h"

static bool decode_plainly(af_bytes stream, af_buffer *plain)
{
    fuzz_append(plain, FUZZ_TEXT(""));
    while (stream.size > 0) {
        size_t control = fuzz_take(&stream, 1);
        if (control < 32) {
            if (stream.size <= control)
                return false;
            for (size_t i = 0; i <= control; i++)
                fuzz_append(plain, FUZZ_BYTES((uint8_t)fuzz_take(&stream, 1)));
            continue;
        }
        size_t length = 2 + (control >> 5) + fuzz_take(&stream, control >> 5 == 7);
        if (stream.size == 0)
            return false;
        size_t distance = 1 + ((control & 31) << 8) + fuzz_take(&stream, 1);
        size_t start = plain->size;
        if (distance > start)
            return false;
        fuzz_succeeds(af_buffer_resize(plain, start + length, NULL));
        for (uint8_t *byte = plain->data + start; length > 0; length--, byte++)
            *byte = *(byte - distance);
    }
    return true;
}

static bool run(af_bytes input)
{
    af_buffer expected = {0};
    bool is_sound = decode_plainly(input, &expected);
    const size_t sizes[] = {AF_SIZE_UNKNOWN, expected.size, expected.size / 2};
    for (size_t i = 0; i < AF_COUNT(sizes); i++) {
        af_buffer decoded = {0};
        bool taken = fuzz_decode(AF_CODEC_LZF, input, sizes[i], &decoded);
        fuzz_require(taken == (is_sound && sizes[i] >= expected.size));
        fuzz_require(!taken ||
                     af_compare_bytes(af_buffer_bytes(&decoded), af_buffer_bytes(&expected)) == 0);
        af_buffer_free(&decoded);
    }
    af_buffer_free(&expected);
    return is_sound;
}

static void seed(fuzz_seeds *seeds)
{
    for (size_t size = 40; size < 2000; size *= 3) {
        af_buffer plain = compressible_bytes(size);
        af_buffer stream = write_codec((af_codec){.kind = AF_CODEC_LZF}, af_buffer_bytes(&plain));
        fuzz_add(&seeds->sound, FUZZ_NO_SETTINGS, af_buffer_bytes(&stream));
        af_buffer_free(&stream);
        af_buffer_free(&plain);
    }
    /* A match from before the start. */
    fuzz_add(&seeds->faulty, FUZZ_NO_SETTINGS, FUZZ_BYTES(0, 'a', 0x20, 1));
}

const fuzz_target FUZZ_LZF = {"lzf", run, seed};
