/* Our reader of Blosc 2 frames. The input is the decoded size, and a frame whose stated length is
 * repaired. With no c-blosc2 to link, the seeds are c-blosc's frames with longer headers. */
#include <blosc.h>

#include "codec/blosc/blosc2.h"
#include "codec/blosc/blosc_frame.h"
#include "fuzz/fuzz.h"
#include "support/kernel_sets.h"

enum {
    AT_FRAME_SIZE = 16,
    AT_SHAPE = 107,
    ROWS = 24,
    COLUMNS = 20,
    ITEMS = ROWS * COLUMNS,
    BYTES = 4 * ITEMS,
};

static void put_big(uint8_t *place, uint64_t number, size_t size)
{
    for (size_t i = 0; i < size; i++)
        place[i] = (uint8_t)(number >> 8 * (size - 1 - i));
}

static bool run(af_bytes input)
{
    size_t size = fuzz_take(&input, 2);
    uint8_t *frame = exact_copy(input.data, input.size);
    if (input.size >= AT_FRAME_SIZE + 8)
        put_big(frame + AT_FRAME_SIZE, input.size, 8);
    bool taken = fuzz_compare_decoders(AF_CODEC_BLOSC2, (af_bytes){frame, input.size},
                                       ANNFEED_UINT8, size, (int64_t)size);
    free(frame);
    return taken;
}

static void append_big(af_buffer *buffer, uint8_t tag, uint64_t number, size_t size)
{
    uint8_t bytes[9] = {tag};
    put_big(bytes + 1, number, size);
    fuzz_append(buffer, (af_bytes){bytes, 1 + size});
}

static void append_chunk(af_buffer *chunks, uint8_t flags, uint8_t filter, int run, size_t size,
                         size_t block_size, af_bytes body)
{
    const uint32_t sizes[] = {(uint32_t)size, (uint32_t)block_size,
                              (uint32_t)(AF_BLOSC2_CHUNK_HEADER_BYTES + body.size)};
    fuzz_append(chunks, FUZZ_BYTES(5, 1, flags | BLOSC_DOSHUFFLE | BLOSC_DOBITSHUFFLE, 4));
    fuzz_append(chunks, (af_bytes){(const uint8_t *)sizes, sizeof sizes});
    fuzz_append(chunks, FUZZ_BYTES([5] = filter, [15] = (uint8_t)(run << 4)));
    fuzz_append(chunks, body);
}

static void append_compressed(af_buffer *chunks, af_bytes items, const char *compressor,
                              uint8_t filter)
{
    uint8_t frame[BYTES + BLOSC_MAX_OVERHEAD];
    int stored = blosc_compress_ctx(5, filter % 3, 4, items.size, items.data, frame, sizeof frame,
                                    compressor, 512, 1);
    size_t block_size = af_load32(frame + 8);
    uint8_t *body = frame + AF_BLOSC_HEADER_BYTES;
    for (size_t i = 0; i * block_size < items.size && !(frame[2] & BLOSC_MEMCPYED); i++) {
        uint32_t offset = af_load32(body + 4 * i) + AF_BLOSC2_CHUNK_HEADER_BYTES;
        memcpy(body + 4 * i, &(uint32_t){offset - AF_BLOSC_HEADER_BYTES}, 4);
    }
    append_chunk(chunks, frame[2], filter, 0, items.size, block_size,
                 (af_bytes){body, (size_t)stored - AF_BLOSC_HEADER_BYTES});
}

typedef struct {
    size_t shapes[3][2]; /* of the array, a chunk and a block; zeros for no metalayer */
    uint64_t offsets[4];
    size_t count;
} frame_plan;

static void append_shapes(af_buffer *frame, const frame_plan *plan)
{
    fuzz_append(frame, FUZZ_BYTES(0, 1, 0xa4, 'b', '2', 'n', 'd', 0xd2, 0, 0, 0, AT_SHAPE, 0xdc, 0,
                                  1, 0xc6, 0, 0, 0, 44, 0x95, 0, 2));
    for (size_t i = 0; i < 3; i++) {
        fuzz_append(frame, FUZZ_BYTES(0x92));
        for (size_t axis = 0; axis < 2; axis++)
            append_big(frame, i == 0 ? 0xd3 : 0xd2, plan->shapes[i][axis], i == 0 ? 8 : 4);
    }
}

