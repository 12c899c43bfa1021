/* What the encoder writes, read by each codec's own library. */
#include <blosc.h>
#include <libdeflate.h>
#include <zstd.h>

#include "codec/encoder.h"
#include "support/kernel_sets.h"
#include "support/outcome.h"

static annfeed_error error;

static const annfeed_dtype DTYPES[] = {ANNFEED_UINT8, ANNFEED_UINT16, ANNFEED_FLOAT32,
                                       ANNFEED_INT64, ANNFEED_COMPLEX128};
static const af_encoding LZ4 = {{{AF_CODEC_BLOSC, 3, .compressor = "lz4", .shuffle = 1}}, 1};

typedef enum {
    ZEROS,
    NOISE,
    SMALL_NUMBERS,
    RUNS,
    HALF_PADDING,
    REPEATED_NOISE,
    PATTERN_COUNT,
} pattern;

static af_bytes make_items(pattern kind, size_t count, size_t size)
{
    uint8_t *bytes = drawn_bytes(count * size);
    for (size_t i = 0; i < count * size; i++) {
        if (kind == ZEROS || (kind == HALF_PADDING && i > count * size / 2))
            bytes[i] = 0;
        else if (kind == SMALL_NUMBERS)
            bytes[i] = i % size == 0 ? (uint8_t)__builtin_ctz(bytes[i] | 0x100U) : 0;
        else if (kind == RUNS && i >= size && bytes[i] > 4 * (i % size))
            bytes[i] = bytes[i - size];
        else if (kind == REPEATED_NOISE && i >= 3001 * size)
            bytes[i] = bytes[i - 3001 * size];
    }
    return (af_bytes){bytes, count * size};
}

/* The output starts with a byte that must stay. */
static af_bytes encode(const af_encoding *encoding, af_bytes chunk, annfeed_dtype dtype)
{
    af_encoder *encoder;
    af_buffer output = {0};
    assert_succeeds(af_encoder_create(&encoder, &error));
    assert_succeeds(af_buffer_append(&output, "!", 1, &error));
    assert_succeeds(af_encode(encoder, encoding, chunk, dtype, &output, &error));
    assert_int_equal(output.data[0], '!');
    af_bytes stored = {exact_copy(output.data + 1, output.size - 1), output.size - 1};
    af_buffer_free(&output);
    af_encoder_free(encoder);
    return stored;
}

static void release(af_bytes bytes)
{
    free((void *)bytes.data);
}

static void assert_same(af_bytes actual, af_bytes expected)
{
    assert_int_equal(af_compare_bytes(actual, expected), 0);
}

static void assert_we_decode(const af_encoding *encoding, af_bytes stored, af_bytes expected)
{
    af_decoder *decoder;
    af_codec_chain chain = af_encoding_chain(encoding);
    af_bytes decoded;
    assert_succeeds(af_decoder_create(&decoder, &error));
    assert_succeeds(
        af_decode(decoder, &(af_encoded){&chain, 0, stored, expected.size}, &decoded, &error));
    assert_same(decoded, expected);
    af_decoder_free(decoder);
}

static void assert_spans_hold(af_bytes stored, af_bytes expected, annfeed_dtype dtype)
{
    af_decoder *decoder;
    af_codec_chain chain = af_encoding_chain(&LZ4);
    size_t size = annfeed_dtype_size(dtype);
    int64_t count = (int64_t)(expected.size / size);
    uint8_t *items = malloc(expected.size);
    assert_succeeds(af_decoder_create(&decoder, &error));
    assert_succeeds(af_decode_begin(decoder, &(af_encoded){&chain, 0, stored, expected.size}, dtype,
                                    count, &error));
    af_span span;
    for (int64_t item = 0; item < count; item += span.count) {
        assert_succeeds(af_decode_span(decoder, item, &span, &error));
        af_copy_items(&span, item, span.count, items + (size_t)item * size,
                      (af_output){.dtype = dtype});
    }
    assert_same((af_bytes){items, expected.size}, expected);
    af_decoder_free(decoder);
    free(items);
}

