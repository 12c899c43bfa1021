/* Reads one chunk at a time, as spans of items. A reader belongs to one thread, and holds all the
 * scratch memory that reading needs. Messages do not name the array or the chunk. */
#ifndef AF_ARRAY_READER_H
#define AF_ARRAY_READER_H

#include <stdatomic.h>

#include "array/chunk_stream.h"
#include "store/ranges.h"

/* What other threads read of a matrix's arrays at the same time; see shared_chunk.h. */
typedef struct {
    const af_array *arrays[2];
    bool are_kept;   /* their decoded chunks stay for as long as they do */
    af_cache *cache; /* else this takes those that a neighbour needs too */
    int64_t before;  /* on the first axis, the last that one neighbour reads, or -1 */
    int64_t after;   /* the first that the other does, or INT64_MAX */
} af_sharing;

enum {
    AF_SEGMENT_ROOMS = 8
};

/* Keeps some segments of a packed chunk while the reader goes on to other chunks. */
typedef struct {
    af_packed_chunk packed;
    af_buffer table;
    af_buffer stored;
} af_segment_room;

/* The zero value is ready. */
typedef struct {
    af_read_tally tally;
    af_ranges *fetched;        /* looked in before the store is asked; or NULL */
    const af_sharing *sharing; /* or NULL */
    af_buffer *held_chunks;    /* see af_gather; or NULL */
    af_span span;              /* the result of af_reader_seek */

    /* For the functions built on a reader. */
    af_ranges prefetched; /* see af_prefetch */
    af_buffer prefetched_bytes;
    af_buffer pieces;
    af_buffer positions;
    size_t unconverted_bytes; /* of rows that are read to be converted; 0 for a default */
    af_buffer unconverted_rows;
    af_buffer unconverted_targets;
    af_buffer sorting;
    af_buffer wide_rows; /* on their way to being narrowed */
    af_buffer sunk_slots;
    af_buffer sunk_rows; /* see count_sink.h */
    af_values gathered;
    af_values converted;
    af_chunk_stream *streams[AF_CHUNK_STREAMS];

    /* The open chunk. */
    const af_array *array;
    af_chunk_place place;
    enum {
        AF_READ_FILL,
        AF_READ_RAW,
        AF_READ_SPANS,
        AF_READ_WHOLE
    } method;
    bool reads_indices; /* its spans go to af_copy_indices alone; opening a chunk clears it */
    af_decoder *decoder;
    af_buffer stored;
    af_buffer rearranged;
    af_packed_chunk packed; /* see segments.h */
    af_buffer packed_head;
    af_segment_room segment_rooms[AF_SEGMENT_ROOMS];
    af_cache_entry *shared; /* holds the items, if another thread may have decoded them */
    af_read_series series;
    atomic_bool abandoned; /* another thread may set it, to fail a long read at its next chunk */
} af_reader;

/* How much of an uncompressed chunk is read at once: small enough to stay in the core's cache. */
#define AF_RAW_READ_BYTES (256 * AF_KIB)

void af_reader_free(af_reader *reader);

/* The items that a chunk decodes to, with any padding. */
int64_t af_stored_items(const af_array *array, int64_t chunk);

/* The same without it, in a one-dimensional array. */
static inline int64_t af_chunk_length(const af_array *array, int64_t chunk)
{
    return af_min(array->chunk_items, array->shape[0] - chunk * array->chunk_items);
}

/* Between these two a reader stays with one array, and saves work from chunk to chunk. What it read
 * counts only if the second, which takes the status so far, succeeds. That one names the array. */
void af_reader_begin_array(af_reader *reader);
AF_MUST_USE annfeed_status af_reader_end_array(af_reader *reader, const af_array *array,
                                               annfeed_status status, annfeed_error *error);

/* Some of the located chunk's stored bytes, until the reader's next call. */
AF_MUST_USE annfeed_status af_reader_bytes(af_reader *reader, uint64_t offset, uint64_t size,
                                           af_bytes *bytes, annfeed_error *error);

/* Sets reader->place, in place of the open chunk. */
AF_MUST_USE annfeed_status af_reader_locate(af_reader *reader, const af_array *array, int64_t chunk,
                                            annfeed_error *error);

/* Finds out whether a chunk is all fill value, and decodes nothing. This one names them both. */
AF_MUST_USE annfeed_status af_reader_probe(af_reader *reader, const af_array *array, int64_t chunk,
                                           bool *is_absent, annfeed_error *error);

/* Opens a chunk of numbers. No item from `end` on will be asked for. */
AF_MUST_USE annfeed_status af_reader_open(af_reader *reader, const af_array *array, int64_t chunk,
                                          int64_t end, annfeed_error *error);

/* The same for the chunk that was located last. */
AF_MUST_USE annfeed_status af_reader_open_located(af_reader *reader, int64_t chunk, int64_t end,
                                                  annfeed_error *error);

/* Makes reader->span hold `item`. Where there is a choice, it reads no further than `until`. */
AF_MUST_USE annfeed_status af_reader_seek(af_reader *reader, int64_t item, int64_t until,
                                          annfeed_error *error);

/* Copies the first `count` items of the open chunk. */
AF_MUST_USE annfeed_status af_reader_copy(af_reader *reader, int64_t count, void *target,
                                          annfeed_error *error);

/* All of a chunk's decoded bytes, until the reader's next call; none if it is absent. */
AF_MUST_USE annfeed_status af_reader_decode(af_reader *reader, const af_array *array, int64_t chunk,
                                            af_bytes *decoded, annfeed_error *error);

/* Appends the first `count` strings of a chunk. */
AF_MUST_USE annfeed_status af_reader_strings(af_reader *reader, const af_array *array,
                                             int64_t chunk, int64_t count, af_values *strings,
                                             annfeed_error *error);

#endif
