#include "array/segment_index.h"

#include "base/cache.h"

enum {
    WORDS = AF_USUAL_SEGMENTS * sizeof(uint16_t) / sizeof(uint64_t)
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
    if (!chunks)
        return false;
    uint64_t words[WORDS];
    for (size_t i = 0; i < WORDS; i++) {
        words[i] = atomic_load_explicit(&chunks[chunk].words[i], memory_order_relaxed);
        if (words[i] == 0)
            return false;
    }
    size_t end = 0;
    for (int64_t i = 0; i < segments; i++) {
        end += af_load16((const uint8_t *)words + i * (int64_t)sizeof(uint16_t));
        af_store32(table + i * AF_PACKED_END_BYTES, end);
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
        atomic_store_explicit(&chunks[chunk].words[i], af_load64(held + 4 * i),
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
