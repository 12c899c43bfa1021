/* Remembers where the segments of an array's packed chunks end, in a cache line for each chunk, so
 * that a row costs one read and not two. Threads use it without a lock. All indexes together take
 * at most what the cache may; the arrays that come later read their chunks' heads each time. */
#ifndef AF_ARRAY_SEGMENT_INDEX_H
#define AF_ARRAY_SEGMENT_INDEX_H

#include "codec/packed/packed.h"

/* The zero value is ready. */
typedef struct {
    _Atomic(struct af_segment_sizes *) chunks;
    size_t bytes;
    atomic_bool has_older_chunks; /* whose segments have no checksums */
} af_segment_index;

/* Both take a chunk's table of ends, as it is stored. A longer one than usual is never held. */
bool af_segment_index_get(const af_segment_index *index, int64_t chunk, int64_t segments,
                          uint8_t *table);
void af_segment_index_put(af_segment_index *index, int64_t chunk_count, int64_t chunk,
                          int64_t segments, const uint8_t *table);

/* Says that this chunk is asked for soon. */
void af_segment_index_prefetch(const af_segment_index *index, int64_t chunk);

void af_segment_index_free(af_segment_index *index);

#endif
