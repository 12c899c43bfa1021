/* The first steps of packing a segment: plain C without branches, which each set compiles with its
 * own instructions. */
#ifndef AF_KERNEL_REDUCE_H
#define AF_KERNEL_REDUCE_H

#include "kernel/internal.h"

enum {
    AF_GREATEST_GENOTYPE = 2
};

/* A case that converts integers to int32, and notes any that this changes. */
#define AF_TAKE_INTEGERS(dtype, type, changed)                                                     \
    case dtype:                                                                                    \
        for (size_t i = 0; i < count; i++) {                                                       \
            type x;                                                                                \
            memcpy(&x, items + i * sizeof x, sizeof x);                                            \
            numbers[i] = (uint32_t)x;                                                              \
            differences |= (uint32_t)(changed);                                                    \
        }                                                                                          \
        break

/* Floats are compared by their bits, so that -0.0 is no whole number. What is too large to convert,
 * NaN included, becomes 0 first. */
#define AF_TAKE_FLOATS(dtype, type, bits_type, two_to_31)                                          \
    case dtype:                                                                                    \
        for (size_t i = 0; i < count; i++) {                                                       \
            bits_type bits;                                                                        \
            bits_type restored;                                                                    \
            type x;                                                                                \
            memcpy(&bits, items + i * sizeof x, sizeof x);                                         \
            bits_type safe = bits & -(bits_type)((bits_type)(bits << 1) >> 1 < (two_to_31));       \
            memcpy(&x, &safe, sizeof x);                                                           \
            numbers[i] = (uint32_t)(int32_t)x;                                                     \
            x = (type)(int32_t)x;                                                                  \
            memcpy(&restored, &x, sizeof x);                                                       \
            differences |= restored != bits;                                                       \
        }                                                                                          \
        break

/* False unless each item is exactly an int32. */
AF_SPECIALISED bool af_take_numbers(const uint8_t *restrict items, annfeed_dtype dtype,
                                    size_t count, uint32_t *restrict numbers)
{
    uint32_t differences = 0;
    switch (dtype) {
    case ANNFEED_BOOL:
        AF_TAKE_INTEGERS(ANNFEED_UINT8, uint8_t, 0);
        AF_TAKE_INTEGERS(ANNFEED_INT8, int8_t, 0);
        AF_TAKE_INTEGERS(ANNFEED_UINT16, uint16_t, 0);
        AF_TAKE_INTEGERS(ANNFEED_INT16, int16_t, 0);
        AF_TAKE_INTEGERS(ANNFEED_INT32, int32_t, 0);
        AF_TAKE_INTEGERS(ANNFEED_UINT32, uint32_t, x >> 31);
        AF_TAKE_INTEGERS(ANNFEED_INT64, int64_t, x != (int32_t)x);
        AF_TAKE_INTEGERS(ANNFEED_UINT64, uint64_t, x >> 31 != 0);
        AF_TAKE_FLOATS(ANNFEED_FLOAT32, float, uint32_t, 0x4f000000U);
        AF_TAKE_FLOATS(ANNFEED_FLOAT64, double, uint64_t, 0x41e0000000000000U);
    default:
        return false;
    }
    return differences == 0;
}

/* Sets the lanes, the base that suits the numbers as they are, and whether gaps suit better. */
AF_SPECIALISED af_reduction af_survey_numbers(const int32_t *numbers, size_t count)
{
    int32_t least = numbers[0];
    int32_t most = numbers[0];
    uint32_t rises = 0;
    for (size_t i = 1; i < count; i++) {
        least = numbers[i] < least ? numbers[i] : least;
        most = numbers[i] > most ? numbers[i] : most;
        rises += numbers[i] > numbers[i - 1];
    }
    bool is_int16 = least >= INT16_MIN && most <= INT16_MAX;
    return (af_reduction){.lanes = least >= 0 && most <= UINT16_MAX ? AF_LANES_UINT16
                                   : is_int16                       ? AF_LANES_INT16
                                                                    : AF_LANES_INT32,
                          .has_gaps = rises > count / 4 * 3,
                          .base = (uint32_t)least};
}

/* Genotypes are 0, 1 or 2, with -1 for a missing call. As the least number, that would widen every
 * block, so the number above the greatest stands in for it, and costs at most a short patch. */
AF_SPECIALISED void af_choose_stand_in(int32_t *numbers, size_t count, af_reduction *found)
{
    uint32_t least = UINT32_MAX, missing = 0;
    int32_t most = -1;
    for (size_t i = 0; i < count; i++) {
        least = (uint32_t)numbers[i] < least ? (uint32_t)numbers[i] : least;
        most = numbers[i] > most ? numbers[i] : most;
        missing += numbers[i] < 0;
    }
    if (most > AF_GREATEST_GENOTYPE || missing > count / 2)
        return;
    for (size_t i = 0; i < count; i++)
        numbers[i] = numbers[i] < 0 ? most + 1 : numbers[i];
    found->base = least;
    found->before = (uint32_t)most + 1;
}

/* The kernel restore_missing. */
AF_SPECIALISED void af_restore_missing(uint16_t stand_in, af_blocks blocks)
{
    uint16_t *numbers = blocks.numbers;
    for (size_t i = 0; i < blocks.block_count * AF_BLOCK_NUMBERS; i++)
        numbers[i] |= (uint16_t) - (numbers[i] == stand_in);
}

/* From a float's exponent; above 2^24 it may be one too many, which costs a needless patch. */
AF_SPECIALISED void af_measure_bits(const uint32_t *restrict numbers, size_t count,
                                    uint8_t *restrict lengths, uint8_t *restrict low_bytes)
{
    for (size_t i = 0; i < count; i++) {
        float half = (float)(int32_t)(numbers[i] >> 1) + 0.5F;
        lengths[i] = (uint8_t)((af_load32(&half) >> 23) - 125 - (numbers[i] == 0));
        low_bytes[i] = (uint8_t)numbers[i];
    }
}

AF_SPECIALISED bool af_reduce(const uint8_t *items, annfeed_dtype dtype, size_t count,
                              af_reduced *result)
{
    if (!af_take_numbers(items, dtype, count, result->spare))
        return false;
    af_reduction found = af_survey_numbers((const int32_t *)result->spare, count);
    if (!found.has_gaps && (int32_t)found.base == -1)
        af_choose_stand_in((int32_t *)result->spare, count, &found);
    const uint32_t *restrict numbers = result->spare;
    uint32_t *restrict reduced = result->numbers;
    uint32_t mask = found.lanes == AF_LANES_INT32 ? UINT32_MAX : UINT16_MAX;
    if (found.has_gaps) {
        found.base = mask;
        for (size_t i = 1; i < count; i++) {
            uint32_t gap = (numbers[i] - numbers[i - 1]) & mask;
            found.base = gap < found.base ? gap : found.base;
        }
        found.before = (numbers[0] - found.base) & mask;
        reduced[0] = 0;
        for (size_t i = 1; i < count; i++)
            reduced[i] = (numbers[i] - numbers[i - 1] - found.base) & mask;
    } else {
        for (size_t i = 0; i < count; i++)
            reduced[i] = (numbers[i] - found.base) & mask;
    }
    size_t padded = af_round_up(count, AF_BLOCK_NUMBERS);
    memset(reduced + count, 0, (padded - count) * sizeof *reduced);
    af_measure_bits(reduced, padded, result->lengths, result->low_bytes);
    result->form = found;
    return true;
}

#endif
