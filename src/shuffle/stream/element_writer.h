/* Adds one matrix or data frame of unknown length to a stream's tree, a block at a time. */
#ifndef AF_SHUFFLE_STREAM_ELEMENT_WRITER_H
#define AF_SHUFFLE_STREAM_ELEMENT_WRITER_H

#include "annfeed/row_stream.h"
#include "shuffle/stream/chunk_keeper.h"

typedef struct af_element_writer af_element_writer;

/* Its texts are borrowed. */
typedef struct {
    af_stream_tree *tree;
    af_chunk_keeper *keeper;
    const char *path;
    const char *group; /* these two make up the path */
    const char *name;
} af_element_place;

/* Takes the element's form from its first block, which it does not write. What a failed call
 * leaves must be freed. */
AF_MUST_USE annfeed_status af_element_writer_open(af_element_place place,
                                                  const annfeed_row_block *first,
                                                  af_element_writer **writer, annfeed_error *error);
AF_MUST_USE annfeed_status af_element_writer_extend(af_element_writer *writer,
                                                    const annfeed_row_block *block,
                                                    annfeed_error *error);
AF_MUST_USE annfeed_status af_element_writer_finish(af_element_writer *writer,
                                                    annfeed_error *error);
void af_element_writer_free(af_element_writer *writer);

#endif