static void assert_blosc_decodes(af_bytes stored, af_bytes expected)
{
    size_t size;
    uint8_t *decoded = malloc(expected.size);
    assert_true(stored.size <= expected.size + BLOSC_MAX_OVERHEAD);
    assert_int_equal(blosc_cbuffer_validate(stored.data, stored.size, &size), 0);
    assert_int_equal(blosc_decompress_ctx(stored.data, decoded, expected.size, 1), expected.size);
    assert_same((af_bytes){decoded, size}, expected);
    free(decoded);
}

static void shuffled_lz4_is_read_by_blosc_and_is_the_same_on_any_cpu(void **state)
{
    (void)state;
    static const size_t counts[] = {1, 127, 128, 129, 279, 280, 281, 4099, 65536, 65537, 131075};
    const char *kernels = annfeed_kernels();
    for (size_t i = 0; i < AF_COUNT(DTYPES) * AF_COUNT(counts) * PATTERN_COUNT; i++) {
        annfeed_dtype dtype = DTYPES[i % AF_COUNT(DTYPES)];
        size_t count = counts[i / AF_COUNT(DTYPES) % AF_COUNT(counts)];
        af_bytes items = make_items((pattern)(i / AF_COUNT(DTYPES) / AF_COUNT(counts)), count,
                                    annfeed_dtype_size(dtype));
        af_bytes stored = encode(&LZ4, items, dtype);
        assert_blosc_decodes(stored, items);
        assert_spans_hold(stored, items, dtype);
        assert_true(af_use_kernels("portable"));
        af_bytes portable = encode(&LZ4, items, dtype);
        assert_true(af_use_kernels(kernels));
        assert_same(stored, portable);
        release(portable);
        release(stored);
        release(items);
    }
}

static void drawn_short_chunks_are_read_by_blosc(void **state)
{
    (void)state;
    for (int round = 0; round < 3000; round++) {
        size_t count = 128 + draw_below(600);
        uint8_t *bytes = drawn_bytes(count);
        for (size_t at = 1 + draw_below(40); at < count; at += draw_below(40)) {
            size_t distance = 1 + draw_below(at);
            for (size_t end = af_min_size(at + draw_below(300), count); at < end; at++)
                bytes[at] = bytes[at - distance];
        }
        af_bytes stored = encode(&LZ4, (af_bytes){bytes, count}, ANNFEED_UINT8);
        assert_blosc_decodes(stored, (af_bytes){bytes, count});
        release(stored);
        free(bytes);
    }
}

static void data_with_any_pattern_shrinks(void **state)
{
    (void)state;
    for (pattern kind = SMALL_NUMBERS; kind < PATTERN_COUNT; kind++) {
        af_bytes items = make_items(kind, 40000, 4);
        af_bytes stored = encode(&LZ4, items, ANNFEED_INT32);
        assert_in_range(stored.size, 1, items.size * 3 / 5);
        release(stored);
        release(items);
    }
}

