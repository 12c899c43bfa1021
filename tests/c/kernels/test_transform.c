/* The kernels that sum, scale, log-transform and convert, against libm and exact rounding. */
#include <float.h>
#include <math.h>

#include "kernel/transform.h"
#include "support/kernel_sets.h"

static const annfeed_dtype OUTPUTS[] = {ANNFEED_FLOAT16, ANNFEED_BFLOAT16, ANNFEED_FLOAT32,
                                        ANNFEED_FLOAT64};

/* Around the lengths of a vector, a streamed copy and a block. */
static const int64_t COUNTS[] = {0, 1, 7, 8, 15, 16, 17, 300, 1023, 1024, 1025, 2100};

enum {
    MAX_COUNT = 2100
};

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* By the definition of the format. The bits of infinity give the power of two that it stands in
 * for. */
static double magnitude_of(unsigned bits, annfeed_dtype dtype)
{
    int fraction_bits = dtype == ANNFEED_FLOAT16 ? 10 : 7;
    int bias = dtype == ANNFEED_FLOAT16 ? 15 : 127;
    int exponent = (int)(bits >> fraction_bits);
    double fraction = ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);
}

/* Of a result that is not negative. */
static double result_at(const uint8_t *results, annfeed_dtype dtype, int64_t i)
{
    if (annfeed_dtype_size(dtype) == 2)
        return magnitude_of(af_load16(results + 2 * i), dtype);
    double value;
    af_cast(results + (size_t)i * annfeed_dtype_size(dtype), dtype, &value, ANNFEED_FLOAT64, 1);
    return value;
}

static uint8_t *transformed(const void *values, annfeed_dtype dtype, int64_t count,
                            af_transform transform)
{
    uint8_t *target = drawn_bytes((size_t)count * annfeed_dtype_size(transform.output.dtype));
    af_transform_values(values, dtype, count, &transform, target);
    af_finish_streaming();
    return target;
}

static void assert_near(double found, double expected, double tolerance)
{
    if (isnan(expected) ? isnan(found) : found == expected)
        return;
    if (isinf(expected) || !(fabs(found - expected) <= tolerance * fabs(expected)))
        fail_msg("%.17g is not %.17g", found, expected);
}

static void check_log1p(const float *values, int64_t count)
{
    af_transform logarithm = {.scale = 1, .log1p = true, .output = {.dtype = ANNFEED_FLOAT32}};
    uint8_t *results = transformed(values, ANNFEED_FLOAT32, count, logarithm);
    for (int64_t i = 0; i < count; i++)
        assert_near(result_at(results, ANNFEED_FLOAT32, i), log1p((double)values[i]),
                    2 * FLT_EPSILON);
    free(results);
}

static void log1p_is_within_two_units_of_libm_from_minus_one_to_the_largest_float(void **state)
{
    (void)state;
    const uint32_t ranges[][2] = {{0, 0x7f7fffff}, {0x80000000, 0xbf7fffff}};
    float values[MAX_COUNT];
    for (size_t range = 0; range < AF_COUNT(ranges); range++) {
        uint32_t first = ranges[range][0];
        uint32_t last = ranges[range][1];
        for (int round = 0; round < 100; round++) {
            for (size_t i = 0; i < MAX_COUNT; i++)
                values[i] = float_of(first + (uint32_t)draw_below(last - first));
            values[0] = float_of(first + (uint32_t)round);
            values[1] = float_of(last - (uint32_t)round);
            check_log1p(values, MAX_COUNT);
        }
    }
}

static void log1p_of_one_unusual_value_is_that_of_libm_and_spares_its_neighbours(void **state)
{
    (void)state;
    const float unusual[] = {-1, -1.5F, -FLT_MAX, INFINITY, -INFINITY, NAN, -NAN};
    for (size_t kind = 0; kind < AF_COUNT(unusual); kind++) {
        for (size_t place = 0; place < 20; place++) {
            float values[20];
            for (size_t i = 0; i < AF_COUNT(values); i++)
                values[i] = i == place ? unusual[kind] : (float)i / 4 - 0.5F;
            check_log1p(values, AF_COUNT(values));
        }
    }
}

