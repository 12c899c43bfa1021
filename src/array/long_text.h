/* A chunk of strings has a fixed count of them, but no bound on their size. Where the cache
 * has a budget, one with much text is never held whole: only its offsets are, and the
 * strings that are wanted are read through them. */
#ifndef AF_ARRAY_LONG_TEXT_H
#define AF_ARRAY_LONG_TEXT_H

#include "array/reader.h"

/* Gives where each of the chunk's first `count` strings starts among them, and the last ends.
 * Leaves `offsets` empty if the chunk is to be read whole. */
AF_MUST_USE annfeed_status af_long_text_measure(af_reader *reader, const af_array *array,
                                                int64_t chunk, int64_t count, af_buffer *offsets,
                                                annfeed_error *error);

/* Appends `count` strings of such a chunk, from `first` on. */
AF_MUST_USE annfeed_status af_long_text_read(af_reader *reader, const af_array *array,
                                             int64_t chunk, const int64_t *offsets, int64_t first,
                                             int64_t count, af_values *strings,
                                             annfeed_error *error);

#endif
