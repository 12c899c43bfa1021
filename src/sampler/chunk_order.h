/* A random order of the numbers below a count that keeps neighbours together: chunks, on a grid
 * that starts at a random number, are permuted. It takes no memory. */
#ifndef AF_SAMPLER_CHUNK_ORDER_H
#define AF_SAMPLER_CHUNK_ORDER_H

#include "base/random.h"

typedef struct {
    int64_t count;
    int64_t chunk_size;
    int64_t rotation; /* where the grid starts */
    af_permutation chunks;
    int64_t short_slot; /* the place of the last chunk, which may be short */
} af_chunk_order;

/* Neighbouring numbers, which wrap round at the count. */
typedef struct {
    int64_t first;
    int64_t count;
} af_neighbours;

af_chunk_order af_chunk_order_make(uint64_t key, int64_t count, int64_t chunk_size,
                                   int64_t rotation);

/* The rest of the chunk at a position of the order, or `most` numbers of it. */
af_neighbours af_chunk_order_at(const af_chunk_order *order, int64_t position, int64_t most);

#endif
