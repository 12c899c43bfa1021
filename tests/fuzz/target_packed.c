/* The packed codec's decoders against each other, and its writer against them. The input is how
 * many items to leave out at the end, and a chunk. */
#include "codec/packed/packed.h"
#include "fuzz/fuzz.h"
#include "support/packed_chunks.h"

static void compare_round_trip(af_bytes items, annfeed_dtype dtype)
{
    af_buffer stored = fuzz_encode(AF_CODEC_PACKED, items, dtype);
    af_buffer decoded = {0};
    fuzz_require(fuzz_decode(AF_CODEC_PACKED, af_buffer_bytes(&stored), items.size, &decoded));
    fuzz_require(af_compare_bytes(af_buffer_bytes(&decoded), items) == 0);
    af_buffer_free(&stored);
    af_buffer_free(&decoded);
}

static bool run(af_bytes input)
{
    int64_t left_out = (int64_t)fuzz_take(&input, 2);
    af_packed_header header = {0};
    memcpy(&header, input.data, af_min_size(input.size, sizeof header));
    annfeed_dtype dtype;
    if (!af_dtype_find((char)header.item_kind, header.item_size, &dtype))
        dtype = ANNFEED_FLOAT32;
    size_t size = af_min_size(header.count * annfeed_dtype_size(dtype), FUZZ_MAX_CHUNK_BYTES);
    int64_t count = header.count;
    bool taken =
        fuzz_compare_decoders(AF_CODEC_PACKED, input, dtype, size, count - left_out % (count + 1));
    af_buffer items = {0};
    if (taken && fuzz_decode(AF_CODEC_PACKED, input, size, &items))
        compare_round_trip(af_buffer_bytes(&items), dtype);
    af_buffer_free(&items);
    return taken;
}

static void add_written(fuzz_seeds *seeds, annfeed_dtype dtype, size_t count, bool ascending)
{
    af_buffer items = fuzz_numbers(dtype, count, ascending);
    af_buffer stored = fuzz_encode(AF_CODEC_PACKED, af_buffer_bytes(&items), dtype);
    fuzz_add(&seeds->sound, FUZZ_BYTES(0, 0), af_buffer_bytes(&stored));
    af_buffer_free(&stored);
    af_buffer_free(&items);
}

static void seed(fuzz_seeds *seeds)
{
    static const annfeed_dtype types[] = {ANNFEED_FLOAT32, ANNFEED_INT32,   ANNFEED_UINT16,
                                          ANNFEED_INT8,    ANNFEED_FLOAT64, ANNFEED_COMPLEX64};
    for (size_t i = 0; i < 2 * AF_COUNT(types); i++)
        add_written(seeds, types[i / 2], 300, i % 2);
    add_written(seeds, ANNFEED_FLOAT32, AF_MIN_SEGMENT_ITEMS * 3 + 10, false);
    for (int turn = 0; turn < 2 * (LANES_INT32 + 1); turn++) {
        int lanes = turn / 2;
        packed_example example = build_packed(
            (packed_design){ANNFEED_INT64, 600, lanes, ANY_WIDTH, lanes != 1, 3, turn % 2});
        fuzz_add(&seeds->sound, FUZZ_BYTES(7, 0), af_buffer_bytes(&example.chunk));
        packed_example_free(&example);
    }
    /* A header with nothing behind it. */
    fuzz_add(&seeds->faulty, FUZZ_BYTES(0, 0), FUZZ_BYTES(2, 'f', 4, 0, 0, 1, 0, 0));
}

const fuzz_target FUZZ_PACKED = {"packed", run, seed};