static void check_narrowing(const float values[4], annfeed_dtype dtype, const unsigned bits[4])
{
    float both_signs[8];
    uint16_t found[8];
    for (size_t i = 0; i < 8; i++)
        both_signs[i] = i < 4 ? values[i] : -values[i - 4];
    af_transform_values(both_signs, ANNFEED_FLOAT32, 8,
                        &(af_transform){.scale = 1, .output = {.dtype = dtype}}, found);
    for (size_t i = 0; i < 8; i++)
        assert_int_equal(found[i], i < 4 ? bits[i] : bits[i - 4] | 0x8000);
}

static void half_floats_round_to_nearest_and_ties_to_even(void **state)
{
    (void)state;
    for (size_t kind = 0; kind < 2; kind++) {
        annfeed_dtype dtype = OUTPUTS[kind];
        unsigned infinity = dtype == ANNFEED_FLOAT16 ? 0x7c00 : 0x7f80;
        for (unsigned bits = 0; bits < infinity; bits++) {
            double exact = magnitude_of(bits, dtype);
            float tie = (float)((exact + magnitude_of(bits + 1, dtype)) / 2);
            check_narrowing(
                (float[]){(float)exact, nextafterf(tie, 0), tie, nextafterf(tie, INFINITY)}, dtype,
                (unsigned[]){bits, bits, bits + bits % 2, bits + 1});
        }
        check_narrowing((float[]){INFINITY, FLT_MAX, FLT_TRUE_MIN, 0}, dtype,
                        (unsigned[]){infinity, infinity, 0, 0});
        const uint32_t not_numbers[] = {0x7f800001, 0x7fc00000, 0x7fffffff, 0xffffffff};
        uint8_t *results =
            transformed(not_numbers, ANNFEED_FLOAT32, 4,
                        (af_transform){.scale = 1, .output = {dtype, .streaming = false}});
        for (size_t i = 0; i < 4; i++)
            assert_true((af_load16(results + 2 * i) & 0x7fffU) > infinity);
        free(results);
    }
}

static bool fits(double value, annfeed_dtype stored, annfeed_dtype given, int64_t place)
{
    static double values[MAX_COUNT];
    static double items[MAX_COUNT];
    static double results[MAX_COUNT];
    values[place] = value;
    af_cast(values, ANNFEED_FLOAT64, items, stored, MAX_COUNT);
    values[place] = 0;
    return af_transform_values(items, stored, MAX_COUNT,
                               &(af_transform){.scale = 1, .output = {.dtype = given}}, results);
}

static void a_value_that_is_rounded_to_infinity_is_reported(void **state)
{
    (void)state;
    const double least_beyond[] = {65520, 0x1.ffp127, 0x1.ffffffp127}; /* for each of OUTPUTS */
    for (size_t i = 0; i < AF_COUNT(COUNTS) - 1; i++) {
        for (size_t kind = 0; kind < 5; kind++) {
            annfeed_dtype stored = kind < 3 ? ANNFEED_FLOAT64 : ANNFEED_FLOAT32;
            annfeed_dtype given = OUTPUTS[kind % 3];
            double beyond = least_beyond[kind % 3] * (i % 2 ? -1 : 1);
            assert_false(fits(beyond, stored, given, COUNTS[i]));
            assert_true(fits(beyond * (1 - 0x1p-23), stored, given, COUNTS[i]));
            assert_true(fits(beyond * INFINITY, stored, given, COUNTS[i]));
            assert_true(fits(NAN, stored, given, COUNTS[i]));
        }
    }
    assert_false(fits(1e300, ANNFEED_FLOAT64, ANNFEED_BFLOAT16, 0));
    assert_true(fits(1e300, ANNFEED_FLOAT64, ANNFEED_FLOAT64, 0));
}

