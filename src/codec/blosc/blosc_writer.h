/* Writes Blosc 1 frames of byte-shuffled LZ4, which any c-blosc reads, in the form that is
 * quickest to write and to read. */
#ifndef AF_CODEC_BLOSC_BLOSC_WRITER_H
#define AF_CODEC_BLOSC_BLOSC_WRITER_H

#include "codec/step/step.h"

/* Whether the input is whole items, and enough of them for each plane to be a stream. */
bool af_blosc_can_write(af_bytes input, size_t item_size);

/* Appends to `output`, which has room for the input and BLOSC_MAX_OVERHEAD bytes more. */
AF_MUST_USE annfeed_status af_blosc_write(af_bytes input, size_t item_size, bool zeros_only,
                                          af_buffer *scratch, af_buffer *output,
                                          annfeed_error *error);

#endif
