/* zstd, gzip and zlib: the codecs whose libraries keep a context. */
#include <libdeflate.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "codec/compressors/compressors.h"

void af_contexts_free(af_contexts *contexts)
{
    ZSTD_freeDCtx(contexts->zstd);
    libdeflate_free_decompressor(contexts->deflate);
    af_buffer_free(&contexts->block);
    af_buffer_free(&contexts->padded);
    af_buffer_free(&contexts->offsets);
}

af_expand_result af_expand_zstd(af_contexts *contexts, af_bytes stream, uint8_t *target,
                                size_t *size)
{
    if (stream.size == 0) /* which the library would take for a run of no frames */
        return AF_EXPAND_DAMAGED;
    if (!contexts->zstd)
        contexts->zstd = ZSTD_createDCtx();
    if (!contexts->zstd)
        return AF_EXPAND_NO_MEMORY;
    *size = ZSTD_decompressDCtx(contexts->zstd, target, *size, stream.data, stream.size);
    if (!ZSTD_isError(*size))
        return AF_EXPANDED;
    return ZSTD_getErrorCode(*size) == ZSTD_error_dstSize_tooSmall ? AF_EXPAND_NEEDS_ROOM
                                                                   : AF_EXPAND_DAMAGED;
}

annfeed_status af_undo_zstd(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    /* A lone frame that states its size settles it. */
    unsigned long long stated = ZSTD_getFrameContentSize(bytes->data, bytes->size);
    af_step settled = *step;
    if (stated != ZSTD_CONTENTSIZE_UNKNOWN && stated != ZSTD_CONTENTSIZE_ERROR &&
        ZSTD_findFrameCompressedSize(bytes->data, bytes->size) == bytes->size) {
        AF_TRY(af_step_check_size(step, stated, error));
        settled.size = (af_size_rule){(size_t)stated, true};
    }
    return af_step_expand(&settled, af_expand_zstd, bytes, error);
}

static bool has_deflate(af_contexts *contexts)
{
    if (!contexts->deflate)
        contexts->deflate = libdeflate_alloc_decompressor();
    return contexts->deflate != NULL;
}

static af_expand_result deflate_result(enum libdeflate_result result)
{
    if (result == LIBDEFLATE_SUCCESS)
        return AF_EXPANDED;
    return result == LIBDEFLATE_INSUFFICIENT_SPACE ? AF_EXPAND_NEEDS_ROOM : AF_EXPAND_DAMAGED;
}

af_expand_result af_expand_zlib(af_contexts *contexts, af_bytes stream, uint8_t *target,
                                size_t *size)
{
    if (!has_deflate(contexts))
        return AF_EXPAND_NO_MEMORY;
    return deflate_result(libdeflate_zlib_decompress(contexts->deflate, stream.data, stream.size,
                                                     target, *size, size));
}

/* One or more members, each perhaps padded with zeros. */
af_expand_result af_expand_gzip(af_contexts *contexts, af_bytes stream, uint8_t *target,
                                size_t *size)
{
    if (!has_deflate(contexts))
        return AF_EXPAND_NO_MEMORY;
    size_t total = 0;
    do {
        size_t read = 0;
        size_t written = 0;
        af_expand_result result = deflate_result(
            libdeflate_gzip_decompress_ex(contexts->deflate, stream.data, stream.size,
                                          target + total, *size - total, &read, &written));
        if (result != AF_EXPANDED)
            return result;
        while (read < stream.size && stream.data[read] == 0)
            read++;
        af_take(&stream, read);
        total += written;
    } while (stream.size > 0);
    *size = total;
    return AF_EXPANDED;
}