static void every_float16_widens_exactly(void **state)
{
    (void)state;
    static uint16_t halves[0x7c00];
    for (size_t bits = 0; bits < AF_COUNT(halves); bits++)
        halves[bits] = (uint16_t)bits;
    uint8_t *results =
        transformed(halves, ANNFEED_FLOAT16, AF_COUNT(halves),
                    (af_transform){.scale = 1, .output = {.dtype = ANNFEED_FLOAT32}});
    for (unsigned bits = 0; bits < AF_COUNT(halves); bits++)
        assert_near(result_at(results, ANNFEED_FLOAT32, bits), magnitude_of(bits, ANNFEED_FLOAT16),
                    0);
    free(results);
}

static void check_type_and_count(annfeed_dtype dtype, int64_t count)
{
    const double tolerances[] = {0x1.01p-11, 0x1.01p-8, 3 * FLT_EPSILON, 2 * DBL_EPSILON};
    double numbers[MAX_COUNT];
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += numbers[i] = (double)draw_below(dtype == ANNFEED_BOOL ? 2 : 128);
    uint8_t *values = drawn_bytes((size_t)count * annfeed_dtype_size(dtype));
    af_cast(numbers, ANNFEED_FLOAT64, values, dtype, count);
    assert_near(af_sum(values, dtype, count), total, 0);
    for (size_t output = 0; output < AF_COUNT(OUTPUTS); output++) {
        af_transform transform = {.scale = draw_below(2) ? 0.37 : 1,
                                  .log1p = draw_below(2),
                                  .output = {OUTPUTS[output], .streaming = draw_below(2)}};
        uint8_t *results = transformed(values, dtype, count, transform);
        for (int64_t i = 0; i < count; i++) {
            double scaled = numbers[i] * transform.scale;
            assert_near(result_at(results, OUTPUTS[output], i),
                        transform.log1p ? log1p(scaled) : scaled, tolerances[output]);
        }
        free(results);
    }
    free(values);
}

static void every_real_type_is_summed_and_transformed_at_every_length(void **state)
{
    (void)state;
    for (annfeed_dtype dtype = ANNFEED_BOOL; dtype < ANNFEED_COMPLEX64; dtype++) {
        for (size_t i = 0; i < AF_COUNT(COUNTS); i++)
            check_type_and_count(dtype, COUNTS[i]);
    }
}

static void a_sum_of_float32_loses_no_small_value_beside_a_large_one(void **state)
{
    (void)state;
    float values[MAX_COUNT] = {0x1p40F};
    for (size_t i = 1; i < MAX_COUNT; i++)
        values[i] = 1;
    assert_near(af_sum(values, ANNFEED_FLOAT32, MAX_COUNT), 0x1p40 + MAX_COUNT - 1, 0);
}

static void a_scale_that_float32_cannot_hold_still_applies(void **state)
{
    (void)state;
    const double scales[] = {0x1p140, 0x1p-160};
    const float values[][2] = {{0x1p-130F, 0}, {0x1p120F, 0}};
    for (size_t i = 0; i < AF_COUNT(scales); i++) {
        float results[2];
        af_transform_values(
            values[i], ANNFEED_FLOAT32, 2,
            &(af_transform){.scale = scales[i], .output = {.dtype = ANNFEED_FLOAT32}}, results);
        assert_near(results[0], values[i][0] * scales[i], 0);
        assert_near(results[1], 0, 0);
    }
}

/* A set may take another way for counts, and leave it when it meets too many other values. */
static void a_result_does_not_depend_on_the_values_beside_it(void **state)
{
    (void)state;
    const float others[] = {16, 17, 0.5F, 15.5F, -0.F, -0.5F, -1, -3, 0x1p32F, 1e-40F, INFINITY};
    af_transform transform = {.scale = 0.37, .log1p = true, .output = {.dtype = ANNFEED_FLOAT32}};
    for (size_t one_in = 1; one_in <= 256; one_in *= 2) {
        float values[MAX_COUNT], alone;
        for (size_t i = 0; i < MAX_COUNT; i++)
            values[i] =
                draw_below(one_in) ? (float)draw_below(16) : others[draw_below(AF_COUNT(others))];
        uint8_t *results = transformed(values, ANNFEED_FLOAT32, MAX_COUNT, transform);
        for (size_t i = 0; i < MAX_COUNT; i++) {
            af_transform_values(values + i, ANNFEED_FLOAT32, 1, &transform, &alone);
            assert_memory_equal(results + i * sizeof alone, &alone, sizeof alone);
        }
        free(results);
    }
}

