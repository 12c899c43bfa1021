/* Writes one matrix or data frame of unknown length, a block at a time. */
#ifndef AF_SHUFFLE_STREAM_ELEMENT_WRITER_H
#define AF_SHUFFLE_STREAM_ELEMENT_WRITER_H

#include "anndata/write/metadata.h"
#include "annfeed/row_stream.h"

typedef struct af_element_writer af_element_writer;

/* Borrows `path`, and takes the element's form from its first block, which it does not write. What
 * a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_element_writer_open(af_destination to, const char *path,
                                                  const annfeed_row_block *first,
                                                  af_element_writer **writer, annfeed_error *error);
AF_MUST_USE annfeed_status af_element_writer_extend(af_element_writer *writer,
                                                    const annfeed_row_block *block,
                                                    annfeed_error *error);
AF_MUST_USE annfeed_status af_element_writer_finish(af_element_writer *writer,
                                                    annfeed_error *error);
void af_element_writer_free(af_element_writer *writer);

#endif
