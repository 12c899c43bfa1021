#include "sampler/chunk_order.h"

#include "base/arithmetic.h"

af_chunk_order af_chunk_order_make(uint64_t key, int64_t count, int64_t chunk_size,
                                   int64_t rotation)
{
    af_permutation chunks = af_permutation_make(key, af_divide_up(count, chunk_size));
    return (af_chunk_order){count, chunk_size, rotation, chunks,
                            af_unpermute(&chunks, chunks.size - 1)};
}

af_neighbours af_chunk_order_at(const af_chunk_order *order, int64_t position, int64_t most)
{
    int64_t size = order->chunk_size;
    int64_t shortfall = order->chunks.size * size - order->count;
    if (position >= (order->short_slot + 1) * size - shortfall)
        position += shortfall;
    int64_t slot = position / size;
    int64_t offset = position % size;
    return (af_neighbours){
        order->rotation + af_permute(&order->chunks, slot) * size + offset,
        af_min(most, size - offset - (slot == order->short_slot ? shortfall : 0))};
}
