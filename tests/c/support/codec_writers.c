#include "support/codec_writers.h"

#define H5Dread_chunk_vers 1 /* the form that every version has */

#include <blosc.h>
#include <hdf5.h>
#include <libdeflate.h>
#include <lz4.h>
#include <zstd.h>

static annfeed_error failure;

af_buffer compressible_bytes(size_t size)
{
    af_buffer made = {drawn_bytes(size), size, size};
    for (size_t at = 1 + draw_below(20); at < size; at += draw_below(draw_below(8) ? 4 : 300)) {
        size_t distance = 1 + draw_below(af_min_size(at, draw_below(2) ? 40 : 9000));
        size_t end = af_min_size(size, at + 4 + draw_below(draw_below(8) ? 36 : 700));
        for (; at < end; at++)
            made.data[at] = made.data[at - distance];
    }
    return made;
}

static size_t write_lz4_block(af_bytes plain, uint8_t *out)
{
    return (size_t)LZ4_compress_default((const char *)plain.data, (char *)out, (int)plain.size,
                                        LZ4_compressBound((int)plain.size));
}

static size_t put_big_endian(uint8_t *out, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        out[i] = (uint8_t)(value >> 8 * (size - 1 - i));
    return size;
}

static size_t write_lz4_hdf5(af_bytes plain, uint8_t *out)
{
    const size_t block_size = 150; /* so small that some blocks do not shrink */
    size_t at = put_big_endian(out, plain.size, 8) + put_big_endian(out + 8, block_size, 4);
    for (size_t done = 0; done < plain.size; done += block_size) {
        af_bytes block = {plain.data + done, af_min_size(block_size, plain.size - done)};
        size_t size = af_min_size(write_lz4_block(block, out + at + 4), block.size);
        if (size == block.size)
            memcpy(out + at + 4, block.data, size);
        at += put_big_endian(out + at, size, 4) + size;
    }
    return at;
}

/* Greedy, with one candidate for each first byte. */
static size_t write_lzf(af_bytes plain, uint8_t *out)
{
    size_t last_seen[256] = {0};
    size_t size = 0;
    uint8_t *run = NULL;
    for (size_t at = 0; at < plain.size;) {
        size_t distance = at - last_seen[plain.data[at]];
        last_seen[plain.data[at]] = at;
        size_t length = 0;
        while (distance - 1 < 8192 && length < 264 && at + length < plain.size &&
               plain.data[at + length] == plain.data[at + length - distance])
            length++;
        if (length >= 3) {
            out[size++] = (uint8_t)(af_min_size(length - 2, 7) << 5 | (distance - 1) >> 8);
            if (length >= 9)
                out[size++] = (uint8_t)(length - 9);
            out[size++] = (uint8_t)(distance - 1);
            at += length;
            run = NULL;
            continue;
        }
        if (run && *run < 31)
            ++*run;
        else
            *(run = &out[size++]) = 0;
        out[size++] = plain.data[at++];
    }
    return size;
}

static size_t write_deflate(af_codec_kind kind, af_bytes plain, uint8_t *out, size_t room)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
    size_t size = (kind == AF_CODEC_GZIP ? libdeflate_gzip_compress : libdeflate_zlib_compress)(
        compressor, plain.data, plain.size, out, room);
    libdeflate_free_compressor(compressor);
    return size;
}

static size_t write_shuffle(size_t item_size, af_bytes plain, uint8_t *out)
{
    size_t count = plain.size / item_size;
    for (size_t i = 0; i < plain.size; i++)
        out[i < count * item_size ? i % item_size * count + i / item_size : i] = plain.data[i];
    return plain.size;
}

/* Bit by bit, from the definition. */
static size_t write_crc32c(af_bytes plain, uint8_t *out)
{
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * plain.size; bit++)
        crc = crc >> 1 ^ ((crc ^ (uint32_t)plain.data[bit / 8] >> bit % 8) & 1 ? 0x82f63b78U : 0);
    memcpy(out, plain.data, plain.size);
    memcpy(out + plain.size, &(uint32_t){~crc}, 4);
    return plain.size + 4;
}

