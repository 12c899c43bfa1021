/* What the kernels that turn a row into tokens work on. */
#ifndef AF_KERNEL_TOKENS_H
#define AF_KERNEL_TOKENS_H

#include "kernel/row.h"

enum {
    AF_SORT_LEVELS = 3,
    AF_DIRECT_COUNTS = 3, /* that a rank table has an entry for in every column */
    AF_MAX_SORTED = 1 << 24,
    AF_TOKEN_SLACK = 64, /* items beyond its count that each array must have room for */
};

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

/* A place is a bit in a row of words, here in the form that takes the fewest instructions. */
typedef struct {
    uint32_t id; /* AF_NOT_TABLED for a count that the table lacks */
    uint16_t word;
    uint16_t later_bits; /* in that word */
} af_rank_entry;

#define AF_NOT_TABLED UINT32_MAX

/* The place of each low count of each gene, in the order of them all. A count that it lacks has the
 * place `count`, which lands just past the end of its row. */
typedef struct {
    /* First one that is lacking; those of each
     * direct count, which most values are, by column; and then the others. */
    af_rank_entry *entries;
    uint32_t *starts;     /* for each column and the end, the entry before its others */
    const int32_t *id_of; /* for each column, or -1 */
    uint32_t width;
    uint32_t count;
} af_rank_table;

/* A row of counts, and where it goes once such a table has ranked it. */
typedef struct {
    size_t length;
    const uint32_t *columns; /* none comes twice */
    const uint16_t *counts;
    const float *values;
    int64_t *ranked_ids;
    float *ranked_values;
    uint32_t *others; /* gets the genes whose counts are above the table's */
    size_t other_count;
    af_sparse_row next; /* is only prefetched, and may be empty */
    /* Room. */
    uint32_t *numbers;
    af_rank_entry *entries;
    uint64_t *marks;  /* a word for every 64 places, and one more */
    uint32_t *before; /* as many */
} af_ranking;

#endif
