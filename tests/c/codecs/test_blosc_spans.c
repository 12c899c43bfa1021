/* Frames that c-blosc wrote, read a block at a time; and the LZ4 blocks inside them. */
#include <blosc.h>
#include <lz4.h>
#include <lz4hc.h>

#include "codec/compressors/compressors.h"
#include "support/codec_writers.h"

static const af_codec_chain BLOSC = {{{.kind = AF_CODEC_BLOSC}}, 1};

typedef struct {
    const char *compressor;
    int level;
    int shuffle;
    size_t type_size;
    size_t block_size;
} settings;

static af_buffer write_frame(settings how, af_bytes plain)
{
    size_t room = plain.size + BLOSC_MAX_OVERHEAD;
    uint8_t *out = drawn_bytes(room);
    int size = blosc_compress_ctx(how.level, how.shuffle, how.type_size, plain.size, plain.data,
                                  out, room, how.compressor, how.block_size, 1);
    assert_true(size > 0);
    af_buffer frame = {exact_copy(out, (size_t)size), (size_t)size, (size_t)size};
    free(out);
    return frame;
}

/* Planes that are compressible, zero and incompressible in turn, from plane `phase` on. */
static af_buffer make_items(size_t count, size_t size, size_t phase)
{
    af_buffer items = {drawn_bytes(count * size), count * size, count * size};
    af_buffer pattern = compressible_bytes(count);
    for (size_t b = 0; b < size; b++) {
        size_t turn = (b + phase) % 3;
        for (size_t i = 0; turn < 2 && i < count; i++)
            items.data[i * size + b] = turn == 0 ? pattern.data[i] : 0;
    }
    af_buffer_free(&pattern);
    return items;
}

static void check_frame(settings how, annfeed_dtype dtype, size_t count)
{
    af_buffer items = make_items(count, annfeed_dtype_size(dtype), draw_below(3));
    af_bytes plain = af_buffer_bytes(&items);
    af_buffer frame = write_frame(how, plain);
    af_encoded chunk = {&BLOSC, 0, af_buffer_bytes(&frame), plain.size};
    /* Made to split small blocks, c-blosc writes frames that it cannot read itself. */
    uint8_t *theirs = drawn_bytes(plain.size);
    bool readable = blosc_decompress_ctx(frame.data, theirs, plain.size, 1) == (int)plain.size;
    annfeed_status expected = readable ? ANNFEED_OK : ANNFEED_ERROR_CORRUPT;
    assert_int_equal(decode_and_compare(&chunk, plain), expected);
    assert_int_equal(spans_and_compare(&chunk, dtype, (int64_t)count, plain), expected);
    if (readable)
        assert_int_equal(spans_and_compare(&chunk, dtype, (int64_t)draw_below(count + 1), plain),
                         ANNFEED_OK);
    free(theirs);
    af_buffer_free(&frame);
    af_buffer_free(&items);
}

static void spans_hold_what_was_written_under_every_setting(void **state)
{
    (void)state;
    static const char *const compressors[] = {"lz4", "lz4hc", "zstd", "zlib", "blosclz"};
    static const annfeed_dtype dtypes[] = {ANNFEED_UINT8, ANNFEED_UINT16, ANNFEED_FLOAT32,
                                           ANNFEED_INT64, ANNFEED_COMPLEX128};
    static const size_t block_sizes[] = {0, 128, 1001, 4096};
    static const int splits[] = {BLOSC_FORWARD_COMPAT_SPLIT, BLOSC_ALWAYS_SPLIT, BLOSC_NEVER_SPLIT};
    for (size_t i = 0; i < AF_COUNT(compressors) * AF_COUNT(dtypes) * 3 * 8; i++) {
        annfeed_dtype dtype = dtypes[i / 5 % 5];
        size_t size = annfeed_dtype_size(dtype);
        settings how = {.compressor = compressors[i % 5],
                        .level = draw_below(16) ? 1 : 0,
                        .shuffle = (int)(i / 25 % 3),
                        .type_size = draw_below(4) ? size : 1 + draw_below(20),
                        .block_size = block_sizes[draw_below(AF_COUNT(block_sizes))]};
        blosc_set_splitmode(splits[draw_below(AF_COUNT(splits))]);
        /* Split blocks are at least 64 KiB, whatever is asked for. */
        bool large = how.block_size == 0 || strncmp(how.compressor, "lz4", 3) == 0;
        check_frame(how, dtype, draw_below(draw_below(2) ? (large ? 200000 : 9000) / size : 400));
    }
    blosc_set_splitmode(BLOSC_FORWARD_COMPAT_SPLIT);
}

static void planes_that_are_zero_or_stored_are_not_decoded(void **state)
{
    (void)state;
    const int64_t count = 150000;
    af_buffer items = make_items((size_t)count, 4, 0);
    af_buffer frame =
        write_frame((settings){"lz4", 3, BLOSC_SHUFFLE, 4, 0}, af_buffer_bytes(&items));
    af_encoded chunk = {&BLOSC, 0, af_buffer_bytes(&frame), items.size};
    af_decoder *decoder;
    annfeed_error error;
    af_span span;
    assert_int_equal(af_decoder_create(&decoder, &error), ANNFEED_OK);
    assert_int_equal(af_decode_begin(decoder, &chunk, ANNFEED_FLOAT32, count, &error), ANNFEED_OK);
    assert_int_equal(af_decode_span(decoder, 0, &span, &error), ANNFEED_OK);
    assert_true(!span.items && span.count < count);
    assert_null(span.planes[1]);
    assert_in_range((uintptr_t)span.planes[2] - (uintptr_t)frame.data, 0, frame.size);
    assert_int_equal(af_decode_span(decoder, count, &span, &error), ANNFEED_ERROR_ARGUMENT);
    af_decoder_free(decoder);
    af_buffer_free(&frame);
    af_buffer_free(&items);
}

