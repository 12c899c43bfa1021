/* Conversions and sums that tell when a type cannot hold the result. */
#include <math.h>

#include "kernel/internal.h"

#define BLOCK 256

/* Doubles cannot tell the largest integers apart, so those are converted back instead. */
static bool comes_back(const uint8_t *source, annfeed_dtype from, const uint8_t *target,
                       annfeed_dtype to)
{
    uint8_t back[AF_MAX_ITEM_SIZE];
    af_cast(target, to, back, from, 1);
    return memcmp(back, source, annfeed_dtype_size(from)) == 0;
}

static void check_block(const uint8_t *source, annfeed_dtype from, const uint8_t *target,
                        annfeed_dtype to, int64_t count, af_cast_check *check)
{
    double before[BLOCK];
    double after[BLOCK];
    af_cast(source, from, before, ANNFEED_FLOAT64, count);
    af_cast(target, to, after, ANNFEED_FLOAT64, count);
    bool is_whole = af_dtype_is_integer(from);
    bool rounds = check->may_round && !is_whole && af_dtype_has_nan(to);
    for (int64_t i = 0; i < count; i++) {
        bool fits = (rounds && isfinite(after[i])) || before[i] == after[i] || isnan(after[i]);
        if (fits && is_whole && fabs(before[i]) >= 0x1p53)
            fits = comes_back(source + (size_t)i * annfeed_dtype_size(from), from,
                              target + (size_t)i * annfeed_dtype_size(to), to);
        if (!fits) {
            check->failed = true;
            check->misfit = before[i];
            return;
        }
    }
}

void af_check_cast(const void *source, annfeed_dtype from, const void *target, annfeed_dtype to,
                   int64_t count, af_cast_check *check)
{
    for (int64_t done = 0; done < count && !check->failed; done += BLOCK)
        check_block((const uint8_t *)source + (size_t)done * annfeed_dtype_size(from), from,
                    (const uint8_t *)target + (size_t)done * annfeed_dtype_size(to), to,
                    af_min(BLOCK, count - done), check);
}

/* Floats are added as doubles, which have enough spare bits that rounding twice changes nothing. */
static bool add_floats(annfeed_dtype dtype, void *sum, const void *item)
{
    double a[2];
    double b[2];
    double result[2];
    af_cast(sum, dtype, a, ANNFEED_COMPLEX128, 1);
    af_cast(item, dtype, b, ANNFEED_COMPLEX128, 1);
    af_cast((double[]){a[0] + b[0], a[1] + b[1]}, ANNFEED_COMPLEX128, sum, dtype, 1);
    af_cast(sum, dtype, result, ANNFEED_COMPLEX128, 1);
    bool fits = true;
    for (int i = 0; i < 2; i++)
        fits &= !isinf(result[i]) || isinf(a[i]) || isinf(b[i]);
    return fits;
}

static bool add_integers(annfeed_dtype dtype, void *sum, const void *item)
{
    uint64_t a;
    uint64_t b;
    uint64_t result;
    af_cast(sum, dtype, &a, ANNFEED_UINT64, 1);
    af_cast(item, dtype, &b, ANNFEED_UINT64, 1);
    af_cast(&(uint64_t){a + b}, ANNFEED_UINT64, sum, dtype, 1);
    af_cast(sum, dtype, &result, ANNFEED_UINT64, 1);
    /* A sum that has wrapped has moved the wrong way. */
    return af_dtype_kind(dtype) == 'i' ? ((int64_t)result < (int64_t)a) == ((int64_t)b < 0)
                                       : result >= a;
}

bool af_add_item(annfeed_dtype dtype, void *sum, const void *item)
{
    if (dtype != ANNFEED_FLOAT32)
        return af_dtype_has_nan(dtype) ? add_floats(dtype, sum, item)
                                       : add_integers(dtype, sum, item);
    float a;
    float b;
    memcpy(&a, sum, sizeof a);
    memcpy(&b, item, sizeof b);
    memcpy(sum, &(float){a + b}, sizeof a);
    return !isinf(a + b) || isinf(a) || isinf(b);
}
