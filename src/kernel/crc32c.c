/* CRC-32C by tables, eight bytes at a time. */
#include "kernel/internal.h"

#define CASTAGNOLI 0x82f63b78U /* reflected */

/* after_zeros[n][v]: the CRC state after byte v and n zero bytes. */
static uint32_t after_zeros[8][256];

static uint32_t add_byte(uint32_t state, uint8_t byte)
{
    return state >> 8 ^ after_zeros[0][(uint8_t)state ^ byte];
}

uint32_t af_crc32c_portable(uint32_t state, af_bytes bytes)
{
    while (bytes.size >= 8) {
        uint64_t word = af_load64(af_take(&bytes, 8).data) ^ state;
        state = 0;
#pragma GCC unroll 8
        for (int b = 0; b < 8; b++)
            state ^= after_zeros[7 - b][(uint8_t)(word >> 8 * b)];
    }
    for (size_t i = 0; i < bytes.size; i++)
        state = add_byte(state, bytes.data[i]);
    return state;
}

uint32_t af_crc32c_times_x(uint32_t state, int times)
{
    for (int i = 0; i < times; i++)
        state = state >> 1 ^ (state & 1 ? CASTAGNOLI : 0);
    return state;
}

__attribute__((constructor)) static void make_tables(void)
{
    for (uint32_t value = 0; value < 256; value++)
        after_zeros[0][value] = af_crc32c_times_x(value, 8);
    for (size_t n = 1; n < AF_COUNT(after_zeros); n++) {
        for (size_t value = 0; value < 256; value++)
            after_zeros[n][value] = add_byte(after_zeros[n - 1][value], 0);
    }
}

uint32_t af_crc32c(uint32_t crc, af_bytes bytes)
{
    return ~af_kernels->crc32c(~crc, bytes);
}
