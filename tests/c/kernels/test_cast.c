/* af_cast against the compiler's conversions through long double, which is wide enough. */
#include <float.h>
#include <math.h>

#include "support/kernel_sets.h"

#define COUNT 600 /* more than two of af_cast's blocks */
#define HALF_INFINITY 0x7c00

typedef union {
    uint8_t bytes[AF_MAX_ITEM_SIZE];
    uint64_t bits;
    float floats[2];
    double doubles[2];
} number;

static long double half_magnitude(unsigned half)
{
    unsigned exponent = half >> 10;
    return ldexpl(half % 1024 + (exponent ? 1024 : 0), (int)(exponent ? exponent : 1) - 25);
}

static long double half_value(unsigned half)
{
    unsigned rest = half & INT16_MAX;
    long double value = rest < HALF_INFINITY    ? half_magnitude(rest)
                        : rest == HALF_INFINITY ? INFINITY
                                                : NAN;
    return half == rest ? value : -value;
}

/* By bisection over all halves. */
static long double nearest_half(long double value)
{
    unsigned half = 0;
    for (unsigned step = 1 << 14; step > 0; step /= 2) {
        unsigned next = half + step;
        long double midpoint = (half_magnitude(next - 1) + half_magnitude(next)) / 2;
        bool reaches = fabsl(value) > midpoint || (fabsl(value) == midpoint && next % 2 == 0);
        half = next <= HALF_INFINITY && reaches ? next : half;
    }
    return isnan(value) ? value : copysignl(half_value(half), value);
}

static number number_at(const uint8_t *items, annfeed_dtype dtype, size_t index)
{
    number item = {{0}};
    memcpy(item.bytes, items + index * annfeed_dtype_size(dtype), annfeed_dtype_size(dtype));
    return item;
}

/* Part 0 is the real part, and 1 the imaginary. */
static long double part_of(number item, annfeed_dtype dtype, int part)
{
    if (dtype == ANNFEED_FLOAT32 || dtype == ANNFEED_COMPLEX64)
        return item.floats[part];
    if (dtype == ANNFEED_FLOAT64 || dtype == ANNFEED_COMPLEX128)
        return item.doubles[part];
    if (part == 1)
        return 0;
    if (dtype == ANNFEED_FLOAT16)
        return half_value((unsigned)item.bits);
    if (dtype == ANNFEED_BOOL)
        return item.bits != 0;
    int bits = 8 * (int)annfeed_dtype_size(dtype);
    bool negative = af_dtype_kind(dtype) == 'i' && item.bits >> (bits - 1);
    return (long double)item.bits - (negative ? ldexpl(1, bits) : 0);
}

static long double rounded(long double value, annfeed_dtype dtype)
{
    if (dtype == ANNFEED_FLOAT16)
        return nearest_half(value);
    return dtype == ANNFEED_FLOAT32 || dtype == ANNFEED_COMPLEX64 ? (float)value : (double)value;
}

static void assert_same_value(long double a, long double b)
{
    assert_true(isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b));
}

static void assert_converted(number input, annfeed_dtype from, number output, annfeed_dtype to)
{
    /* On Apple's processors a long double is a double, and no reference for the widest integers. */
    if (LDBL_MANT_DIG < 64 && af_dtype_is_integer(from) && input.bits >> DBL_MANT_DIG)
        return;
    long double real = part_of(input, from, 0);
    if (to == ANNFEED_BOOL) {
        assert_int_equal(output.bits, real != 0 || part_of(input, from, 1) != 0);
    } else if (af_dtype_is_integer(to)) {
        if (!(real >= -0x1p63L && real < 0x1p64L))
            return; /* any result will do */
        uint64_t wrapped = real < 0 ? (uint64_t)(int64_t)real : (uint64_t)real;
        assert_memory_equal(output.bytes, &wrapped, annfeed_dtype_size(to));
    } else {
        for (int part = 0; part < (af_dtype_kind(to) == 'c' ? 2 : 1); part++)
            assert_same_value(part_of(output, to, part), rounded(part_of(input, from, part), to));
    }
}

/* Random bits, but for edge values at the start and everyday values after them. */
static uint8_t *make_inputs(annfeed_dtype dtype)
{
    static const double edges[] = {0,      -0.0,    1,      -1,      0.5,   127,      128,
                                   255,    256,     65504,  65520,   1e-8,  0x1p31,   0x1p32,
                                   0x1p63, -0x1p63, 0x1p64, 0x1p-24, 1e300, INFINITY, NAN};
    double values[COUNT / 2];
    for (size_t i = 0; i < AF_COUNT(values); i++)
        values[i] = i < AF_COUNT(edges) ? edges[i] : ((double)draw_below(2000000) - 1e6) / 64;
    uint8_t *inputs = drawn_bytes(1 + COUNT * annfeed_dtype_size(dtype));
    af_cast(values, ANNFEED_FLOAT64, inputs + 1, dtype, AF_COUNT(values));
    return inputs;
}

static void every_pair_of_types_converts_as_c_does(void **state)
{
    (void)state;
    for (annfeed_dtype from = ANNFEED_BOOL; from < ANNFEED_STRING; from++) {
        uint8_t *unaligned = make_inputs(from);
        const uint8_t *inputs = unaligned + 1;
        for (annfeed_dtype to = ANNFEED_BOOL; to < ANNFEED_STRING; to++) {
            uint8_t *outputs = drawn_bytes(COUNT * annfeed_dtype_size(to));
            af_cast(inputs, from, outputs, to, COUNT);
            if (from == to)
                assert_memory_equal(outputs, inputs, COUNT * annfeed_dtype_size(to));
            for (size_t i = 0; from != to && i < COUNT; i++)
                assert_converted(number_at(inputs, from, i), from, number_at(outputs, to, i), to);
            free(outputs);
        }
        free(unaligned);
    }
}

static unsigned to_half(double value)
{
    uint16_t half;
    af_cast(&value, ANNFEED_FLOAT64, &half, ANNFEED_FLOAT16, 1);
    return half;
}

static void every_half_widens_exactly_and_comes_back(void **state)
{
    (void)state;
    for (unsigned half = 0; half <= UINT16_MAX; half++) {
        float value;
        af_cast(&(uint16_t){(uint16_t)half}, ANNFEED_FLOAT16, &value, ANNFEED_FLOAT32, 1);
        assert_same_value(value, half_value(half));
        assert_same_value(half_value(to_half(value)), value);
    }
}

static void halves_round_to_nearest_with_ties_to_even(void **state)
{
    (void)state;
    for (unsigned half = 0; half < HALF_INFINITY; half++) {
        double midpoint = (double)(half_magnitude(half) + half_magnitude(half + 1)) / 2;
        assert_int_equal(to_half(nextafter(midpoint, 0)), half);
        assert_int_equal(to_half(midpoint), half + half % 2);
        assert_int_equal(to_half(nextafter(midpoint, INFINITY)), half + 1);
    }
}

static void large_integers_are_rounded_once(void **state)
{
    (void)state;
    int64_t just_above_a_tie = ((int64_t)1 << 60) + ((int64_t)1 << 36) + 1;
    float value;
    af_cast(&just_above_a_tie, ANNFEED_INT64, &value, ANNFEED_FLOAT32, 1);
    assert_true(value == 0x1p60F + 0x1p37F);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pair_of_types_converts_as_c_does),
        cmocka_unit_test(every_half_widens_exactly_and_comes_back),
        cmocka_unit_test(halves_round_to_nearest_with_ties_to_even),
        cmocka_unit_test(large_integers_are_rounded_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
