/* What the kernels that turn a row into tokens work on. */
#ifndef AF_KERNEL_TOKENS_H
#define AF_KERNEL_TOKENS_H

#include "kernel/row.h"

enum {
    AF_SORT_LEVELS = 3,
    AF_DIRECT_COUNTS = 3, /* that a rank table has an entry for in every column */
    AF_COUNTING_TABLES = 4,
    AF_RANGE_SHIFT = 16, /* a range of bins is the lowest, and above that how many there are */
    AF_MAX_SORTED = 1 << 24,
    AF_TOKEN_SLACK = 64, /* items beyond its count that each array must have room for */
};

/* Uniform in [0, bound), to within bound / 2^32. */
static inline uint32_t af_scale_draw(uint32_t number, uint32_t bound)
{
    return (uint32_t)((uint64_t)number * bound >> 32);
}

/* A row's expressed genes. */
typedef struct {
    size_t count;
    uint32_t *columns;
    uint32_t *ids;
    double *amounts;    /* as stored */
    af_sparse_row next; /* is only prefetched, and may be empty */
} af_expressed;

/* Items are compared by their numbers in the first array, then in the second, and so on. */
typedef struct {
    const uint32_t *levels[AF_SORT_LEVELS];
} af_sort_by;

/* The place of each low count of each gene, in the order of them all. A count that it lacks has the
 * place `count`. */
typedef struct {
    /* By entry: first one that is lacking; those of each direct count, which most values are, by
     * column; and then the others. */
    uint32_t *places;
    uint32_t *starts;     /* for each column and the end, the entry before its others */
    uint32_t *tokens;     /* by place: the id, and above it the count */
    const int32_t *id_of; /* for each column, or -1 */
    uint32_t width;
    uint32_t count;
    int id_bits;
} af_rank_table;

/* A row of counts, and where it goes once such a table has ranked it. */
typedef struct {
    size_t length;
    const uint32_t *columns; /* none comes twice */
    const uint16_t *counts;
    int64_t *ranked_ids;
    float *ranked_counts;
    uint32_t *others; /* gets the genes whose counts are above the table's */
    size_t other_count;
    af_sparse_row next; /* is only prefetched, and may be empty */
    /* Room. */
    uint32_t *places;
    uint32_t *sorted;
    uint64_t *marks; /* a bit for every place, and one more */
    uint32_t *spare; /* for each gene, or each word of the marks */
} af_ranking;

#endif
