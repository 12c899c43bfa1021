/* Loops over a row's genes: plain C, which each set compiles with its own instructions. */
#ifndef AF_KERNEL_TOKENS_LOOPS_H
#define AF_KERNEL_TOKENS_LOOPS_H

#include <float.h>

#include "kernel/internal.h"

AF_SPECIALISED void af_keep_expressed(bool is_dense, bool is_double, const af_sparse_row *row,
                                      const int32_t *id_of, af_expressed *genes)
{
    const int32_t *indices = row->indices;
    const void *values = row->values;
    af_expressed kept = *genes;
    size_t count = 0;
    for (size_t i = 0, length = (size_t)row->length; i < length; i++) {
        uint32_t column = is_dense ? (uint32_t)i : (uint32_t)indices[i];
        int32_t id = id_of[column];
        double amount = is_double ? ((const double *)values)[i] : ((const float *)values)[i];
        uint64_t bits;
        memcpy(&bits, &amount, sizeof bits);
        kept.columns[count] = column;
        kept.ids[count] = (uint32_t)id;
        kept.amounts[count] = amount;
        count += (size_t)(id >= 0) & (size_t)(bits << 1 != 0);
    }
    genes->count = count;
}

AF_SPECIALISED void af_take_expressed(const af_sparse_row *row, const int32_t *id_of,
                                      af_expressed *genes)
{
    bool is_double = row->dtype == ANNFEED_FLOAT64;
    if (row->indices && !is_double)
        af_keep_expressed(false, false, row, id_of, genes);
    else
        af_keep_expressed(!row->indices, is_double, row, id_of, genes);
}

AF_SPECIALISED bool af_round_amounts(const double *restrict amounts, size_t count,
                                     float *restrict values)
{
    uint32_t highest = 0; /* as bits, so that negative numbers and NaN are high */
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)amounts[i];
        uint32_t bits = af_load32(&values[i]);
        highest = bits > highest ? bits : highest;
    }
    return highest <= af_load32(&(float){FLT_MAX});
}

/* The bits of positive doubles order as they do. */
AF_SPECIALISED void af_falling_keys(const af_expressed *genes, const double *restrict divisors,
                                    uint32_t *restrict high, uint32_t *restrict low)
{
    const double *amounts = genes->amounts;
    const int32_t *columns = (const int32_t *)genes->columns;
    for (size_t i = 0, count = genes->count; i < count; i++) {
        double key = divisors ? amounts[i] / divisors[columns[i]] : amounts[i];
        uint64_t bits;
        memcpy(&bits, &key, sizeof bits);
        high[i] = (uint32_t)(~bits >> 32);
        low[i] = (uint32_t)~bits;
    }
}

AF_SPECIALISED uint32_t af_to_whole(const double *restrict amounts, size_t count, uint32_t limit,
                                    uint32_t *restrict whole)
{
    /* Adding this leaves a whole number in the low bits, and rounds any other. */
    const double shift = 0x1p52;
    uint64_t stray = 0;
    uint32_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        double moved = amounts[i] + shift;
        uint64_t bits;
        memcpy(&bits, &moved, sizeof bits);
        whole[i] = (uint32_t)bits;
        stray |= (uint64_t)(moved - shift != amounts[i]) | (uint64_t)(amounts[i] > limit);
        highest = whole[i] > highest ? whole[i] : highest;
    }
    return stray ? 0 : highest;
}

#endif
