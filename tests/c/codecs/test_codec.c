/* Each codec against its own encoder, alone and in chains, intact and damaged. */
#include <zstd.h>

#include "support/codec_writers.h"

#define CODEC_KINDS (AF_CODEC_FLETCHER32 + 1)

static af_codec_chain chain_of(af_codec_kind kind)
{
    return (af_codec_chain){{{kind, .item_size = 4}}, 1};
}

static annfeed_status decode_one(af_codec_kind kind, af_bytes stored, size_t size, af_bytes plain)
{
    af_codec_chain chain = chain_of(kind);
    return decode_and_compare(&(af_encoded){&chain, 0, stored, size}, plain);
}

/* With its size known and unknown, whole and as spans; a wrong size must be refused. */
static void check_stored(const af_codec_chain *chain, uint32_t skipped, af_bytes stored,
                         af_bytes plain)
{
    annfeed_dtype dtype = plain.size % 4 ? ANNFEED_UINT8 : ANNFEED_FLOAT32;
    int64_t count = (int64_t)(plain.size / annfeed_dtype_size(dtype));
    const size_t sizes[] = {AF_SIZE_UNKNOWN, plain.size, plain.size + 4, plain.size - 4};
    for (size_t i = 0; i < (plain.size < 4 ? 3 : 4); i++) {
        af_encoded chunk = {chain, skipped, stored, sizes[i]};
        annfeed_status expected = i < 2 ? ANNFEED_OK : ANNFEED_ERROR_CORRUPT;
        assert_int_equal(decode_and_compare(&chunk, plain), expected);
        assert_int_equal(spans_and_compare(&chunk, dtype, count, plain), expected);
    }
}

static void check_round_trip(const af_codec_chain *chain, uint32_t skipped, af_buffer plain)
{
    af_buffer stored = write_chain(chain, skipped, af_buffer_bytes(&plain));
    check_stored(chain, skipped, af_buffer_bytes(&stored), af_buffer_bytes(&plain));
    af_buffer_free(&stored);
    af_buffer_free(&plain);
}

static void each_codec_reads_what_its_encoder_wrote(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 3, 4, 13, 100, 721, 3072, 3079, 70000, AF_MIB + 5};
    for (af_codec_kind kind = 0; kind < CODEC_KINDS; kind++) {
        af_codec_chain chain = chain_of(kind);
        for (size_t i = kind == AF_CODEC_FLETCHER32; i < AF_COUNT(sizes); i++)
            check_round_trip(&chain, 0, compressible_bytes(sizes[i]));
        check_round_trip(&chain, 0, (af_buffer){drawn_bytes(5000), 5000, 5000});
        /* The extremes of compression, and of Fletcher's sums. */
        for (int fill = 0; fill <= UINT8_MAX; fill += UINT8_MAX)
            check_round_trip(
                &chain, 0, (af_buffer){memset(drawn_bytes(300000), fill, 300000), 300000, 300000});
    }
}

static void chains_are_undone_in_reverse_without_their_skipped_steps(void **state)
{
    (void)state;
    for (int round = 0; round < 300; round++) {
        af_codec_chain chain = {0};
        annfeed_error error;
        for (size_t steps = draw_below(AF_MAX_CODECS + 1); steps > 0; steps--) {
            af_codec codec = {(af_codec_kind)draw_below(CODEC_KINDS),
                              .item_size = 1 + draw_below(17)};
            assert_int_equal(af_codec_chain_add(&chain, codec, &error), ANNFEED_OK);
        }
        if (chain.count == AF_MAX_CODECS)
            assert_int_equal(af_codec_chain_add(&chain, chain.steps[0], &error),
                             ANNFEED_ERROR_FORMAT);
        check_round_trip(&chain, round % 2 ? (uint32_t)draw_bits() : 0,
                         compressible_bytes(1 + draw_below(6000)));
    }
}

