/* The bit shuffle: a byte shuffle, and then each plane as eight rows, its lowest bits first. */
#include "codec/filters/filters.h"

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

void af_unshuffle_bits(af_bytes shuffled, size_t item_size, uint8_t *scratch, uint8_t *target)
{
    size_t row_size = shuffled.size / item_size / 8;
    size_t size = 8 * row_size * item_size;
    for (size_t plane = 0; plane < size; plane += 8 * row_size)
        join_rows(shuffled.data + plane, row_size, scratch + plane);
    af_unshuffle_bytes((af_bytes){scratch, size}, item_size, target);
    memcpy(target + size, shuffled.data + size, shuffled.size - size);
}
