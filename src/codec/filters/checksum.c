/* CRC-32C and Fletcher-32. */
#include "codec/filters/filters.h"

/* Modulo 65535, but a multiple of it is 65535 unless it is 0. */
static uint64_t fold(uint64_t sum)
{
    return sum == 0 ? 0 : (sum - 1) % UINT16_MAX + 1;
}

/* Over big-endian words, the last one padded with a zero. */
static uint32_t fletcher32(af_bytes bytes)
{
    uint64_t low = 0;
    uint64_t high = 0;
    while (bytes.size > 0) {
        af_bytes part = af_take(&bytes, af_min_size(bytes.size, AF_MIB)); /* cannot overflow */
        for (size_t i = 0; i + 2 <= part.size; i += 2) {
            low += __builtin_bswap16(af_load16(part.data + i));
            high += low;
        }
        if (part.size % 2) {
            low += (uint64_t)part.data[part.size - 1] << 8;
            high += low;
        }
        low = fold(low);
        high = fold(high);
    }
    return (uint32_t)(high << 16 | low);
}

/* HDF5 before 1.6.3 swapped the bytes of each half. */
static bool fletcher32_matches(af_bytes bytes, uint32_t stored)
{
    uint32_t sum = fletcher32(bytes);
    return stored == sum || stored == ((sum & 0x00ff00ffU) << 8 | (sum >> 8 & 0x00ff00ffU));
}

annfeed_status af_undo_checksum(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    if (bytes->size < AF_CHECKSUM_BYTES)
        return af_step_fail(step, error, "the chunk is too short to hold a checksum");
    bytes->size -= AF_CHECKSUM_BYTES;
    uint32_t stored = af_load32(bytes->data + bytes->size);
    if (step->codec.kind == AF_CODEC_CRC32C ? af_crc32c(0, *bytes) != stored
                                            : !fletcher32_matches(*bytes, stored))
        return af_step_fail(step, error, "the checksum does not match");
    return af_step_check_size(step, bytes->size, error);
}
