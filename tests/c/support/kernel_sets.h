/* For tests that must hold with the portable kernels and with each set of this processor's own. */
#ifndef TESTS_SUPPORT_KERNEL_SETS_H
#define TESTS_SUPPORT_KERNEL_SETS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "kernel/set.h"

/* Runs the tests with each set that this CPU has, on the same draws; returns the failures. */
int run_with_each_kernel_set(const struct CMUnitTest *tests, size_t count);

/* Seeded draws. */
uint64_t draw_bits(void);
size_t draw_below(size_t bound);

/* Heap blocks of exactly `size` bytes, so that a sanitizer sees any access past them. */
uint8_t *drawn_bytes(size_t size);
uint8_t *exact_copy(const void *bytes, size_t size);

#endif