static void planes_of_zeros_and_of_noise_need_no_decoding(void **state)
{
    (void)state;
    enum {
        COUNT = 80001
    };
    static uint32_t items[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        items[i] = (uint32_t)draw_below(256) | 0x700U;
    af_bytes stored = encode(&LZ4, (af_bytes){(uint8_t *)items, sizeof items}, ANNFEED_UINT32);
    af_codec_chain chain = af_encoding_chain(&LZ4);
    af_decoder *decoder;
    assert_succeeds(af_decoder_create(&decoder, &error));
    assert_succeeds(af_decode_begin(decoder, &(af_encoded){&chain, 0, stored, sizeof items},
                                    ANNFEED_UINT32, COUNT, &error));
    for (int64_t item = 0; item < COUNT - 1; item += COUNT / 2) {
        af_span span;
        assert_succeeds(af_decode_span(decoder, item, &span, &error));
        assert_int_equal(span.count, COUNT / 2);
        assert_in_range(span.planes[0], stored.data, stored.data + stored.size);
        assert_non_null(span.planes[1]);
        assert_null(span.planes[2]);
        assert_null(span.planes[3]);
    }
    af_decoder_free(decoder);
    release(stored);
}

static void other_blosc_settings_are_followed(void **state)
{
    (void)state;
    af_bytes items = make_items(RUNS, 5000, 4);
    af_encoding encoding = {{{AF_CODEC_BLOSC, 5, .compressor = "zstd", .shuffle = 2, 4096}}, 1};
    af_bytes stored = encode(&encoding, items, ANNFEED_INT32);
    assert_blosc_decodes(stored, items);
    assert_string_equal(blosc_cbuffer_complib(stored.data), BLOSC_ZSTD_LIBNAME);
    assert_true(stored.data[2] & BLOSC_DOBITSHUFFLE);
    assert_int_equal(af_load32(stored.data + 8), 4096);
    release(stored);
    release(items);
}

static void zstd_and_gzip_are_read_by_their_libraries(void **state)
{
    (void)state;
    static uint8_t decoded[20000];
    af_bytes items = make_items(RUNS, 5000, 4);
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    for (int level = 0; level <= 9; level += 3) {
        af_encoding zstd = {{{AF_CODEC_ZSTD, level, .checksum = level % 2}}, 1};
        af_bytes stored = encode(&zstd, items, ANNFEED_INT32);
        size_t size = ZSTD_decompress(decoded, sizeof decoded, stored.data, stored.size);
        assert_same((af_bytes){decoded, size}, items);
        assert_int_equal(stored.data[4] >> 2 & 1, level % 2); /* the frame's checksum flag */
        release(stored);

        memset(decoded, 0, sizeof decoded);
        stored = encode(&(af_encoding){{{AF_CODEC_GZIP, .level = level}}, 1}, items, ANNFEED_INT32);
        assert_int_equal(libdeflate_gzip_decompress(inflater, stored.data, stored.size, decoded,
                                                    sizeof decoded, &size),
                         LIBDEFLATE_SUCCESS);
        assert_same((af_bytes){decoded, size}, items);
        assert_int_equal(stored.size<items.size, level> 0);
        release(stored);
    }
    libdeflate_free_decompressor(inflater);
    release(items);
}

static void the_checksum_is_appended_and_no_codec_changes_nothing(void **state)
{
    (void)state;
    af_bytes digits = af_text_bytes("123456789");
    af_bytes stored = encode(&(af_encoding){{AF_CRC32C}, 1}, digits, ANNFEED_UINT8);
    assert_same(stored, af_text_bytes("123456789\x83\x92\x06\xe3"));
    release(stored);
    stored = encode(&(af_encoding){0}, digits, ANNFEED_UINT8);
    assert_same(stored, digits);
    release(stored);
}

static void chains_are_undone_by_the_decoder(void **state)
{
    (void)state;
    const af_encoding_step steps[] = {
        AF_BLOSC_LZ4, AF_CRC32C, {AF_CODEC_ZSTD, .level = 1}, {AF_CODEC_GZIP, .level = 1}};
    af_bytes items = make_items(RUNS, 3000, 8);
    for (size_t i = 0; i < 64; i++) {
        af_encoding encoding = {{steps[i % 4], steps[i / 4 % 4], steps[i / 16]}, 3};
        af_bytes stored = encode(&encoding, items, ANNFEED_INT64);
        assert_we_decode(&encoding, stored, items);
        release(stored);
    }
    release(items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shuffled_lz4_is_read_by_blosc_and_is_the_same_on_any_cpu),
        cmocka_unit_test(drawn_short_chunks_are_read_by_blosc),
        cmocka_unit_test(data_with_any_pattern_shrinks),
        cmocka_unit_test(planes_of_zeros_and_of_noise_need_no_decoding),
        cmocka_unit_test(other_blosc_settings_are_followed),
        cmocka_unit_test(zstd_and_gzip_are_read_by_their_libraries),
        cmocka_unit_test(the_checksum_is_appended_and_no_codec_changes_nothing),
        cmocka_unit_test(chains_are_undone_by_the_decoder),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
