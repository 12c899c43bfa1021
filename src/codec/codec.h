/* Bytes in, bytes out. Input is untrusted: damage is ANNFEED_ERROR_CORRUPT, with a message that
 * gives the codec and the cause, for the caller to prefix. */
#ifndef AF_CODEC_CODEC_H
#define AF_CODEC_CODEC_H

#include "codec/packed/packed.h"

const char *af_codec_name(af_codec_kind kind);

/* Fails with ANNFEED_ERROR_FORMAT when the chain is full. */
AF_MUST_USE annfeed_status af_codec_chain_add(af_codec_chain *chain, af_codec codec,
                                              annfeed_error *error);

/* One stored chunk. */
typedef struct {
    const af_codec_chain *chain;
    uint32_t skipped; /* bit i: step i was not applied to this chunk */
    af_bytes stored;
    size_t decoded_size; /* any other size is damage; AF_SIZE_UNKNOWN for variable-length data */
} af_encoded;

/* One thread's contexts and scratch memory. What it returns points into itself or into the stored
 * bytes, at any alignment, and lasts until its next call. */
typedef struct af_decoder af_decoder;

AF_MUST_USE annfeed_status af_decoder_create(af_decoder **decoder, annfeed_error *error);
void af_decoder_free(af_decoder *decoder);

/* Decodes the whole chunk. */
AF_MUST_USE annfeed_status af_decode(af_decoder *decoder, const af_encoded *chunk,
                                     af_bytes *decoded, annfeed_error *error);

/* The hot path, for a chunk of native numbers. Verifies checksums, but leaves for af_decode_span
 * whatever can be decoded span by span. No item from `end` on will be asked for. The stored
 * bytes must last until the last span is used. */
AF_MUST_USE annfeed_status af_decode_begin(af_decoder *decoder, const af_encoded *chunk,
                                           annfeed_dtype dtype, int64_t end, annfeed_error *error);

/* A span that holds `item`: a cache-sized Blosc block, say, with its shuffle not yet undone. Its
 * type may be a narrower one that holds the same numbers. */
AF_MUST_USE annfeed_status af_decode_span(af_decoder *decoder, int64_t item, af_span *span,
                                          annfeed_error *error);

/* The same for af_copy_indices alone, which can finish the decoding as it writes. */
AF_MUST_USE annfeed_status af_decode_index_span(af_decoder *decoder, int64_t item, af_span *span,
                                                annfeed_error *error);

/* The same for a packed chunk of which the caller has read and checked only some segments. */
AF_MUST_USE annfeed_status af_decode_segments(af_decoder *decoder, const af_packed_chunk *chunk,
                                              int64_t item, int64_t until, bool are_indices,
                                              af_span *span, annfeed_error *error);

#endif
