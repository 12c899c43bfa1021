/* Applies a chain of codecs, first step first. */
#include "codec/encoder.h"

#include <blosc.h>
#include <libdeflate.h>
#include <zstd.h>

#include "codec/blosc/blosc_frame.h"

struct af_encoder {
    ZSTD_CCtx *zstd;
    struct libdeflate_compressor *deflate;
    int deflate_level;
    af_buffer planes;
    af_buffer between; /* what one compressor made, while the next works on it */
    af_buffer spare;
};

af_codec_chain af_encoding_chain(const af_encoding *encoding)
{
    af_codec_chain chain = {.count = encoding->count};
    for (int i = 0; i < encoding->count; i++)
        chain.steps[i].kind = encoding->steps[i].kind;
    return chain;
}

annfeed_status af_encoder_create(af_encoder **encoder, annfeed_error *error)
{
    return AF_NEW(*encoder, 1, error);
}

void af_encoder_free(af_encoder *encoder)
{
    if (!encoder)
        return;
    ZSTD_freeCCtx(encoder->zstd);
    libdeflate_free_compressor(encoder->deflate);
    af_buffer_free(&encoder->planes);
    af_buffer_free(&encoder->between);
    af_buffer_free(&encoder->spare);
    free(encoder);
}

af_buffer *af_encoder_spare(af_encoder *encoder)
{
    return &encoder->spare;
}

/* Makes room after the buffer's contents, and leaves its size. */
static annfeed_status reserve(af_buffer *output, size_t room, annfeed_error *error)
{
    AF_TRY(af_buffer_resize(output, output->size + room, error));
    output->size -= room;
    return ANNFEED_OK;
}

static bool is_shuffled_lz4(const af_encoding_step *step)
{
    return strcmp(step->compressor, BLOSC_LZ4_COMPNAME) == 0 && step->shuffle == BLOSC_SHUFFLE &&
           step->level > 0 && step->block_size == 0;
}

static annfeed_status append_blosc(af_encoder *encoder, const af_encoding_step *step,
                                   af_bytes input, size_t item_size, af_buffer *output,
                                   annfeed_error *error)
{
    size_t room = input.size + BLOSC_MAX_OVERHEAD;
    AF_TRY(reserve(output, room, error));
    if (is_shuffled_lz4(step) && af_blosc_can_write(input, item_size))
        return af_blosc_write(input, item_size, step->zeros_only, &encoder->planes, output, error);
    int size = blosc_compress_ctx(step->level, step->shuffle, item_size, input.size, input.data,
                                  output->data + output->size, room, step->compressor,
                                  step->block_size, 1);
    if (size <= 0)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "blosc cannot compress with %s at level %d; choose another compressor",
                       step->compressor, step->level);
    output->size += (size_t)size;
    return ANNFEED_OK;
}

static annfeed_status append_zstd(af_encoder *encoder, const af_encoding_step *step, af_bytes input,
                                  af_buffer *output, annfeed_error *error)
{
    if (!encoder->zstd)
        AF_TRY(AF_KEEP(encoder->zstd, ZSTD_createCCtx(), error));
    size_t room = ZSTD_compressBound(input.size);
    AF_TRY(reserve(output, room, error));
    ZSTD_CCtx_reset(encoder->zstd, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_compressionLevel, step->level);
    ZSTD_CCtx_setParameter(encoder->zstd, ZSTD_c_checksumFlag, step->checksum);
    size_t size =
        ZSTD_compress2(encoder->zstd, output->data + output->size, room, input.data, input.size);
    if (ZSTD_isError(size)) /* with that much room, only an allocation can fail */
        return af_fail(error, ANNFEED_ERROR_MEMORY, "zstd: %s", ZSTD_getErrorName(size));
    output->size += size;
    return ANNFEED_OK;
}

static annfeed_status append_gzip(af_encoder *encoder, int level, af_bytes input, af_buffer *output,
                                  annfeed_error *error)
{
    if (!encoder->deflate || encoder->deflate_level != level) {
        libdeflate_free_compressor(encoder->deflate);
        encoder->deflate_level = level;
        AF_TRY(AF_KEEP(encoder->deflate, libdeflate_alloc_compressor(level), error));
    }
    size_t room = libdeflate_gzip_compress_bound(encoder->deflate, input.size);
    AF_TRY(reserve(output, room, error));
    output->size += libdeflate_gzip_compress(encoder->deflate, input.data, input.size,
                                             output->data + output->size, room);
    return ANNFEED_OK;
}

static annfeed_status append_compressed(af_encoder *encoder, const af_encoding_step *step,
                                        af_bytes input, annfeed_dtype dtype, af_buffer *output,
                                        annfeed_error *error)
{
    if (step->kind == AF_CODEC_BLOSC)
        return append_blosc(encoder, step, input, af_blosc_type_size(dtype), output, error);
    if (step->kind == AF_CODEC_PACKED)
        return af_packed_write(input, dtype, &encoder->planes, output, error);
    if (step->kind == AF_CODEC_ZSTD)
        return append_zstd(encoder, step, input, output, error);
    return append_gzip(encoder, step->level, input, output, error);
}

/* Encodes further what the output holds from `start` on. */
static annfeed_status apply_step(af_encoder *encoder, const af_encoding_step *step,
                                 annfeed_dtype dtype, af_buffer *output, size_t start,
                                 annfeed_error *error)
{
    af_bytes so_far = {output->data + start, output->size - start};
    if (step->kind == AF_CODEC_CRC32C) {
        uint32_t checksum = af_crc32c(0, so_far);
        return af_buffer_append(output, &checksum, sizeof checksum, error);
    }
    AF_TRY(af_scratch_resize(&encoder->between, so_far.size, error));
    memcpy(encoder->between.data, so_far.data, so_far.size);
    output->size = start;
    return append_compressed(encoder, step, af_buffer_bytes(&encoder->between), dtype, output,
                             error);
}

annfeed_status af_encode(af_encoder *encoder, const af_encoding *encoding, af_bytes chunk,
                         annfeed_dtype dtype, af_buffer *output, annfeed_error *error)
{
    if (encoding->count > 0 && chunk.size > BLOSC_MAX_BUFFERSIZE)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "a chunk of %zu bytes is too large to be read back; choose fewer rows in a "
                       "chunk",
                       chunk.size);
    size_t start = output->size;
    bool compresses_first = encoding->count > 0 && encoding->steps[0].kind != AF_CODEC_CRC32C;
    AF_TRY(compresses_first
               ? append_compressed(encoder, &encoding->steps[0], chunk, dtype, output, error)
               : af_buffer_append(output, chunk.data, chunk.size, error));
    for (int i = compresses_first; i < encoding->count; i++)
        AF_TRY(apply_step(encoder, &encoding->steps[i], dtype, output, start, error));
    return ANNFEED_OK;
}
