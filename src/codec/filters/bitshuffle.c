/* HDF5 filter 32008: blocks of a multiple of eight items with their bits shuffled, and then the
 * items left over. If the blocks are compressed, a header comes first and each has its length. */
#include "codec/compressors/compressors.h"
#include "codec/filters/filters.h"

enum {
    HEADER_BYTES = 12,
    LENGTH_BYTES = 4,
    GROUP = 8, /* items */
    USUAL_BLOCK_BYTES = 8192,
    MIN_USUAL_BLOCK_ITEMS = 128,
};

enum {
    UNCOMPRESSED = 0,
    WITH_LZ4 = 2,
    WITH_ZSTD = 3,
};

/* Of a matrix of 8 by 8 bits: exchanges the corners of squares of 2, then of 4, then of 8. */
static uint64_t transpose(uint64_t bits)
{
    uint64_t moved = (bits ^ bits >> 7) & 0x00aa00aa00aa00aa;
    bits ^= moved ^ moved << 7;
    moved = (bits ^ bits >> 14) & 0x0000cccc0000cccc;
    bits ^= moved ^ moved << 14;
    moved = (bits ^ bits >> 28) & 0x00000000f0f0f0f0;
    return bits ^ moved ^ moved << 28;
}

static void join_rows(const uint8_t *restrict rows, size_t row_size, uint8_t *restrict plane)
{
    for (size_t i = 0; i < row_size; i++) {
        uint64_t bits = 0;
        for (size_t row = 0; row < 8; row++)
            bits |= (uint64_t)rows[row * row_size + i] << 8 * row;
        bits = transpose(bits);
        memcpy(plane + 8 * i, &bits, sizeof bits);
    }
}

/* The bit shuffle is a byte shuffle, and then each plane as eight rows, its lowest bits first. */
void af_unshuffle_bits(af_bytes shuffled, size_t item_size, uint8_t *scratch, uint8_t *target)
{
    size_t row_size = shuffled.size / item_size / 8;
    size_t size = 8 * row_size * item_size;
    for (size_t plane = 0; plane < size; plane += 8 * row_size)
        join_rows(shuffled.data + plane, row_size, scratch + plane);
    af_unshuffle_bytes((af_bytes){scratch, size}, item_size, target);
    memcpy(target + size, shuffled.data + size, shuffled.size - size);
}

/* The format fixes what a block size of 0 means. */
static size_t block_items(size_t stated, size_t item_size)
{
    size_t usual = USUAL_BLOCK_BYTES / item_size / GROUP * GROUP;
    return stated ? stated : af_max_size(usual, MIN_USUAL_BLOCK_ITEMS);
}

static annfeed_status take_block(const af_step *step, af_expand *expand, af_bytes *rest,
                                 size_t size, af_bytes *block, annfeed_error *error)
{
    size_t stored = size;
    if (expand)
        stored =
            rest->size < LENGTH_BYTES ? SIZE_MAX : af_load_big32(af_take(rest, LENGTH_BYTES).data);
    if (stored > rest->size)
        return af_step_fail(step, error, "a block is cut short");
    *block = af_take(rest, stored);
    if (!expand)
        return ANNFEED_OK;
    uint8_t *target = step->contexts->block.data + size;
    AF_TRY(af_step_expand_into(step, expand, *block, target, size, error));
    *block = (af_bytes){target, size};
    return ANNFEED_OK;
}

/* `expand` is NULL if the blocks are not compressed. */
static annfeed_status undo_blocks(const af_step *step, af_expand *expand, uint64_t total,
                                  size_t stated_items, af_bytes *bytes, annfeed_error *error)
{
    size_t item_size = step->codec.item_size;
    if (item_size == 0 || total % item_size != 0 || stated_items % GROUP != 0)
        return af_step_fail(step, error, "the size of an item or of a block is damaged");
    AF_TRY(af_step_reserve(step, total, error));
    size_t shuffled = total / item_size / GROUP * GROUP * item_size;
    size_t block_size = af_min_size(block_items(stated_items, item_size) * item_size, shuffled);
    af_buffer *scratch = &step->contexts->block;
    AF_TRY(af_scratch_resize(scratch, 2 * block_size, error));
    for (size_t done = 0; done < shuffled; done += block_size) {
        af_bytes block;
        AF_TRY(take_block(step, expand, bytes, af_min_size(block_size, shuffled - done), &block,
                          error));
        af_unshuffle_bits(block, item_size, scratch->data, step->output->data + done);
    }
    if (bytes->size != total - shuffled)
        return af_step_fail(step, error, AF_DAMAGED_STREAM);
    memcpy(step->output->data + shuffled, bytes->data, bytes->size);
    *bytes = af_buffer_bytes(step->output);
    return ANNFEED_OK;
}

annfeed_status af_undo_bitshuffle(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    unsigned compressor = step->codec.compressor;
    if (compressor == UNCOMPRESSED)
        return undo_blocks(step, NULL, bytes->size, step->codec.block_items, bytes, error);
    if (compressor != WITH_LZ4 && compressor != WITH_ZSTD)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "bitshuffle: the chunk uses compressor %u, which annfeed cannot decode; "
                       "write the array again with lz4 or zstd",
                       compressor);
    if (bytes->size < HEADER_BYTES)
        return af_step_fail(step, error, "the header is cut short");
    const uint8_t *header = af_take(bytes, HEADER_BYTES).data;
    uint64_t total = af_load_big64(header);
    size_t items = af_load_big32(header + 8) / af_max_size(step->codec.item_size, 1);
    bool is_lz4 = compressor == WITH_LZ4;
    AF_TRY(af_step_check_size(step, total, error));
    AF_TRY(af_step_check_ratio(step, is_lz4 ? AF_CODEC_LZ4 : AF_CODEC_ZSTD, bytes->size, total,
                               error));
    return undo_blocks(step, is_lz4 ? af_expand_lz4 : af_expand_zstd, total, items, bytes, error);
}