/* HDF5 offers its checksum only as a filter, so the bytes pass through a file in memory. */
static size_t write_fletcher32(af_bytes plain, uint8_t *out)
{
    hsize_t size = plain.size;
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    hid_t layout = H5Pcreate(H5P_DATASET_CREATE);
    hid_t space = H5Screate_simple(1, &size, NULL);
    assert_true(H5Pset_fapl_core(access, AF_MIB, false) >= 0);
    assert_true(H5Pset_chunk(layout, 1, &size) >= 0 && H5Pset_fletcher32(layout) >= 0);
    hid_t file = H5Fcreate("in memory", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t data =
        H5Dcreate2(file, "data", H5T_NATIVE_UINT8, space, H5P_DEFAULT, layout, H5P_DEFAULT);
    assert_true(H5Dwrite(data, H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, plain.data) >= 0);
    assert_true(H5Dflush(data) >= 0);
    assert_true(H5Dread_chunk(data, H5P_DEFAULT, &(hsize_t){0}, &(uint32_t){0}, out) >= 0);
    const hid_t handles[] = {data, file, space, layout, access};
    for (size_t i = 0; i < AF_COUNT(handles); i++)
        H5Idec_ref(handles[i]);
    return plain.size + 4;
}

static size_t write_into(af_codec codec, af_bytes plain, uint8_t *out, size_t room)
{
    switch (codec.kind) {
    case AF_CODEC_BLOSC:
        return (size_t)blosc_compress_ctx(3, BLOSC_SHUFFLE, 4, plain.size, plain.data, out, room,
                                          "lz4", 0, 1);
    case AF_CODEC_ZSTD:
        return ZSTD_compress(out, room, plain.data, plain.size, 1);
    case AF_CODEC_GZIP:
    case AF_CODEC_ZLIB:
        return write_deflate(codec.kind, plain, out, room);
    case AF_CODEC_LZ4:
        memcpy(out, &plain.size, 4);
        return 4 + write_lz4_block(plain, out + 4);
    case AF_CODEC_LZ4_HDF5:
        return write_lz4_hdf5(plain, out);
    case AF_CODEC_LZF:
        return write_lzf(plain, out);
    case AF_CODEC_SHUFFLE:
        return write_shuffle(codec.item_size, plain, out);
    case AF_CODEC_CRC32C:
        return write_crc32c(plain, out);
    default:
        return write_fletcher32(plain, out);
    }
}

af_buffer write_codec(af_codec codec, af_bytes plain)
{
    size_t room = 2 * plain.size + AF_KIB;
    uint8_t *out = drawn_bytes(room);
    size_t size = write_into(codec, plain, out, room);
    assert_true(size <= room);
    af_buffer written = {exact_copy(out, size), size, size};
    free(out);
    return written;
}

af_buffer write_chain(const af_codec_chain *chain, uint32_t skipped, af_bytes plain)
{
    af_buffer bytes = {exact_copy(plain.data, plain.size), plain.size, plain.size};
    for (int i = 0; i < chain->count; i++) {
        if (skipped >> i & 1)
            continue;
        af_buffer next = write_codec(chain->steps[i], af_buffer_bytes(&bytes));
        af_buffer_free(&bytes);
        bytes = next;
    }
    return bytes;
}

/* One decoder serves a whole test program, as it serves a whole thread. */
static af_decoder *shared_decoder(void)
{
    static af_decoder *decoder;
    if (!decoder)
        assert_int_equal(af_decoder_create(&decoder, &failure), ANNFEED_OK);
    return decoder;
}

annfeed_status decode_and_compare(const af_encoded *chunk, af_bytes expected)
{
    af_bytes decoded;
    AF_TRY(af_decode(shared_decoder(), chunk, &decoded, &failure));
    assert_true(chunk->decoded_size == AF_SIZE_UNKNOWN || decoded.size == chunk->decoded_size);
    uint8_t *copy = exact_copy(decoded.data, decoded.size);
    if (expected.data) {
        assert_int_equal(decoded.size, expected.size);
        assert_int_equal(memcmp(copy, expected.data, expected.size), 0);
    }
    free(copy);
    return ANNFEED_OK;
}

static annfeed_status compare_span(annfeed_dtype dtype, int64_t item, int64_t end,
                                   af_bytes expected, af_span *span)
{
    AF_TRY(af_decode_span(shared_decoder(), item, span, &failure));
    assert_true(span->first >= 0 && span->first <= item && item < span->first + span->count);
    size_t size = annfeed_dtype_size(dtype);
    uint8_t *copy = drawn_bytes((size_t)span->count * size);
    af_copy_items(span, span->first, span->count, copy, (af_output){.dtype = dtype});
    size_t wanted = (size_t)af_min(span->count, end - span->first) * size;
    if (expected.data)
        assert_int_equal(memcmp(copy, expected.data + (size_t)span->first * size, wanted), 0);
    free(copy);
    return ANNFEED_OK;
}

annfeed_status spans_and_compare(const af_encoded *chunk, annfeed_dtype dtype, int64_t end,
                                 af_bytes expected)
{
    AF_TRY(af_decode_begin(shared_decoder(), chunk, dtype, end, &failure));
    af_span span = {0};
    for (int64_t item = 0; item < end; item = span.first + span.count)
        AF_TRY(compare_span(dtype, item, end, expected, &span));
    for (int jump = 0; end > 0 && jump < 2; jump++)
        AF_TRY(compare_span(dtype, (int64_t)draw_below((size_t)end), end, expected, &span));
    return ANNFEED_OK;
}

const char *decode_failure(void)
{
    return failure.message;
}
