/* Reads one chunk at a time, as spans of items. A reader belongs to one thread, and holds all the
 * scratch memory that reading needs. Messages do not name the array or the chunk. */
#ifndef AF_ARRAY_READER_H
#define AF_ARRAY_READER_H

#include <stdatomic.h>

#include "array/chunk_stream.h"
#include "store/ranges.h"

/* The zero value is ready. */
typedef struct {
    af_read_tally tally;
    af_ranges *fetched; /* looked in before the store is asked; or NULL */
    af_span span;       /* the result of af_reader_seek */

    /* For the functions built on a reader. */
    af_ranges prefetched; /* see af_prefetch */
    af_buffer prefetched_bytes;
    af_buffer pieces;
    size_t unconverted_bytes; /* of rows that are read to be converted; 0 for a default */
    af_buffer unconverted_rows;
    af_buffer unconverted_targets;
    af_buffer sorting;
    af_buffer wide_rows; /* on their way to being narrowed */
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

/* Sets reader->place, in place of the open chunk. */
AF_MUST_USE annfeed_status af_reader_locate(af_reader *reader, const af_array *array, int64_t chunk,
                                            annfeed_error *error);

/* Finds out whether a chunk is all fill value, and decodes nothing. This one names them both. */
AF_MUST_USE annfeed_status af_reader_probe(af_reader *reader, const af_array *array, int64_t chunk,
                                           bool *is_absent, annfeed_error *error);

/* Opens a chunk of numbers. No item from `end` on will be asked for. */
AF_MUST_USE annfeed_status af_reader_open(af_reader *reader, const af_array *array, int64_t chunk,
                                          int64_t end, annfeed_error *error);

/* Makes reader->span hold `item`. Where there is a choice, it reads no further than `until`. */
AF_MUST_USE annfeed_status af_reader_seek(af_reader *reader, int64_t item, int64_t until,
                                          annfeed_error *error);

/* All of a chunk's decoded bytes, until the reader's next call; none if it is absent. */
AF_MUST_USE annfeed_status af_reader_decode(af_reader *reader, const af_array *array, int64_t chunk,
                                            af_bytes *decoded, annfeed_error *error);

/* Appends the first `count` strings of a chunk. */
AF_MUST_USE annfeed_status af_reader_strings(af_reader *reader, const af_array *array,
                                             int64_t chunk, int64_t count, af_values *strings,
                                             annfeed_error *error);

#endif
