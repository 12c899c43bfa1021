/* The first steps of packing a segment: plain C without branches, which each set compiles with its
 * own instructions. */
#ifndef AF_KERNEL_REDUCE_H
#define AF_KERNEL_REDUCE_H

#include "kernel/internal.h"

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

/* From a float's exponent; above 2^24 it may be one too many, which costs a needless patch. */
AF_SPECIALISED void af_measure_bits(const uint32_t *restrict numbers, size_t count,
                                    uint8_t *restrict lengths)
{
    for (size_t i = 0; i < count; i++) {
        float half = (float)(int32_t)(numbers[i] >> 1) + 0.5F;
        lengths[i] = (uint8_t)((af_load32(&half) >> 23) - 125 - (numbers[i] == 0));
    }
}

AF_SPECIALISED af_reduction af_reduce(const uint32_t *restrict numbers, size_t count,
                                      uint32_t *restrict reduced, uint8_t *restrict lengths)
{
    af_reduction found = af_survey_numbers((const int32_t *)numbers, count);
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
    af_measure_bits(reduced, padded, lengths);
    return found;
}

#endif
