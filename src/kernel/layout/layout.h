/* Kernels that only move items about. */
#ifndef AF_KERNEL_LAYOUT_LAYOUT_H
#define AF_KERNEL_LAYOUT_LAYOUT_H

#include "kernel/set.h"

/* A grid within an array. Steps count items, and may be negative. */
struct af_grid {
    const uint8_t *first;
    size_t item_size;
    int64_t height;
    int64_t width;
    int64_t step_down;
    int64_t step_right;
};

/* Writes its items line by line, each `spacing` items after the last. */
void af_copy_grid(const af_grid *grid, int64_t spacing, uint8_t *target);

#endif
