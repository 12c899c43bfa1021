/* One step of decoding, as the decoder sees each codec. */
#ifndef AF_CODEC_STEP_STEP_H
#define AF_CODEC_STEP_STEP_H

#include "codec/codec.h"
#include "kernel/set.h"

#define AF_CHECKSUM_BYTES 4
#define AF_DAMAGED_STREAM "the compressed data is damaged or cut short"

/* The libraries' state and scratch memory, each part made on first use. */
typedef struct {
    struct ZSTD_DCtx_s *zstd;
    struct libdeflate_decompressor *deflate;
    af_buffer block;   /* one that is still filtered */
    af_buffer padded;  /* a Blosc 2 chunk that is not yet in C order */
    af_buffer offsets; /* of those chunks */
} af_contexts;

void af_contexts_free(af_contexts *contexts);

/* What a step's output may measure. */
typedef struct {
    size_t limit;
    bool exact; /* it must reach the limit */
} af_size_rule;

typedef struct {
    af_codec codec;
    af_contexts *contexts;
    af_size_rule size;
    af_buffer *output;
} af_step;

/* Replaces `bytes` by their decoded form: a part of them, or the contents of the step's output. */
typedef annfeed_status af_undo(const af_step *step, af_bytes *bytes, annfeed_error *error);

af_undo af_undo_blosc;
af_undo af_undo_blosc2;
af_undo af_undo_zstd;
af_undo af_undo_gzip;
af_undo af_undo_zlib;
af_undo af_undo_lz4;
af_undo af_undo_lz4_hdf5;
af_undo af_undo_lzf;
af_undo af_undo_bitshuffle;
af_undo af_undo_scaleoffset;
af_undo af_undo_byte_shuffle;
af_undo af_undo_crc32c;
af_undo af_undo_fletcher32;
af_undo af_undo_packed;
af_undo af_undo_astype;
af_undo af_undo_delta;
af_undo af_undo_scale;

#define af_step_fail(step, error, cause)                                                           \
    af_fail((error), ANNFEED_ERROR_CORRUPT, "%s: %s", af_codec_name((step)->codec.kind), (cause))

AF_MUST_USE annfeed_status af_step_check_size(const af_step *step, uint64_t size,
                                              annfeed_error *error);

/* Fails if not even the best compression of that kind turns `size` bytes into so few. */
AF_MUST_USE annfeed_status af_step_check_ratio(const af_step *step, af_codec_kind kind,
                                               size_t stored, uint64_t size, annfeed_error *error);

/* Checks a decoded size, and only then gives the step's output that size. */
AF_MUST_USE annfeed_status af_step_reserve(const af_step *step, uint64_t size,
                                           annfeed_error *error);

/* Sets the size without keeping the contents, or taking more memory than that. */
AF_MUST_USE annfeed_status af_scratch_resize(af_buffer *scratch, size_t size, annfeed_error *error);

typedef enum {
    AF_EXPANDED,
    AF_EXPAND_NEEDS_ROOM,
    AF_EXPAND_DAMAGED,
    AF_EXPAND_NO_MEMORY,
} af_expand_result;

/* Decompresses a whole stream. `size` holds the room in `target`, and then the bytes written. */
typedef af_expand_result af_expand(af_contexts *contexts, af_bytes stream, uint8_t *target,
                                   size_t *size);

af_expand af_expand_zstd;
af_expand af_expand_zlib;
af_expand af_expand_blosclz;
af_expand af_expand_lz4; /* only a block that fills the room */

/* Undoes a codec whose streams need not state their size, with more room until there is enough. */
AF_MUST_USE annfeed_status af_step_expand(const af_step *step, af_expand *expand, af_bytes *bytes,
                                          annfeed_error *error);

/* Undoes a stream that must fill `size` bytes exactly. */
AF_MUST_USE annfeed_status af_step_expand_into(const af_step *step, af_expand *expand,
                                               af_bytes stream, uint8_t *target, size_t size,
                                               annfeed_error *error);

/* Whether a stream is the usual LZ4 encoding of `size` zero bytes. */
bool af_lz4_is_zeros(af_bytes stream, size_t size);

/* Writes that stream and returns its size; 0 if the zeros are few or the room is too small. */
size_t af_lz4_write_zeros(size_t size, uint8_t *target, size_t room);

/* Decodes a block's first `size` bytes, which must be all of it if `whole`. False for damage. */
bool af_lz4_decode(af_bytes stream, uint8_t *target, size_t size, bool whole);

/* Sets the planes of a span, which has its dtype, to those of `count` shuffled items. */
void af_point_at_planes(af_span *span, const uint8_t *shuffled, size_t count);

/* Undo the shuffle of bytes or of bits into other memory of the same size. Whatever follows the
 * last item, or for bits the last eight, was not shuffled. The second overwrites `scratch`, also of
 * that size. */
void af_unshuffle_bytes(af_bytes shuffled, size_t item_size, uint8_t *target);
void af_unshuffle_bits(af_bytes shuffled, size_t item_size, uint8_t *scratch, uint8_t *target);

static inline uint32_t af_load_big32(const uint8_t *bytes)
{
    return __builtin_bswap32(af_load32(bytes));
}

static inline uint64_t af_load_big64(const uint8_t *bytes)
{
    return __builtin_bswap64(af_load64(bytes));
}

#endif
