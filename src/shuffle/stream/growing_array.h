/* Cuts an array of unknown length into chunks, whatever the blocks that it comes in. */
#ifndef AF_SHUFFLE_STREAM_GROWING_ARRAY_H
#define AF_SHUFFLE_STREAM_GROWING_ARRAY_H

#include "shuffle/stream/chunk_keeper.h"

/* The zero value can be freed. */
typedef struct {
    af_chunk_keeper *keeper;
    af_stream_node *node; /* with its form set, but for the rows so far */
    af_buffer unfinished; /* the last chunk */
} af_growing_array;

/* The items are those of so many rows. */
AF_MUST_USE annfeed_status af_growing_array_append(af_growing_array *array,
                                                   const annfeed_values *items, int64_t rows,
                                                   bool is_resident, annfeed_error *error);
AF_MUST_USE annfeed_status af_growing_array_finish(af_growing_array *array, annfeed_error *error);
void af_growing_array_free(af_growing_array *array);

#endif
