#include "base/random.h"

#include <sys/random.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/system.h"

void af_shuffle(uint64_t key, int64_t *items, int64_t count)
{
    for (int64_t i = count - 1; i > 0; i--) {
        int64_t other = af_random_below(key, (uint64_t)i, i + 1);
        int64_t item = items[i];
        items[i] = items[other];
        items[other] = item;
    }
}

/* A Feistel network over the next power of two, applied again until the value is in range. Narrow
 * networks mix poorly, hence the floor on the width. The rotation makes every value exactly as
 * likely at every place, whatever the network does. */
enum {
    MIN_BITS = 8
};

af_permutation af_permutation_make(uint64_t key, int64_t size)
{
    int bits = MIN_BITS;
    while (bits < 63 && ((int64_t)1 << bits) < size)
        bits++;
    af_permutation permutation = {
        .size = size,
        .rotation = af_random_below(key, AF_PERMUTATION_ROUNDS, size),
        .low_bits = bits / 2,
        .high_bits = bits - bits / 2,
    };
    for (int round = 0; round < AF_PERMUTATION_ROUNDS; round++)
        permutation.keys[round] = af_random(key, (uint64_t)round);
    return permutation;
}

/* Each round is its own inverse. */
static uint64_t apply_round(const af_permutation *permutation, int round, uint64_t value)
{
    uint64_t low = value & (((uint64_t)1 << permutation->low_bits) - 1);
    uint64_t high = value >> permutation->low_bits;
    uint64_t key = permutation->keys[round];
    if (round % 2)
        return value ^ (af_mix(key + high) >> (64 - permutation->low_bits));
    return value ^ (af_mix(key + low) >> (64 - permutation->high_bits) << permutation->low_bits);
}

int64_t af_permute(const af_permutation *permutation, int64_t value)
{
    uint64_t size = (uint64_t)permutation->size;
    uint64_t state = (uint64_t)value;
    do {
        for (int round = 0; round < AF_PERMUTATION_ROUNDS; round++)
            state = apply_round(permutation, round, state);
    } while (state >= size);
    state += (uint64_t)permutation->rotation;
    return (int64_t)(state >= size ? state - size : state);
}

int64_t af_unpermute(const af_permutation *permutation, int64_t value)
{
    value -= permutation->rotation;
    uint64_t state = (uint64_t)(value < 0 ? value + permutation->size : value);
    do {
        for (int round = AF_PERMUTATION_ROUNDS - 1; round >= 0; round--)
            state = apply_round(permutation, round, state);
    } while (state >= (uint64_t)permutation->size);
    return (int64_t)state;
}

uint64_t af_hash(uint64_t key, af_bytes bytes)
{
    uint64_t hash = af_random(key, bytes.size);
    size_t at = 0;
    for (; at + 8 <= bytes.size; at += 8)
        hash = af_mix(hash ^ af_load64(bytes.data + at));
    uint64_t tail = 0;
    for (; at < bytes.size; at++)
        tail = tail << 8 | bytes.data[at];
    return af_mix(hash ^ tail);
}

uint64_t af_fresh_seed(void)
{
    uint64_t bits;
    if (getentropy(&bits, sizeof bits) != 0)
        bits = af_random((uint64_t)getpid(), (uint64_t)af_nanoseconds());
    return bits >> 11;
}
