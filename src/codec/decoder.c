/* Undoes a chain of codecs, last step first. */
#include <inttypes.h>

#include "codec/blosc/blosc2.h"
#include "codec/blosc/blosc_frame.h"
#include "codec/codec.h"

typedef enum {
    KEEPS_SIZE,
    APPENDS_CHECKSUM,
    COMPRESSES,
    CONVERTS,
} size_effect;

static const struct {
    const char *name;
    size_effect effect;
    af_undo *undo;
    af_expand *expand; /* in place of `undo`, for a bare stream */
} CODECS[] = {
    [AF_CODEC_BLOSC] = {"blosc", COMPRESSES, .undo = af_undo_blosc},
    [AF_CODEC_ZSTD] = {"zstd", COMPRESSES, .undo = af_undo_zstd},
    [AF_CODEC_GZIP] = {"gzip", COMPRESSES, .expand = af_expand_gzip},
    [AF_CODEC_ZLIB] = {"zlib", COMPRESSES, .expand = af_expand_zlib},
    [AF_CODEC_LZ4] = {"lz4", COMPRESSES, .undo = af_undo_lz4},
    [AF_CODEC_LZ4_HDF5] = {"lz4", COMPRESSES, .undo = af_undo_lz4_hdf5},
    [AF_CODEC_LZF] = {"lzf", COMPRESSES, .expand = af_expand_lzf},
    [AF_CODEC_SHUFFLE] = {"shuffle", KEEPS_SIZE, .undo = af_undo_byte_shuffle},
    [AF_CODEC_CRC32C] = {"crc32c", APPENDS_CHECKSUM, .undo = af_undo_checksum},
    [AF_CODEC_FLETCHER32] = {"fletcher32", APPENDS_CHECKSUM, .undo = af_undo_checksum},
    [AF_CODEC_PACKED] = {"packed", COMPRESSES, .undo = af_undo_packed},
    [AF_CODEC_BLOSC2] = {"blosc2", COMPRESSES, .undo = af_undo_blosc2},
    [AF_CODEC_BITSHUFFLE] = {"bitshuffle", COMPRESSES, .undo = af_undo_bitshuffle},
    [AF_CODEC_SCALEOFFSET] = {"scaleoffset", COMPRESSES, .undo = af_undo_scaleoffset},
    [AF_CODEC_ASTYPE] = {"astype", CONVERTS, .undo = af_undo_astype},
    [AF_CODEC_DELTA] = {"delta", CONVERTS, .undo = af_undo_delta},
    [AF_CODEC_SCALE] = {"fixedscaleoffset", CONVERTS, .undo = af_undo_scale},
};

struct af_decoder {
    af_contexts contexts;
    af_buffer buffers[2]; /* a step writes to the one that does not hold its input */
    /* The chunk that af_decode_begin opened. */
    int64_t end;
    af_span whole;
    enum {
        AT_ONCE, /* otherwise `whole` points at nothing, and the last step is left for each span */
        BY_BLOSC_BLOCK,
        BY_PACKED_SEGMENT,
    } pace;
    af_step last_step;
    af_blosc_frame blosc;
    af_packed_chunk packed;
    af_gaps gaps;
};

/* The steps that remain to be undone on one chunk, and the bytes so far. */
typedef struct {
    af_step steps[AF_MAX_CODECS];
    int count;
    af_bytes bytes;
} progress;

const char *af_codec_name(af_codec_kind kind)
{
    return (size_t)kind < AF_COUNT(CODECS) ? CODECS[kind].name : "unknown";
}

annfeed_status af_codec_chain_add(af_codec_chain *chain, af_codec codec, annfeed_error *error)
{
    if (chain->count == AF_MAX_CODECS)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "more than %d codecs are chained; write the array again with fewer",
                       AF_MAX_CODECS);
    chain->steps[chain->count++] = codec;
    return ANNFEED_OK;
}

annfeed_status af_decoder_create(af_decoder **decoder, annfeed_error *error)
{
    return AF_NEW(*decoder, 1, error);
}