static void append(af_buffer *buffer, const void *bytes, size_t size)
{
    annfeed_error error;
    assert_int_equal(af_buffer_append(buffer, bytes, size, &error), ANNFEED_OK);
}

static void several_frames_or_members_make_one_chunk(void **state)
{
    (void)state;
    af_buffer plain = compressible_bytes(90000);
    for (af_codec_kind kind = AF_CODEC_ZSTD; kind <= AF_CODEC_GZIP; kind++) {
        af_codec_chain chain = chain_of(kind);
        af_buffer stored = {0};
        for (size_t at = 0; at < plain.size; at += 30000) {
            af_buffer part = write_codec(chain.steps[0], (af_bytes){plain.data + at, 30000});
            append(&stored, part.data, part.size);
            append(&stored, "\0\0", kind == AF_CODEC_GZIP ? 2 : 0);
            af_buffer_free(&part);
        }
        check_stored(&chain, 0, af_buffer_bytes(&stored), af_buffer_bytes(&plain));
        af_buffer_free(&stored);
    }
    af_buffer_free(&plain);
}

static void zstd_needs_no_content_size_and_checks_its_checksum(void **state)
{
    (void)state;
    const size_t size = 5 * AF_MIB; /* more than the decoder has held so far */
    af_bytes plain = {memset(drawn_bytes(size), 7, size), size};
    uint8_t stored[AF_KIB];
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    af_bytes frame = {stored, ZSTD_compress2(context, stored, sizeof stored, plain.data, size)};
    ZSTD_freeCCtx(context);
    af_codec_chain chain = chain_of(AF_CODEC_ZSTD);
    check_stored(&chain, 0, frame, plain);
    stored[frame.size - 1] ^= 1;
    assert_int_equal(decode_one(AF_CODEC_ZSTD, frame, size, plain), ANNFEED_ERROR_CORRUPT);
    free((void *)plain.data);
}

static void lzf_reads_what_h5py_wrote(void **state)
{
    (void)state;
    static const uint8_t stored[] = {0x05, 0x67, 0x65, 0x6e, 0x65, 0x20, 0x67, 0xe0, 0x00, 0x04,
                                     0x04, 0x63, 0x65, 0x6c, 0x6c, 0x2d, 0xe0, 0xff, 0x00, 0xe0,
                                     0x1a, 0x00, 0x61, 0x39, 0x03, 0x63, 0x65, 0x6c, 0x6c};
    uint8_t plain[328];
    static const uint8_t start[19] = "gene gene gene cell";
    memset(plain, '-', sizeof plain);
    memcpy(plain, start, sizeof start);
    memcpy(plain + 319, start + 10, 9);
    af_codec_chain chain = chain_of(AF_CODEC_LZF);
    check_stored(&chain, 0, (af_bytes){stored, sizeof stored}, (af_bytes){plain, sizeof plain});
}

static void crc32c_gives_the_published_values_also_in_pieces(void **state)
{
    (void)state;
    assert_int_equal(af_crc32c(0, (af_bytes){(const uint8_t *)"123456789", 9}), 0xe3069283);
    assert_int_equal(af_crc32c(0, (af_bytes){(uint8_t[32]){0}, 32}), 0x8a9136aa);
    af_buffer bytes = compressible_bytes(20000);
    uint32_t whole = af_crc32c(0, af_buffer_bytes(&bytes));
    uint32_t bytewise = 0;
    for (size_t at = 0; at < bytes.size; at++)
        bytewise = af_crc32c(bytewise, (af_bytes){bytes.data + at, 1});
    assert_int_equal(whole, bytewise);
    for (size_t cut = 0; cut < bytes.size; cut += 611) {
        uint32_t start = af_crc32c(0, (af_bytes){bytes.data, cut});
        assert_int_equal(af_crc32c(start, (af_bytes){bytes.data + cut, bytes.size - cut}), whole);
    }
    af_buffer_free(&bytes);
}

