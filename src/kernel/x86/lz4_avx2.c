#include "kernel/x86/avx2.h"

#ifdef __x86_64__

#include "kernel/vector/lz4.h"

AF_AVX2 AF_SPECIALISED vector shuffle(vector bytes, vector picks)
{
    return (vector)_mm_shuffle_epi8((__m128i)bytes, (__m128i)picks);
}

AF_AVX2 bool af_decode_lz4_avx2(af_bytes stream, uint8_t *target, size_t size, bool whole)
{
    return decode_lz4(stream, target, size, whole);
}

#endif