void af_decoder_free(af_decoder *decoder)
{
    if (!decoder)
        return;
    af_contexts_free(&decoder->contexts);
    for (size_t i = 0; i < AF_COUNT(decoder->buffers); i++)
        af_buffer_free(&decoder->buffers[i]);
    free(decoder);
}

static af_size_rule size_after_encoding(af_size_rule size, const af_codec *codec)
{
    size_effect effect = CODECS[codec->kind].effect;
    if (effect == APPENDS_CHECKSUM)
        size.limit += AF_CHECKSUM_BYTES;
    else if (effect == CONVERTS)
        size.limit =
            size.limit / annfeed_dtype_size(codec->decoded) * annfeed_dtype_size(codec->encoded);
    else if (effect == COMPRESSES) /* far more than any compressor adds */
        size = (af_size_rule){.limit = 2 * size.limit + AF_MIB};
    size.limit = af_min_size(size.limit, AF_MAX_CHUNK_BYTES);
    return size;
}

static annfeed_status start(af_decoder *decoder, const af_encoded *chunk, progress *work,
                            annfeed_error *error)
{
    decoder->end = 0;
    bool known = chunk->decoded_size != AF_SIZE_UNKNOWN;
    af_size_rule size = {known ? chunk->decoded_size : AF_MAX_CHUNK_BYTES, known};
    work->count = 0;
    work->bytes = chunk->stored;
    for (int i = 0; i < chunk->chain->count; i++) {
        if (chunk->skipped >> i & 1)
            continue;
        af_codec codec = chunk->chain->steps[i];
        work->steps[work->count++] =
            (af_step){codec, CODECS[codec.kind].name, &decoder->contexts, size, NULL};
        size = size_after_encoding(size, &codec);
    }
    if (known && work->count > 0 && chunk->decoded_size > AF_MAX_CHUNK_BYTES)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "a chunk of %zu bytes is above the limit of 2 GiB; write the array again "
                       "with smaller chunks",
                       chunk->decoded_size);
    if (size.exact && chunk->stored.size != size.limit)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "the chunk has %zu bytes, but should have %zu",
                       chunk->stored.size, size.limit);
    return ANNFEED_OK;
}

static af_buffer *idle_buffer(af_decoder *decoder, af_bytes in_use)
{
    af_buffer *first = &decoder->buffers[0];
    bool holds = (uintptr_t)in_use.data - (uintptr_t)first->data < first->size;
    return holds ? &decoder->buffers[1] : first;
}

/* Undoes steps until only `left` remain. */
static annfeed_status undo_steps(af_decoder *decoder, progress *work, int left,
                                 annfeed_error *error)
{
    while (work->count > left) {
        af_step *step = &work->steps[--work->count];
        step->output = idle_buffer(decoder, work->bytes);
        af_undo *undo = CODECS[step->codec.kind].undo;
        AF_TRY(undo ? undo(step, &work->bytes, error)
                    : af_step_expand(step, CODECS[step->codec.kind].expand, &work->bytes, error));
    }
    return ANNFEED_OK;
}

annfeed_status af_decode(af_decoder *decoder, const af_encoded *chunk, af_bytes *decoded,
                         annfeed_error *error)
{
    progress work;
    AF_TRY(start(decoder, chunk, &work, error));
    AF_TRY(undo_steps(decoder, &work, 0, error));
    *decoded = work.bytes;
    return ANNFEED_OK;
}

static bool last_step_is(const progress *work, af_codec_kind kind)
{
    return work->count == 1 && work->steps[0].codec.kind == kind;
}

