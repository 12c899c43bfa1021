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

#endif
