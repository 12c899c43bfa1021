/* Bytes in, bytes out. Input is untrusted: damage is ANNFEED_ERROR_CORRUPT, with a message that
 * gives the codec and the cause, for the caller to prefix. */
#ifndef AF_CODEC_CODEC_H
#define AF_CODEC_CODEC_H

#include "base/arithmetic.h"
#include "base/memory.h"
#include "kernel/kernel.h"

#define AF_MAX_CODECS 8
#define AF_MAX_CHUNK_BYTES (2 * AF_GIB) /* decoded */
#define AF_SIZE_UNKNOWN SIZE_MAX

typedef enum {
    AF_CODEC_BLOSC,
    AF_CODEC_ZSTD,
    AF_CODEC_GZIP,
    AF_CODEC_ZLIB,     /* also what HDF5 calls gzip */
    AF_CODEC_LZ4,      /* numcodecs' framing */
    AF_CODEC_LZ4_HDF5, /* the framing of HDF5 filter 32004 */
    AF_CODEC_LZF,
    AF_CODEC_SHUFFLE,
    AF_CODEC_CRC32C,     /* appended, little-endian */
    AF_CODEC_FLETCHER32, /* appended, as HDF5 does */
    AF_CODEC_PACKED,
    AF_CODEC_BLOSC2,      /* a contiguous frame, as in HDF5 filter 32026 */
    AF_CODEC_BITSHUFFLE,  /* HDF5 filter 32008, which may also compress */
    AF_CODEC_SCALEOFFSET, /* HDF5 filter 6 */
    AF_CODEC_ASTYPE,      /* this and those below turn each number into another */
    AF_CODEC_DELTA,
    AF_CODEC_SCALE,
} af_codec_kind;

typedef struct {
    af_codec_kind kind;
    size_t item_size;      /* the shuffles and scaleoffset only */
    uint32_t block_items;  /* bitshuffle and scaleoffset, as their settings give it */
    uint32_t compressor;   /* bitshuffle */
    annfeed_dtype decoded; /* these for the codecs that take numbers */
    annfeed_dtype encoded;
    double scale;
    double offset;
    uint64_t fill; /* these three for scaleoffset */
    bool has_fill;
    bool big_endian;
} af_codec;

/* From the first five of the HDF5 filter's settings, with 0 for any that is absent. */
static inline af_codec af_bitshuffle_codec(const unsigned *settings)
{
    return (af_codec){.kind = AF_CODEC_BITSHUFFLE,
                      .item_size = settings[2],
                      .block_items = settings[3],
                      .compressor = settings[4]};
}

/* From the first ten. False if they are not for numbers of that type. */
bool af_scaleoffset_codec(const unsigned *settings, annfeed_dtype dtype, af_codec *codec);

static inline bool af_codec_takes_numbers(af_codec_kind kind)
{
    return kind >= AF_CODEC_ASTYPE;
}

/* In the order the writer applied them. */
typedef struct {
    af_codec steps[AF_MAX_CODECS];
    int count;
} af_codec_chain;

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

/* CRC-32C (Castagnoli). Start with 0, or continue from an earlier result. */
uint32_t af_crc32c(uint32_t crc, af_bytes bytes);

#endif
