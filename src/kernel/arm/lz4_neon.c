#include "kernel/arm/neon.h"

#ifdef __aarch64__

#include "kernel/vector/lz4.h"

AF_SPECIALISED vector shuffle(vector bytes, vector picks)
{
    return (vector)vqtbl1q_u8((uint8x16_t)bytes, (uint8x16_t)picks);
}

bool af_decode_lz4_neon(af_bytes stream, uint8_t *target, size_t size, bool whole)
{
    return decode_lz4(stream, target, size, whole);
}

#endif