static void damaged_frames_fail_or_stay_in_bounds(void **state)
{
    (void)state;
    static const settings cases[] = {
        {"lz4", 1, BLOSC_SHUFFLE, 4, 0},
        {"lz4", 1, BLOSC_NOSHUFFLE, 4, 0},
        {"zstd", 1, BLOSC_SHUFFLE, 4, 8192},
        {"zlib", 1, BLOSC_SHUFFLE, 4, 0},
    };
    const size_t count = 20000;
    af_buffer items = make_items(count, 4, 0);
    for (size_t c = 0; c < AF_COUNT(cases); c++) {
        af_buffer frame = write_frame(cases[c], af_buffer_bytes(&items));
        af_encoded chunk = {&BLOSC, 0, af_buffer_bytes(&frame), items.size};
        for (size_t round = 0; round < 500; round++) {
            /* Every bit of the header and of what follows it, then bits anywhere. */
            size_t at = round < 320 ? round / 8 : draw_below(frame.size);
            frame.data[at] ^= (uint8_t)(1 << round % 8);
            int64_t end = (int64_t)(round % 2 ? count : draw_below(count));
            annfeed_status status = spans_and_compare(&chunk, ANNFEED_FLOAT32, end, ANY_BYTES);
            bool states_a_size = at / 4 == 1 || at / 4 == 3;
            if (states_a_size || (at > 0 && status != ANNFEED_OK && at != 2))
                assert_int_equal(status, ANNFEED_ERROR_CORRUPT);
            frame.data[at] ^= (uint8_t)(1 << round % 8);
        }
        af_buffer_free(&frame);
    }
    af_buffer_free(&items);
}

static af_buffer write_lz4(af_bytes plain, bool thorough)
{
    int size = (int)plain.size;
    int room = LZ4_compressBound(size);
    char *out = (char *)drawn_bytes((size_t)room);
    size = thorough ? LZ4_compress_HC((const char *)plain.data, out, size, room, 4)
                    : LZ4_compress_default((const char *)plain.data, out, size, room);
    af_buffer block = {exact_copy(out, (size_t)size), (size_t)size, (size_t)size};
    free(out);
    return block;
}

static void only_a_run_of_zeros_of_the_right_length_is_taken_for_one(void **state)
{
    (void)state;
    static const uint8_t zeros[1400];
    for (size_t size = 280; size <= sizeof zeros; size++) {
        af_buffer block = write_lz4((af_bytes){zeros, size}, false);
        af_bytes stream = af_buffer_bytes(&block);
        assert_true(af_lz4_is_zeros(stream, size));
        assert_false(af_lz4_is_zeros(stream, size - 1) || af_lz4_is_zeros(stream, size + 255));
        for (size_t at = 0; at < block.size; at++) {
            block.data[at] ^= 2;
            assert_false(af_lz4_is_zeros(stream, size));
            block.data[at] ^= 2;
        }
        af_buffer_free(&block);
    }
}

/* Whether the block decodes; if so, and `expected` is given, to those bytes. */
static bool lz4_decodes(af_bytes stream, size_t size, bool whole, const uint8_t *expected)
{
    uint8_t *target = drawn_bytes(size);
    bool decoded = af_lz4_decode(stream, target, size, whole);
    if (decoded && expected)
        assert_int_equal(memcmp(target, expected, size), 0);
    free(target);
    return decoded;
}

static void lz4_blocks_decode_whole_or_in_part_and_within_bounds(void **state)
{
    (void)state;
    for (int round = 0; round < 400; round++) {
        af_buffer plain = compressible_bytes(1 + draw_below(round % 4 ? 3000 : 100));
        af_buffer block = write_lz4(af_buffer_bytes(&plain), round % 3 == 0);
        af_bytes stream = af_buffer_bytes(&block);
        assert_true(lz4_decodes(stream, plain.size, true, plain.data));
        assert_false(lz4_decodes(stream, plain.size + 1, true, NULL));
        assert_false(lz4_decodes(stream, plain.size - 1, true, NULL));
        for (int part = 0; part < 20; part++)
            assert_true(lz4_decodes(stream, 1 + draw_below(plain.size), false, plain.data));
        for (int damage = 0; damage < 20; damage++) {
            uint8_t *copy = exact_copy(block.data, block.size);
            copy[draw_below(block.size)] = (uint8_t)(damage % 4 ? draw_bits() : UINT8_MAX);
            int size = LZ4_decompress_safe((char *)copy, (char *)plain.data, (int)block.size,
                                           (int)plain.size);
            lz4_decodes((af_bytes){copy, block.size}, plain.size, true,
                        size == (int)plain.size ? plain.data : NULL);
            free(copy);
        }
        af_buffer_free(&block);
        af_buffer_free(&plain);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_hold_what_was_written_under_every_setting),
        cmocka_unit_test(planes_that_are_zero_or_stored_are_not_decoded),
        cmocka_unit_test(damaged_frames_fail_or_stay_in_bounds),
        cmocka_unit_test(only_a_run_of_zeros_of_the_right_length_is_taken_for_one),
        cmocka_unit_test(lz4_blocks_decode_whole_or_in_part_and_within_bounds),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
