/* The steps of a transform. */
#include "kernel/arm/neon.h"
#include "kernel/floats.h"

#ifdef __aarch64__

void af_from_float16_neon(const void *halves, size_t count, float *values)
{
    const uint8_t *next = halves;
    size_t done = 0;
    for (; done + 8 <= count; done += 8, next += 16) {
        float16x8_t eight = vreinterpretq_f16_u8(vld1q_u8(next));
        vst1q_f32(values + done, vcvt_f32_f16(vget_low_f16(eight)));
        vst1q_f32(values + done + 4, vcvt_high_f32_f16(eight));
    }
    af_from_float16_portable(next, count - done, values + done);
}

bool af_narrow_floats_neon(const float *values, size_t count, annfeed_dtype dtype, uint16_t *target)
{
    if (dtype == ANNFEED_BFLOAT16)
        return af_narrow_floats_portable(values, count, dtype, target);
    for (size_t i = 0; i < count; i += 8) {
        float16x4_t low = vcvt_f16_f32(vld1q_f32(values + i));
        vst1q_u16(target + i,
                  vreinterpretq_u16_f16(vcvt_high_f16_f32(low, vld1q_f32(values + i + 4))));
    }
    return af_floats_fit(values, count, dtype);
}

/* The sums stay in registers. */
void af_add_floats_neon(const float *values, size_t count, double *sums)
{
    float64x2_t pairs[AF_FLOAT_LANES / 2];
#pragma GCC unroll 8
    for (size_t i = 0; i < AF_COUNT(pairs); i++)
        pairs[i] = vld1q_f64(sums + 2 * i);
    for (size_t first = 0; first < count; first += AF_FLOAT_LANES) {
#pragma GCC unroll 4
        for (size_t i = 0; i < AF_FLOAT_LANES / 4; i++) {
            float32x4_t four = vld1q_f32(values + first + 4 * i);
            pairs[2 * i] += vcvt_f64_f32(vget_low_f32(four));
            pairs[2 * i + 1] += vcvt_high_f64_f32(four);
        }
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < AF_COUNT(pairs); i++)
        vst1q_f64(sums + 2 * i, pairs[i]);
}

enum {
    SMALL_COUNTS = 16, /* whose results fill the four vectors that one shuffle can pick from */
    MIN_FOR_A_TABLE = 8 * SMALL_COUNTS,
    MAX_OTHERS = AF_FLOAT_BLOCK / 4, /* beyond that, computing every value is quicker */
};

/* Gives the results of sixteen values. Returns four bits for each, which are set unless it is a
 * small count; its result is then meaningless. */
AF_SPECIALISED uint64_t look_up(uint8x16x4_t table, float32x4x4_t values, float32x4x4_t *results)
{
    uint16x8_t matches[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        uint32x4_t counts = vcvtq_u32_f32(values.val[i]) & (SMALL_COUNTS - 1);
        matches[i] =
            (uint16x8_t)vceqq_u32((uint32x4_t)vcvtq_f32_u32(counts), (uint32x4_t)values.val[i]);
        uint32x4_t bytes = counts * 0x04040404 + 0x03020100;
        results->val[i] = (float32x4_t)vqtbl4q_u8(table, (uint8x16_t)bytes);
    }
    uint8x16_t are_small = vuzp1q_u8((uint8x16_t)vuzp1q_u16(matches[0], matches[1]),
                                     (uint8x16_t)vuzp1q_u16(matches[2], matches[3]));
    return ~vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16((uint16x8_t)are_small, 4)), 0);
}

/* The values that the table lacks. */
typedef struct {
    size_t count;
    float *places[MAX_OTHERS];
    float values[MAX_OTHERS];
} others;

/* Returns how far it got before it met too many others. */
static size_t look_up_counts(uint8x16x4_t table, float *values, size_t count, others *left)
{
    size_t done = 0, listed = 0;
    for (; done < count && listed + AF_FLOAT_LANES <= MAX_OTHERS; done += AF_FLOAT_LANES) {
        float32x4x4_t results;
        uint64_t lacking = look_up(table, vld1q_f32_x4(values + done), &results);
        for (lacking &= 0x1111111111111111; lacking; lacking &= lacking - 1, listed++) {
            left->places[listed] = values + done + __builtin_ctzll(lacking) / 4;
            left->values[listed] = *left->places[listed];
        }
        vst1q_f32_x4(values + done, results);
    }
    left->count = listed;
    return done;
}

/* If one value is whole, most will be small counts, whose logarithms are computed once for the
 * block. The portable kernel does all the arithmetic, so the bits are its own. */
void af_compute_floats_neon(float *values, size_t count, float scale, bool log1p)
{
    size_t done = 0;
    if (log1p && count >= MIN_FOR_A_TABLE && values[count / 2] == truncf(values[count / 2])) {
        float table[SMALL_COUNTS];
        for (size_t i = 0; i < SMALL_COUNTS; i++)
            table[i] = (float)i;
        af_compute_floats_portable(table, SMALL_COUNTS, scale, true);
        others left;
        done = look_up_counts(vld1q_u8_x4((const uint8_t *)table), values, count, &left);
        af_compute_floats_portable(left.values, left.count, scale, true);
        for (size_t i = 0; i < left.count; i++)
            *left.places[i] = left.values[i];
    }
    af_compute_floats_portable(values + done, count - done, scale, log1p);
}

#endif
