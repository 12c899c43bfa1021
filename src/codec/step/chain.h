/* Which codecs a chunk went through, and with what settings. */
#ifndef AF_CODEC_STEP_CHAIN_H
#define AF_CODEC_STEP_CHAIN_H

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

static inline bool af_codec_takes_numbers(af_codec_kind kind)
{
    return kind >= AF_CODEC_ASTYPE;
}

/* In the order the writer applied them. */
typedef struct {
    af_codec steps[AF_MAX_CODECS];
    int count;
} af_codec_chain;

#endif
