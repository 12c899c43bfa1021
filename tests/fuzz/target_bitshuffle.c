/* Our reader of HDF5's bitshuffle filter, against a shuffle that goes bit by bit. The input is the
 * filter's settings, the decoded size, and a chunk. */
#include <lz4.h>
#include <zstd.h>

#include "fuzz/fuzz.h"
#include "support/codec_writers.h"

enum {
    WITH_LZ4 = 2,
    WITH_ZSTD = 3,
    BLOCK_ITEMS = 64,
};

static void append_big32(af_buffer *chunk, size_t number)
{
    uint32_t swapped = __builtin_bswap32((uint32_t)number);
    fuzz_append(chunk, (af_bytes){(const uint8_t *)&swapped, sizeof swapped});
}

static void append_block(af_buffer *chunk, af_codec codec, const uint8_t *items, size_t count)
{
    size_t size = count * codec.item_size;
    size_t room = 2 * size + AF_KIB;
    uint8_t *bits = af_allocate(size + room, 1);
    fuzz_require(bits);
    for (size_t from = 0; from < 8 * size; from++) {
        size_t to = from % (8 * codec.item_size) * count + from / (8 * codec.item_size);
        bits[to / 8] |= (uint8_t)((items[from / 8] >> from % 8 & 1) << to % 8);
    }
    af_bytes block = {bits, size};
    if (codec.compressor != 0) {
        block.data += size;
        block.size = codec.compressor == WITH_ZSTD
                         ? ZSTD_compress(bits + size, room, bits, size, 1)
                         : (size_t)LZ4_compress_default((char *)bits, (char *)bits + size,
                                                        (int)size, (int)room);
        append_big32(chunk, block.size);
    }
    fuzz_append(chunk, block);
    free(bits);
}

static af_buffer encode(af_codec codec, af_bytes plain)
{
    af_buffer chunk = {0};
    const size_t header[] = {0, plain.size, codec.block_items * codec.item_size};
    for (size_t i = 0; i < AF_COUNT(header) && codec.compressor != 0; i++)
        append_big32(&chunk, header[i]);
    size_t count = plain.size / codec.item_size / 8 * 8;
    for (size_t done = 0; done < count; done += codec.block_items)
        append_block(&chunk, codec, plain.data + done * codec.item_size,
                     af_min_size(codec.block_items, count - done));
    size_t shuffled = count * codec.item_size;
    fuzz_append(&chunk, (af_bytes){plain.data + shuffled, plain.size - shuffled});
    return chunk;
}

static bool run(af_bytes input)
{
    unsigned settings[5] = {0};
    for (size_t i = 2; i < AF_COUNT(settings); i++)
        settings[i] = (unsigned)fuzz_take(&input, 1);
    size_t size = fuzz_take(&input, 2);
    af_codec codec = af_bitshuffle_codec(settings);
    af_codec_chain chain = {{codec}, 1};
    af_decoder *decoder;
    af_bytes plain;
    fuzz_succeeds(af_decoder_create(&decoder, NULL));
    bool taken =
        af_decode(decoder, &(af_encoded){&chain, 0, input, size}, &plain, NULL) == ANNFEED_OK;
    fuzz_require(!taken || plain.size == size);
    if (taken && codec.compressor == 0 && codec.block_items != 0) {
        af_buffer again = encode(codec, plain);
        fuzz_require(af_compare_bytes(af_buffer_bytes(&again), input) == 0);
        af_buffer_free(&again);
    }
    af_decoder_free(decoder);
    return taken;
}

static void seed(fuzz_seeds *seeds)
{
    static const uint8_t compressors[] = {0, WITH_LZ4, WITH_ZSTD};
    for (uint8_t item_size = 1; item_size <= 8; item_size++) {
        uint8_t compressor = compressors[item_size % AF_COUNT(compressors)];
        af_buffer plain = compressible_bytes((size_t)item_size * 157);
        af_codec codec =
            af_bitshuffle_codec((unsigned[]){0, 0, item_size, BLOCK_ITEMS, compressor});
        af_buffer chunk = encode(codec, af_buffer_bytes(&plain));
        fuzz_add(&seeds->sound,
                 FUZZ_BYTES(item_size, BLOCK_ITEMS, compressor, FUZZ_TWO(plain.size)),
                 af_buffer_bytes(&chunk));
        af_buffer_free(&chunk);
        af_buffer_free(&plain);
    }
    /* Items of no bytes, and blocks of part of a group. */
    fuzz_add(&seeds->faulty, FUZZ_BYTES(0, 0, 0, FUZZ_TWO(8)), FUZZ_TEXT("12345678"));
    fuzz_add(&seeds->faulty, FUZZ_BYTES(1, 3, 0, FUZZ_TWO(8)), FUZZ_TEXT("12345678"));
}

const fuzz_target FUZZ_BITSHUFFLE = {"bitshuffle", run, seed};
