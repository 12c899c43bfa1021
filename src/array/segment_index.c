#include "array/segment_index.h"

#include "base/arithmetic.h"
#include "base/cache.h"

enum {
    SIZES_A_WORD = sizeof(uint64_t) / sizeof(uint16_t),
    WORDS = AF_USUAL_SEGMENTS / SIZES_A_WORD,
};

/* No size is 0, so a word of 0 has not been written yet. */
typedef struct af_segment_sizes {
    _Atomic uint64_t words[WORDS];
} sizes;

static atomic_size_t bytes_of_all;

bool af_segment_index_get(const af_segment_index *index, int64_t chunk, int64_t segments,
                          uint8_t *table)
{
    sizes *chunks = atomic_load_explicit(&index->chunks, memory_order_acquire);
    if (!chunks || segments > AF_USUAL_SEGMENTS)
        return false;
    size_t end = 0;
    for (int64_t i = 0; i < segments; i += SIZES_A_WORD) {
        uint64_t word =
            atomic_load_explicit(&chunks[chunk].words[i / SIZES_A_WORD], memory_order_relaxed);
        if (word == 0)
            return false;
#pragma GCC unroll 4
        for (int64_t at = i; at < af_min(i + SIZES_A_WORD, segments); at++, word >>= 16) {
            end += (uint16_t)word;
            af_store32(table + at * AF_PACKED_END_BYTES, end);
        }
    }
    return true;
}

/* A caller with a budget of its own, such as a shuffle, reads each chunk only once. */
static sizes *make_room(af_segment_index *index, int64_t chunk_count)
{
    uint64_t limit = af_cache_room(af_cache_in_use());
    if (af_cache_in_use()->budget != SIZE_MAX || (uint64_t)chunk_count > limit / sizeof(sizes))
        return NULL;
    size_t bytes = (size_t)chunk_count * sizeof(sizes);
    if (bytes_of_all + bytes > limit)
        return NULL;
    sizes *made = af_allocate((size_t)chunk_count, sizeof *made);
    sizes *other = NULL;
    if (!made || !atomic_compare_exchange_strong(&index->chunks, &other, made)) {
        free(made);
        return other;
    }
    bytes_of_all += index->bytes = bytes;
    return made;
}

void af_segment_index_put(af_segment_index *index, int64_t chunk_count, int64_t chunk,
                          int64_t segments, const uint8_t *table)
{
    uint16_t held[AF_USUAL_SEGMENTS];
    memset(held, UINT8_MAX, sizeof held);
    for (uint32_t i = 0, start = 0; i < segments; start += held[i++]) {
        uint32_t size = af_load32(table + (size_t)i * AF_PACKED_END_BYTES) - start;
        if (i == AF_USUAL_SEGMENTS || size == 0 || size > UINT16_MAX)
            return;
        held[i] = (uint16_t)size;
    }
    sizes *chunks = index->chunks;
    chunks = chunks ? chunks : make_room(index, chunk_count);
    for (size_t i = 0; chunks && i < WORDS; i++)
        atomic_store_explicit(&chunks[chunk].words[i], af_load64(held + SIZES_A_WORD * i),
                              memory_order_relaxed);
}

void af_segment_index_prefetch(const af_segment_index *index, int64_t chunk)
{
    const sizes *chunks = atomic_load_explicit(&index->chunks, memory_order_relaxed);
    if (chunks) {
        __builtin_prefetch(chunks[chunk].words);
        __builtin_prefetch(chunks[chunk].words + WORDS - 1);
    }
}

void af_segment_index_free(af_segment_index *index)
{
    bytes_of_all -= index->bytes;
    free(index->chunks);
}
