/* What the kernels that turn a row into tokens work on. */
#ifndef AF_KERNEL_TOKENS_H
#define AF_KERNEL_TOKENS_H

#include "kernel/row.h"

enum {
    AF_SORT_LEVELS = 3,
    AF_MAX_SORTED = 1 << 24,
    AF_TOKEN_SLACK = 64, /* items beyond its count that each array must have room for */
};

/* A row's expressed genes. */
typedef struct {
    size_t count;
    uint32_t *columns;
    uint32_t *ids;
    double *amounts; /* as stored */
} af_expressed;

/* Items are compared by their numbers in the first array, then in the second, and so on. */
typedef struct {
    const uint32_t *levels[AF_SORT_LEVELS];
} af_sort_by;

/* The place of each low count of each gene, in the order of them all. A count that it lacks has the
 * place `count`, which lands just past the end of its row. */
typedef struct {
    /* One that is lacking; that of 1 in each column, which most values need; and then the others.
     */
    uint32_t *places;
    uint32_t *starts; /* for each column and the end, the entry before that of its count 2 */
    uint32_t count;
} af_rank_table;

/* The room that ordering a row by such a table needs. */
typedef struct {
    uint32_t *counts; /* the row's; they are overwritten */
    uint64_t *marks;  /* a word for every 64 places, and one more */
    uint32_t *before; /* as many */
    uint32_t *others; /* gets the genes whose counts are not in the table */
} af_rank_room;

#endif