static void fletcher32_accepts_the_byte_order_of_old_files(void **state)
{
    (void)state;
    af_bytes plain = {(const uint8_t *)"abcdef", 6};
    af_buffer stored = write_codec((af_codec){.kind = AF_CODEC_FLETCHER32}, plain);
    const uint8_t *sum = stored.data + plain.size;
    memcpy(stored.data + plain.size, (uint8_t[]){sum[1], sum[0], sum[3], sum[2]}, 4);
    assert_int_equal(decode_one(AF_CODEC_FLETCHER32, af_buffer_bytes(&stored), plain.size, plain),
                     ANNFEED_OK);
    af_buffer_free(&stored);
}

static void check_damage_at(af_codec_kind kind, af_bytes stored, size_t at, af_bytes plain)
{
    uint8_t *cut = exact_copy(stored.data, at);
    assert_int_equal(decode_one(kind, (af_bytes){cut, at}, plain.size, plain),
                     ANNFEED_ERROR_CORRUPT);
    free(cut);

    uint8_t *flipped = exact_copy(stored.data, stored.size);
    flipped[at] ^= (uint8_t)(1 << draw_below(8));
    bool checksum = kind == AF_CODEC_CRC32C || kind == AF_CODEC_FLETCHER32;
    bool checked = checksum || kind == AF_CODEC_GZIP || kind == AF_CODEC_ZLIB;
    annfeed_status status =
        decode_one(kind, (af_bytes){flipped, stored.size}, plain.size, checked ? plain : ANY_BYTES);
    if (checksum)
        assert_int_equal(status, ANNFEED_ERROR_CORRUPT);
    if (status != ANNFEED_OK)
        assert_non_null(strstr(decode_failure(), af_codec_name(kind)));
    free(flipped);
}

static void cut_chunks_fail_and_flipped_bits_stay_in_bounds(void **state)
{
    (void)state;
    af_buffer plain = compressible_bytes(3000);
    for (af_codec_kind kind = 0; kind < CODEC_KINDS; kind++) {
        af_buffer stored = write_codec(chain_of(kind).steps[0], af_buffer_bytes(&plain));
        for (size_t at = 0; at < stored.size; at++)
            check_damage_at(kind, af_buffer_bytes(&stored), at, af_buffer_bytes(&plain));
        af_buffer_free(&stored);
    }
    af_buffer_free(&plain);
}

static void sizes_beyond_the_limit_are_refused(void **state)
{
    (void)state;
    static const uint8_t huge[] = {0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 1, 0};
    af_bytes stored = {huge, sizeof huge};
    for (af_codec_kind kind = AF_CODEC_LZ4; kind <= AF_CODEC_LZ4_HDF5; kind++) {
        assert_int_equal(decode_one(kind, stored, AF_SIZE_UNKNOWN, ANY_BYTES),
                         ANNFEED_ERROR_CORRUPT);
        assert_non_null(strstr(decode_failure(), "more than 2147483648 bytes"));
        assert_int_equal(decode_one(kind, stored, 16, ANY_BYTES), ANNFEED_ERROR_CORRUPT);
        assert_non_null(strstr(decode_failure(), "should have 16"));
        assert_int_equal(decode_one(kind, stored, AF_MAX_CHUNK_BYTES + 1, ANY_BYTES),
                         ANNFEED_ERROR_FORMAT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_codec_reads_what_its_encoder_wrote),
        cmocka_unit_test(chains_are_undone_in_reverse_without_their_skipped_steps),
        cmocka_unit_test(several_frames_or_members_make_one_chunk),
        cmocka_unit_test(zstd_needs_no_content_size_and_checks_its_checksum),
        cmocka_unit_test(lzf_reads_what_h5py_wrote),
        cmocka_unit_test(crc32c_gives_the_published_values_also_in_pieces),
        cmocka_unit_test(fletcher32_accepts_the_byte_order_of_old_files),
        cmocka_unit_test(cut_chunks_fail_and_flipped_bits_stay_in_bounds),
        cmocka_unit_test(sizes_beyond_the_limit_are_refused),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
