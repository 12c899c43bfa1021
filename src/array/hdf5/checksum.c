/* The checksum of HDF5's metadata: Bob Jenkins' lookup3, with a seed of zero. */
#include "array/hdf5/file.h"

static uint32_t rotate(uint32_t value, int bits)
{
    return value << bits | value >> (32 - bits);
}

uint32_t af_hdf5_checksum(af_bytes bytes)
{
    static const int MIX[] = {4, 6, 8, 16, 19, 4};
    static const int FINAL[] = {14, 11, 25, 16, 4, 14, 24};
    uint32_t state[3];
    state[0] = state[1] = state[2] = 0xdeadbeef + (uint32_t)bytes.size;
    if (bytes.size == 0)
        return state[2];
    for (size_t at = 0; at < bytes.size; at += sizeof state) {
        for (size_t i = 0; at > 0 && i < AF_COUNT(MIX); i++) {
            uint32_t before = state[(i + 2) % 3];
            state[i % 3] = (state[i % 3] - before) ^ rotate(before, MIX[i]);
            state[(i + 2) % 3] += state[(i + 1) % 3];
        }
        uint32_t words[3] = {0};
        memcpy(words, bytes.data + at, af_min_size(bytes.size - at, sizeof words));
        for (size_t i = 0; i < 3; i++)
            state[i] += words[i];
    }
    for (size_t i = 0; i < AF_COUNT(FINAL); i++) {
        uint32_t before = state[(i + 1) % 3];
        state[(i + 2) % 3] = (state[(i + 2) % 3] ^ before) - rotate(before, FINAL[i]);
    }
    return state[2];
}
