#include "kernel/layout/layout.h"

#include "kernel/internal.h"

enum {
    STRIP_ITEMS = 16 /* of a turned grid, so that the lines which they lie in stay in the cache */
};

AF_SPECIALISED void copy_strips(size_t size, af_grid grid, int64_t spacing, uint8_t *target)
{
    int64_t strip = llabs(grid.step_right) > llabs(grid.step_down) ? STRIP_ITEMS : grid.width;
    for (int64_t left = 0; left < grid.width; left += strip) {
        for (int64_t y = 0, end = af_min(left + strip, grid.width); y < grid.height; y++) {
            for (int64_t x = left; x < end; x++)
                memcpy(target + (y * grid.width + x) * spacing * (int64_t)size,
                       grid.first + (y * grid.step_down + x * grid.step_right) * (int64_t)size,
                       size);
        }
    }
}

void af_copy_grid(const af_grid *grid, int64_t spacing, uint8_t *target)
{
    int64_t size = (int64_t)grid->item_size;
    if (spacing == 1 && grid->step_right == 1) {
        for (int64_t y = 0; y < grid->height; y++)
            memcpy(target + y * grid->width * size, grid->first + y * grid->step_down * size,
                   (size_t)(grid->width * size));
    } else if (spacing > 1 || !af_kernels->try_copy_grid ||
               !af_kernels->try_copy_grid(grid, target)) {
        AF_WITH_ITEM_SIZE(grid->item_size, copy_strips, *grid, spacing, target);
    }
}

void af_spread_bits_portable(const uint8_t *bits, size_t count, uint8_t *booleans)
{
    for (size_t i = 0; i < count; i++)
        booleans[i] = bits[i / 8] >> i % 8 & 1;
}
