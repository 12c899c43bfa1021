/* Encodes chunks. The same input always gives the same bytes, whatever the CPU. */
#ifndef AF_CODEC_ENCODER_H
#define AF_CODEC_ENCODER_H

#include "codec/codec.h"

typedef struct {
    af_codec_kind kind; /* blosc, zstd, gzip, crc32c, or packed as the first step on numbers */
    int level;
    bool checksum; /* zstd */
    /* Blosc only. */
    char compressor[16];
    int shuffle;       /* 0 none, 1 bytes, 2 bits */
    size_t block_size; /* 0: automatic */
    bool zeros_only;   /* it is enough to leave out the byte planes that are all zero */
} af_encoding_step;

/* In the order they are applied. */
typedef struct {
    af_encoding_step steps[AF_MAX_CODECS];
    int count;
} af_encoding;

#define AF_BLOSC_LZ4                                                                               \
    ((af_encoding_step){AF_CODEC_BLOSC, .level = 3, .compressor = "lz4", .shuffle = 1})
#define AF_CRC32C ((af_encoding_step){.kind = AF_CODEC_CRC32C})

/* The size of the items that Blosc shuffles. */
static inline size_t af_blosc_type_size(annfeed_dtype dtype)
{
    return dtype == ANNFEED_STRING ? 1 : annfeed_dtype_size(dtype);
}

/* What undoes an encoding. */
af_codec_chain af_encoding_chain(const af_encoding *encoding);

/* One thread's contexts and scratch memory, which stays below twice the largest chunk. */
typedef struct af_encoder af_encoder;

AF_MUST_USE annfeed_status af_encoder_create(af_encoder **encoder, annfeed_error *error);
void af_encoder_free(af_encoder *encoder);

/* Where the thread may keep a buffer for output between uses. The encoder only frees it. */
af_buffer *af_encoder_spare(af_encoder *encoder);

/* Appends the encoded chunk, whose items are of that type, to `output`. */
AF_MUST_USE annfeed_status af_encode(af_encoder *encoder, const af_encoding *encoding,
                                     af_bytes chunk, annfeed_dtype dtype, af_buffer *output,
                                     annfeed_error *error);

#endif
