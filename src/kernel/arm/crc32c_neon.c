/* CRC-32C by the CRC instructions. */
#include "kernel/arm/neon.h"

#ifdef __aarch64__

/* Before version 16, clang's arm_acle.h hides them unless the whole file may use them. */
#ifdef __clang__
#define CRC_UNIT __attribute__((target("crc")))
#define ADD_WORD __builtin_arm_crc32cd
#define ADD_BYTE __builtin_arm_crc32cb
#else
#include <arm_acle.h>
#define CRC_UNIT __attribute__((target("+crc")))
#define ADD_WORD __crc32cd
#define ADD_BYTE __crc32cb
#endif

CRC_UNIT uint32_t af_crc32c_neon(uint32_t state, af_bytes bytes)
{
    const uint8_t *next = bytes.data;
    for (size_t lines = bytes.size / AF_LINE_BYTES; lines > 0; lines--, next += AF_LINE_BYTES) {
#pragma GCC unroll 8
        for (size_t at = 0; at < AF_LINE_BYTES; at += 8)
            state = ADD_WORD(state, af_load64(next + at));
    }
    for (size_t words = bytes.size % AF_LINE_BYTES / 8; words > 0; words--, next += 8)
        state = ADD_WORD(state, af_load64(next));
    for (size_t i = 0; i < bytes.size % 8; i++)
        state = ADD_BYTE(state, next[i]);
    return state;
}

#endif
