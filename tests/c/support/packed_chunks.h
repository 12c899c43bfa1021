/* Packed chunks put together bit by bit from docs/internals/packed.md, with choices that the writer
 * never makes. */
#ifndef TESTS_SUPPORT_PACKED_CHUNKS_H
#define TESTS_SUPPORT_PACKED_CHUNKS_H

#include "support/kernel_sets.h"

enum {
    LANES_UINT16,
    LANES_INT16,
    LANES_INT32,
};

enum {
    ANY_WIDTH = -1
};

/* All segments are alike. All that this leaves open is drawn. */
typedef struct {
    annfeed_dtype dtype;
    size_t count;
    int lanes;
    int width; /* of every block; with method 2, its code */
    bool has_gaps;
    size_t patches; /* long ones, and short ones or pairs of them */
    bool is_older;  /* method 1 */
} packed_design;

/* Both are the caller's, and of exactly their size. */
typedef struct {
    af_buffer chunk;
    af_buffer items;
} packed_example;

packed_example build_packed(packed_design design);
void packed_example_free(packed_example *example);

/* Sets an item of any type to a whole number, which integers wrap. */
void set_number(annfeed_dtype dtype, uint8_t *items, size_t at, int64_t number);

#endif