/* Every chunk decodes to BYTES. Empties `chunks`. */
static void add_frame(af_values *seeds, const frame_plan *plan, af_buffer *chunks)
{
    size_t size = 4 * plan->shapes[0][0] * plan->shapes[0][1];
    af_buffer frame = {0};
    fuzz_append(&frame, FUZZ_BYTES(0x9e, 0xa8, 'b', '2', 'f', 'r', 'a', 'm', 'e',
                                   0, [25] = 0x12, [51] = 4, [91] = 0xde));
    if (size > 0)
        append_shapes(&frame, plan);
    else
        fuzz_append(&frame, FUZZ_BYTES(0, 0, 0xdc, 0, 0));
    put_big(frame.data + 11, frame.size, 4);
    put_big(frame.data + 30, plan->count * BYTES, 8);
    put_big(frame.data + 39, chunks->size, 8);
    put_big(frame.data + 58, BYTES, 4);
    af_bytes offsets = {(const uint8_t *)plan->offsets, 8 * plan->count};
    append_chunk(chunks, BLOSC_MEMCPYED, 0, 0, offsets.size, offsets.size, offsets);
    fuzz_append(&frame, af_buffer_bytes(chunks));
    put_big(frame.data + AT_FRAME_SIZE, frame.size, 8);
    fuzz_add(seeds, FUZZ_BYTES(FUZZ_TWO(size > 0 ? size : BYTES)), af_buffer_bytes(&frame));
    af_buffer_free(&frame);
    af_buffer_free(chunks);
}

static void seed(fuzz_seeds *seeds)
{
    static const char *const compressors[] = {"lz4", "zstd", "zlib", "blosclz"};
    static const frame_plan plans[] = {
        {.count = 1},
        {{{ROWS, COLUMNS}, {ROWS, COLUMNS}, {8, COLUMNS}}, .count = 1},
        {{{ROWS - 3, COLUMNS - 1}, {ROWS - 3, COLUMNS - 1}, {8, 5}}, .count = 1},
        {{{30, 25}, {ROWS - 1, COLUMNS - 2}, {12, 10}},
         {0, (uint64_t)(0x80 | AF_BLOSC2_ZEROS) << 56, (uint64_t)(0x80 | AF_BLOSC2_NANS) << 56, 0},
         4},
    };
    af_buffer items = fuzz_numbers(ANNFEED_INT32, ITEMS, false);
    af_buffer chunks = {0};
    for (size_t i = 0; i < 16; i++) {
        append_compressed(&chunks, af_buffer_bytes(&items), compressors[i % 4], (uint8_t)(i / 4));
        add_frame(&seeds->sound, &plans[(i + i / 4) % 4], &chunks);
    }
    af_buffer_free(&items);
    append_chunk(&chunks, 0, 0, AF_BLOSC2_REPEATED, BYTES, BYTES, FUZZ_TEXT("item"));
    add_frame(&seeds->sound, &plans[0], &chunks);
    /* Four streams: of zeros, of sevens, and of zeros twice. */
    append_chunk(&chunks, 0, 1, 0, BYTES, BYTES,
                 FUZZ_BYTES(36, [8] = 0xf9, 0xff, 0xff, 0xff, 1, [20] = 0));
    add_frame(&seeds->sound, &plans[2], &chunks);

    /* A block that starts inside the header. */
    append_chunk(&chunks, 0, 0, 0, BYTES, BYTES, FUZZ_BYTES(16, [20] = 0));
    add_frame(&seeds->faulty, &plans[0], &chunks);
    /* A repeated value of no bytes. */
    append_chunk(&chunks, 0, 0, AF_BLOSC2_REPEATED, BYTES, BYTES, FUZZ_TEXT(""));
    add_frame(&seeds->faulty, &plans[0], &chunks);
    /* More chunks in the shape than in the frame. */
    frame_plan short_plan = plans[3];
    short_plan.count = 3;
    append_chunk(&chunks, 0, 0, AF_BLOSC2_ZEROS, BYTES, BYTES, FUZZ_TEXT(""));
    add_frame(&seeds->faulty, &short_plan, &chunks);
}

const fuzz_target FUZZ_BLOSC2 = {"blosc2", run, seed};
