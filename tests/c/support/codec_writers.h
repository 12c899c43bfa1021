/* Encoders for every codec, through the codec's own library where it has one, and checks of what
 * the decoder makes of a chunk. Every buffer returned is the caller's, and of exactly its size. */
#ifndef TESTS_SUPPORT_CODEC_WRITERS_H
#define TESTS_SUPPORT_CODEC_WRITERS_H

#include "codec/codec.h"
#include "support/kernel_sets.h"

/* Literals and matches of all lengths and distances. */
af_buffer compressible_bytes(size_t size);

/* Fletcher-32 takes at least one byte. */
af_buffer write_codec(af_codec codec, af_bytes plain);
af_buffer write_chain(const af_codec_chain *chain, uint32_t skipped, af_bytes plain);

/* Decode a chunk whole, or as spans of the items before `end`. On success, assert that the result
 * is `expected`, unless its data is NULL; then every byte is just read. */
annfeed_status decode_and_compare(const af_encoded *chunk, af_bytes expected);
annfeed_status spans_and_compare(const af_encoded *chunk, annfeed_dtype dtype, int64_t end,
                                 af_bytes expected);

/* The message of their last failure. */
const char *decode_failure(void);

#define ANY_BYTES ((af_bytes){NULL, 0})

#endif