/* Leaves the last step for af_decode_span if that can undo it span by span. */
static annfeed_status choose_pace(af_decoder *decoder, progress *work, annfeed_dtype dtype,
                                  annfeed_error *error)
{
    decoder->pace = AT_ONCE;
    if (work->count != 1)
        return ANNFEED_OK;
    af_step *step = &work->steps[0];
    step->output = idle_buffer(decoder, work->bytes);
    if (last_step_is(work, AF_CODEC_PACKED)) {
        AF_TRY(af_packed_open(step, work->bytes, &decoder->packed, error));
        if (decoder->packed.dtype != dtype)
            return af_fail(error, ANNFEED_ERROR_CORRUPT, "packed: the chunk holds %s, not %s",
                           annfeed_dtype_name(decoder->packed.dtype), annfeed_dtype_name(dtype));
        if (decoder->packed.method == AF_PACKED_ONE_FRAME)
            *step = af_packed_blosc_step(step, &decoder->packed, decoder->packed.count);
        else
            decoder->pace = BY_PACKED_SEGMENT;
        work->bytes = decoder->packed.body;
    }
    if (last_step_is(work, AF_CODEC_BLOSC)) {
        AF_TRY(af_blosc_open(step, work->bytes, &decoder->blosc, error));
        if (af_blosc_has_spans(&decoder->blosc, annfeed_dtype_size(dtype)))
            decoder->pace = BY_BLOSC_BLOCK;
    }
    decoder->last_step = *step;
    return ANNFEED_OK;
}

annfeed_status af_decode_begin(af_decoder *decoder, const af_encoded *chunk, annfeed_dtype dtype,
                               int64_t end, annfeed_error *error)
{
    size_t item_size = annfeed_dtype_size(dtype);
    progress work;
    AF_TRY(start(decoder, chunk, &work, error));
    AF_TRY(undo_steps(decoder, &work, 1, error));
    AF_TRY(choose_pace(decoder, &work, dtype, error));
    bool planar =
        last_step_is(&work, AF_CODEC_SHUFFLE) && work.steps[0].codec.item_size == item_size;
    if (!planar && decoder->pace == AT_ONCE)
        AF_TRY(undo_steps(decoder, &work, 0, error));

    size_t size = decoder->pace == BY_PACKED_SEGMENT ? (size_t)decoder->packed.count * item_size
                  : decoder->pace == BY_BLOSC_BLOCK  ? decoder->blosc.size
                                                     : work.bytes.size;
    if (size % item_size != 0)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "the chunk's %zu bytes are not a whole number of %s values", size,
                       annfeed_dtype_name(dtype));
    decoder->whole = (af_span){.dtype = dtype, .count = (int64_t)(size / item_size)};
    if (planar)
        af_point_at_planes(&decoder->whole, work.bytes.data, size / item_size);
    else if (decoder->pace == AT_ONCE)
        decoder->whole.items = work.bytes.data;
    decoder->end = af_min(end, decoder->whole.count);
    return ANNFEED_OK;
}

static annfeed_status decode_span(af_decoder *decoder, int64_t item, af_gaps *gaps, af_span *span,
                                  annfeed_error *error)
{
    if (item < 0 || item >= decoder->end)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT,
                       "item %" PRId64 " was asked of a chunk opened for %" PRId64 " items", item,
                       decoder->end);
    if (decoder->pace == BY_PACKED_SEGMENT)
        return af_packed_span(&decoder->last_step, &decoder->packed, item, decoder->end, gaps, span,
                              error);
    if (decoder->pace == BY_BLOSC_BLOCK)
        return af_blosc_span(&decoder->last_step, &decoder->blosc, decoder->whole.dtype, item,
                             decoder->end, span, error);
    *span = decoder->whole;
    return ANNFEED_OK;
}

annfeed_status af_decode_span(af_decoder *decoder, int64_t item, af_span *span,
                              annfeed_error *error)
{
    return decode_span(decoder, item, NULL, span, error);
}

annfeed_status af_decode_index_span(af_decoder *decoder, int64_t item, af_span *span,
                                    annfeed_error *error)
{
    return decode_span(decoder, item, &decoder->gaps, span, error);
}

annfeed_status af_decode_segments(af_decoder *decoder, const af_packed_chunk *chunk, int64_t item,
                                  int64_t until, bool are_indices, af_span *span,
                                  annfeed_error *error)
{
    af_step step = {
        .name = CODECS[AF_CODEC_PACKED].name, &decoder->contexts, .output = decoder->buffers};
    return af_packed_span(&step, chunk, item, until, are_indices ? &decoder->gaps : NULL, span,
                          error);
}
