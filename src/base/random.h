/* Counter-based randomness: every draw is a pure function of a key and a position, so any thread
 * or process can compute any part of a random order. Changing a result here changes what a seed
 * means to users. */
#ifndef AF_BASE_RANDOM_H
#define AF_BASE_RANDOM_H

#include "base/memory.h"

/* The SplitMix64 finaliser, a bijection. */
static inline uint64_t af_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

/* 64 random bits, which also serve as the key of an independent stream. */
static inline uint64_t af_random(uint64_t key, uint64_t position)
{
    return af_mix(key ^ af_mix((position + 1) * 0x9e3779b97f4a7c15U));
}

/* Uniform in [0, bound), to within bound / 2^64. */
static inline int64_t af_random_below(uint64_t key, uint64_t position, int64_t bound)
{
    __extension__ typedef unsigned __int128 wide;
    return (int64_t)(((wide)af_random(key, position) * (uint64_t)bound) >> 64);
}

/* Puts the items in a uniformly random order. */
void af_shuffle(uint64_t key, int64_t *items, int64_t count);

#define AF_PERMUTATION_ROUNDS 8

/* A random permutation of [0, size) that takes no memory. */
typedef struct {
    int64_t size;
    int64_t rotation;
    int low_bits;
    int high_bits;
    uint64_t keys[AF_PERMUTATION_ROUNDS];
} af_permutation;

af_permutation af_permutation_make(uint64_t key, int64_t size);

/* The preshuffler's. With the row count in the key, an append with the same seed is a new draw. */
static inline af_permutation af_row_permutation(uint64_t seed, int64_t rows)
{
    return af_permutation_make(af_random(af_mix(seed), (uint64_t)rows), rows);
}

int64_t af_permute(const af_permutation *permutation, int64_t value);
int64_t af_unpermute(const af_permutation *permutation, int64_t value);

/* For hash tables and fingerprints; not proof against an adversary. */
uint64_t af_hash(uint64_t key, af_bytes bytes);

/* From the system, and small enough for every reader of JSON. */
uint64_t af_fresh_seed(void);

#endif