/* The checksum is of what x86-64 gives. It changes where a compiler fuses a product with a sum. */
static void log1p_gives_the_same_bits_on_every_architecture(void **state)
{
    (void)state;
    float values[MAX_COUNT];
    for (size_t i = 0; i < MAX_COUNT; i++)
        values[i] = (float)i;
    uint8_t *results = transformed(
        values, ANNFEED_FLOAT32, MAX_COUNT,
        (af_transform){.scale = 0.37, .log1p = true, .output = {.dtype = ANNFEED_FLOAT32}});
    assert_int_equal(af_crc32c(0, (af_bytes){results, sizeof values}), 0xcdbac14f);
    free(results);
}

/* Which of several NaN an operation passes on is the compiler's choice. */
static void assert_same_bits(const uint8_t *first, const uint8_t *second, annfeed_dtype dtype)
{
    size_t size = annfeed_dtype_size(dtype);
    for (int64_t i = 0; i < MAX_COUNT; i++) {
        if (size == 2 || !isnan(result_at(first, dtype, i)) || !isnan(result_at(second, dtype, i)))
            assert_memory_equal(first + (size_t)i * size, second + (size_t)i * size, size);
    }
}

static void each_set_gives_the_bits_of_the_portable_one(void **state)
{
    (void)state;
    const char *own = annfeed_kernels();
    if (strcmp(own, "portable") == 0)
        skip();
    for (int round = 0; round < 800; round++) {
        annfeed_dtype dtype = (annfeed_dtype)draw_below(ANNFEED_COMPLEX64);
        size_t size = annfeed_dtype_size(dtype);
        uint8_t *values = drawn_bytes(MAX_COUNT * size);
        /* In every other round floats are positive and finite, which is the fast path. */
        for (size_t i = 1; i <= MAX_COUNT && round % 2; i++)
            values[i * size - 1] &= 0x3f;
        af_transform transform = {
            .scale = draw_below(2) ? 1 : 1e4 / (double)(1 + draw_below(50000)),
            .log1p = draw_below(2),
            .output = {OUTPUTS[draw_below(AF_COUNT(OUTPUTS))], .streaming = draw_below(2)}};
        uint8_t *results[2];
        double sums[2];
        for (int set = 0; set < 2; set++) {
            assert_true(af_use_kernels(set ? own : "portable"));
            results[set] = transformed(values, dtype, MAX_COUNT, transform);
            sums[set] = af_sum(values, dtype, MAX_COUNT);
        }
        assert_same_bits(results[0], results[1], transform.output.dtype);
        assert_near(sums[0], sums[1], 0);
        free(results[0]);
        free(results[1]);
        free(values);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(log1p_is_within_two_units_of_libm_from_minus_one_to_the_largest_float),
        cmocka_unit_test(log1p_of_one_unusual_value_is_that_of_libm_and_spares_its_neighbours),
        cmocka_unit_test(half_floats_round_to_nearest_and_ties_to_even),
        cmocka_unit_test(a_value_that_is_rounded_to_infinity_is_reported),
        cmocka_unit_test(every_float16_widens_exactly),
        cmocka_unit_test(every_real_type_is_summed_and_transformed_at_every_length),
        cmocka_unit_test(a_sum_of_float32_loses_no_small_value_beside_a_large_one),
        cmocka_unit_test(a_scale_that_float32_cannot_hold_still_applies),
        cmocka_unit_test(a_result_does_not_depend_on_the_values_beside_it),
        cmocka_unit_test(log1p_gives_the_same_bits_on_every_architecture),
        cmocka_unit_test(each_set_gives_the_bits_of_the_portable_one),
    };
    return run_with_each_kernel_set(tests, AF_COUNT(tests));
}
