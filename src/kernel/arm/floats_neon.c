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
    SMALL_COUNTS = 16, /* as many as a shuffle can pick from */
    MIN_FOR_A_TABLE = 8 * SMALL_COUNTS,
    MAX_OTHERS = AF_FLOAT_BLOCK / 4, /* beyond that, computing every value is quicker */
};

static const float COUNTS[SMALL_COUNTS] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

/* A vector for each byte of sixteen floats. */
AF_SPECIALISED uint8x16x4_t load_planes(const float *values)
{
    return vld4q_u8((const uint8_t *)values);
}

/* Of the whole parts of sixteen floats. */
AF_SPECIALISED uint8x16_t low_bytes(const float *values)
{
    uint16x8_t wholes[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        wholes[i] = (uint16x8_t)vcvtq_u32_f32(vld1q_f32(values + 4 * i));
    return vuzp1q_u8((uint8x16_t)vuzp1q_u16(wholes[0], wholes[1]),
                     (uint8x16_t)vuzp1q_u16(wholes[2], wholes[3]));
}

/* Sets bit 4 * i unless float i is that small count. The low half of such a float is zero. */
AF_SPECIALISED uint64_t find_others(uint8x16x4_t floats, uint8x16_t counts, uint8x16x4_t exact)
{
    uint8x16_t differences = floats.val[0] | floats.val[1] |
                             (floats.val[2] ^ vqtbl1q_u8(exact.val[2], counts)) |
                             (floats.val[3] ^ vqtbl1q_u8(exact.val[3], counts));
    uint8x8_t nibbles = vshrn_n_u16((uint16x8_t)vtstq_u8(differences, differences), 4);
    return vget_lane_u64(vreinterpret_u64_u8(nibbles), 0) & 0x1111111111111111;
}

/* The values that the table lacks. */
typedef struct {
    size_t count;
    uint32_t places[MAX_OTHERS];
    float values[MAX_OTHERS];
} others;

/* Returns how far it got before it had listed too many others. */
static size_t look_up_counts(const float *results, float *values, size_t count, others *left)
{
    uint8x16x4_t table = load_planes(results), exact = load_planes(COUNTS);
    volatile others *list = left; /* or GCC makes a loop for each store, and each mispredicts */
    size_t done = 0, listed = 0;
    for (; done < count && listed <= MAX_OTHERS - AF_FLOAT_LANES; done += AF_FLOAT_LANES) {
        uint8x16_t counts = low_bytes(values + done);
        for (uint64_t bits = find_others(load_planes(values + done), counts, exact); bits;
             bits &= bits - 1, listed++) {
            size_t place = done + (size_t)__builtin_ctzll(bits) / 4;
            list->places[listed] = (uint32_t)place;
            list->values[listed] = values[place];
        }
        uint8x16x4_t found = {{vqtbl1q_u8(table.val[0], counts), vqtbl1q_u8(table.val[1], counts),
                               vqtbl1q_u8(table.val[2], counts), vqtbl1q_u8(table.val[3], counts)}};
        vst4q_u8((uint8_t *)(values + done), found);
    }
    left->count = listed;
    return done;
}

/* Returns how many values it has done. */
static size_t compute_by_table(float *values, size_t count, float scale)
{
    float results[SMALL_COUNTS];
    af_compute_floats_portable(memcpy(results, COUNTS, sizeof COUNTS), SMALL_COUNTS, scale, true);
    others left;
    size_t done = look_up_counts(results, values, count, &left);
    af_compute_floats_portable(left.values, left.count, scale, true);
    for (size_t i = 0; i < left.count; i++)
        values[left.places[i]] = left.values[i];
    return done;
}

/* If one value is whole, most will be small counts, whose logarithms are computed once for the
 * block. The portable kernel does all the arithmetic, so the bits are its own. */
void af_compute_floats_neon(float *values, size_t count, float scale, bool log1p)
{
    bool has_counts = count >= MIN_FOR_A_TABLE && values[count / 2] == truncf(values[count / 2]);
    size_t done = log1p && has_counts ? compute_by_table(values, count, scale) : 0;
    af_compute_floats_portable(values + done, count - done, scale, log1p);
}

#endif
