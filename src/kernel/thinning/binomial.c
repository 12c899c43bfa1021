#include "kernel/thinning/binomial.h"

#include <math.h>

enum {
    LEAST_MEAN_FOR_REJECTION = 10,
};

/* More than k of n stay if more than k of the first n - 1 do, or just k of them and the last. */
void af_tabulate_binomial_portable(af_binomial *binomial, double chance)
{
    uint64_t factor = af_chance_factor(chance);
    binomial->chance = chance;
    for (size_t n = 1; n < AF_TABLED_COUNTS; n++) {
        const uint32_t *before = binomial->more_than[n - 1];
        for (size_t k = 0; k < n; k++) {
            uint32_t just_k = (k > 0 ? before[k - 1] : INT32_MAX) - before[k];
            binomial->more_than[n][k] = before[k] + (uint32_t)(just_k * factor >> 32);
        }
    }
    af_fill_corner(binomial);
}

size_t af_thin_portable(af_thinning_block *block)
{
    size_t left = 0;
    for (size_t at = 0; at < block->count; at++)
        left += !af_thin_value(block, at, af_column_draw(block->key, (uint32_t)block->columns[at]),
                               left, af_look_up_binomial);
    return left;
}

/* Above 0 and below 1. */
static double uniform(uint64_t key, uint64_t position)
{
    return ((double)(af_random(key, position) >> 12) + 0.5) * 0x1p-52;
}

/* Steps from one that stays to the next. */
static double draw_by_gaps(double n, double p, uint64_t key)
{
    double passed = 0;
    for (uint64_t staying = 0;; staying++) {
        passed += ceil(log(uniform(key, staying)) / log1p(-p));
        if (passed > n)
            return (double)staying;
    }
}

/* What Stirling's formula for the logarithm of k! lacks. */
static double stirling_error(double k)
{
    double x = k + 1, square = x * x;
    if (k >= 10)
        return (1. / 12 - (1. / 360 - 1. / 1260 / square) / square) / x;
    double factorial = 1;
    for (int i = 2; i <= (int)k; i++)
        factorial *= i;
    return log(factorial / sqrt(2 * M_PI)) - (k + 0.5) * log(x) + x;
}

/* The logarithm of the chance of k over that of m. */
static double log_chance_ratio(double n, double p, double k, double m)
{
    return (m + 0.5) * log1p((m - k) / (k + 1)) + (n - m + 0.5) * log1p((k - m) / (n - k + 1)) +
           (k - m) * log(p * (n - k + 1) / ((1 - p) * (k + 1))) + stirling_error(m) +
           stirling_error(n - m) - stirling_error(k) - stirling_error(n - k);
}

/* The transformed rejection method BTRS (Hoermann, 1993), for p up to a half. */
static double draw_by_rejection(double n, double p, uint64_t key)
{
    double spread = sqrt(n * p * (1 - p)), mode = floor((n + 1) * p);
    double b = 1.15 + 2.53 * spread, a = -0.0873 + 0.0248 * b + 0.01 * p;
    for (uint64_t position = 0;; position += 2) {
        double u = uniform(key, position) - 0.5, v = uniform(key, position + 1);
        double margin = 0.5 - fabs(u), k = floor((2 * a / margin + b) * u + n * p + 0.5);
        if (k < 0 || k > n)
            continue;
        if (margin >= 0.07 && v <= 0.92 - 4.2 / b)
            return k;
        double height = v * (2.83 + 5.1 / b) * spread / (a / (margin * margin) + b);
        if (log(height) <= log_chance_ratio(n, p, k, mode))
            return k;
    }
}

int64_t af_draw_binomial(const af_binomial *binomial, int64_t count, uint64_t key, int64_t column)
{
    if (count < AF_COUNTS_IN_PIECES)
        return af_draw_in_pieces(binomial, (uint32_t)count, key, (uint32_t)column,
                                 af_column_draw(key, (uint32_t)column), af_look_up_binomial);
    key = af_random(key, (uint64_t)column);
    bool counts_leaving = binomial->chance > 0.5;
    double n = (double)count, p = counts_leaving ? 1 - binomial->chance : binomial->chance;
    double drawn =
        n * p < LEAST_MEAN_FOR_REJECTION ? draw_by_gaps(n, p, key) : draw_by_rejection(n, p, key);
    return counts_leaving ? count - (int64_t)drawn : (int64_t)drawn;
}
