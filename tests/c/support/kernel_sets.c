#include "support/kernel_sets.h"

#include "base/random.h"

static uint64_t draws;

int run_with_each_kernel_set(const struct CMUnitTest *tests, size_t count)
{
    int failures = 0;
    for (size_t i = 0; af_kernel_set_at(i); i++) {
        af_kernels = af_kernel_set_at(i);
        draws = 0;
        failures += _cmocka_run_group_tests(af_kernels->name, tests, count, NULL, NULL);
    }
    return failures;
}

uint64_t draw_bits(void)
{
    return af_random(1, draws++);
}

size_t draw_below(size_t bound)
{
    return (size_t)af_random_below(1, draws++, (int64_t)bound);
}

static uint8_t *exact_block(size_t size)
{
    uint8_t *block = malloc(af_max_size(size, 1));
    if (!block)
        abort();
    return block;
}

uint8_t *drawn_bytes(size_t size)
{
    uint8_t *bytes = exact_block(size);
    for (size_t i = 0; i < size; i += sizeof(uint64_t))
        memcpy(bytes + i, &(uint64_t){draw_bits()}, af_min_size(sizeof(uint64_t), size - i));
    return bytes;
}

uint8_t *exact_copy(const void *bytes, size_t size)
{
    return memcpy(exact_block(size), bytes, size);
}
