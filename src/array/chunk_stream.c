#include "array/chunk_stream.h"

#include <blosc.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "codec/blosc/blosc_frame.h"

enum {
    PIECE_BYTES = 128 * AF_KIB,
    HEAD_BYTES = 18,          /* holds the header of either format */
    BLOCK_SPARE_BYTES = 1024, /* for the lengths of a Blosc block's streams */
    ONE_BLOCK_AT = AF_BLOSC_HEADER_BYTES + AF_BLOSC_OFFSET_BYTES,
    ZSTD_WIDEST_WINDOW = 31,
};

typedef enum {
    PLAIN,
    BLOSC,
    ZSTD,
} packing;

struct af_chunk_stream {
    const af_chunk_place *place;
    const af_array *array; /* these four tell its chunk */
    char key[AF_MAX_KEY];
    uint64_t version;
    uint64_t offset;
    uint64_t stored_size; /* without the checksum */
    packing packing;
    uint8_t head[HEAD_BYTES];

    af_buffer stored;
    af_buffer piece; /* the decoded bytes from `start` on */
    uint64_t start;
    af_decoder *decoder;
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer input;
    uint64_t consumed;
    bool is_between_frames;
};

static bool has_checksum(const af_codec_chain *chain)
{
    return chain->count > 0 && chain->steps[chain->count - 1].kind == AF_CODEC_CRC32C;
}

bool af_chunk_can_stream(const af_array *array, const af_chunk_place *place)
{
    int count = array->codecs.count - has_checksum(&array->codecs);
    af_codec_kind kind = array->codecs.steps[0].kind;
    return place->kind == AF_CHUNK_STORED && place->size > HEAD_BYTES + AF_CHECKSUM_BYTES &&
           (count == 0 || (count == 1 && (kind == AF_CODEC_BLOSC || kind == AF_CODEC_ZSTD)));
}

static annfeed_status fail_damaged(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, AF_DAMAGED_STREAM);
}

static annfeed_status read_stored(const af_chunk_stream *stream, uint64_t at, size_t size,
                                  void *target, annfeed_error *error)
{
    if (at + size > stream->place->size)
        return fail_damaged(error);
    return af_object_read(&stream->place->object, stream->offset + at, size, target, NULL, error);
}

/* Replaces the buffer's contents by a piece of what is stored from `at` on; empty at its end. */
static annfeed_status read_piece(const af_chunk_stream *stream, uint64_t at, af_buffer *piece,
                                 annfeed_error *error)
{
    at = af_min_size(at, stream->stored_size);
    AF_TRY(af_buffer_resize(piece, af_min_size(stream->stored_size - at, PIECE_BYTES), error));
    return read_stored(stream, at, piece->size, piece->data, error);
}

static void begin_again(af_chunk_stream *stream)
{
    stream->start = stream->consumed = stream->piece.size = 0;
    stream->input = (ZSTD_inBuffer){0};
    stream->is_between_frames = false;
    if (stream->zstd)
        ZSTD_DCtx_reset(stream->zstd, ZSTD_reset_session_only);
}

annfeed_status af_chunk_stream_open(af_chunk_stream **streams, const af_array *array,
                                    const af_chunk_place *place, af_chunk_stream **stream,
                                    annfeed_error *error)
{
    af_chunk_stream *self = NULL;
    for (af_chunk_stream **slot = streams; slot < streams + AF_CHUNK_STREAMS; slot++) {
        if (!*slot)
            AF_TRY(AF_NEW(*slot, 1, error));
        (*slot)->place = place;
        if ((*slot)->array == array && (*slot)->version == place->object.version &&
            (*slot)->offset == place->offset && strcmp((*slot)->key, place->object.key) == 0) {
            *stream = *slot;
            return ANNFEED_OK;
        }
        self = !self || (*slot)->consumed < self->consumed ? *slot : self;
    }
    *stream = self;
    begin_again(self);
    self->version = place->object.version;
    self->offset = place->offset;
    memcpy(self->key, place->object.key, sizeof self->key);
    self->array = NULL;
    AF_TRY(read_stored(self, 0, sizeof self->head, self->head, error));
    bool is_checked = has_checksum(&array->codecs);
    self->packing = array->codecs.count == is_checked              ? PLAIN
                    : array->codecs.steps[0].kind == AF_CODEC_ZSTD ? ZSTD
                                                                   : BLOSC;
    self->stored_size = place->size - (is_checked ? AF_CHECKSUM_BYTES : 0);
    self->array = array;
    return ANNFEED_OK;
}

uint64_t af_chunk_stream_size(const af_chunk_stream *stream)
{
    if (stream->packing == BLOSC)
        return af_load32(stream->head + 4);
    unsigned long long stated = ZSTD_getFrameContentSize(stream->head, sizeof stream->head);
    return stream->packing == ZSTD && stated < ZSTD_CONTENTSIZE_ERROR ? stated
                                                                      : stream->stored_size;
}

/* Decodes the block that holds `position`, as a frame that has only that one. */
static annfeed_status load_block(af_chunk_stream *stream, uint64_t position, annfeed_error *error)
{
    size_t total = af_load32(stream->head + 4);
    size_t block_size = af_load32(stream->head + 8);
    if (position >= total || block_size == 0)
        return fail_damaged(error);
    uint8_t entry[AF_BLOSC_OFFSET_BYTES];
    size_t number = position / block_size;
    AF_TRY(read_stored(stream, AF_BLOSC_HEADER_BYTES + number * sizeof entry, sizeof entry, entry,
                       error));
    size_t at = af_min_size(af_load32(entry), stream->stored_size);
    size_t size = af_min_size(block_size, total - number * block_size);
    size_t stored = af_min_size(size + BLOCK_SPARE_BYTES, stream->stored_size - at);
    AF_TRY(af_buffer_resize(&stream->stored, ONE_BLOCK_AT + stored, error));
    uint8_t *frame = stream->stored.data;
    AF_TRY(read_stored(stream, at, stored, frame + ONE_BLOCK_AT, error));
    memcpy(frame, stream->head, 4);
    frame[2] |= size < block_size ? AF_BLOSC_FLAG_UNSPLIT : 0; /* as a short last block always is */
    af_store32(frame + 4, size);
    af_store32(frame + 8, size);
    af_store32(frame + 12, stream->stored.size);
    af_store32(frame + AF_BLOSC_HEADER_BYTES, ONE_BLOCK_AT);

    static const af_codec_chain chain = {{{.kind = AF_CODEC_BLOSC}}, 1};
    af_bytes decoded;
    if (!stream->decoder)
        AF_TRY(af_decoder_create(&stream->decoder, error));
    AF_TRY(af_decode(stream->decoder,
                     &(af_encoded){&chain, 0, af_buffer_bytes(&stream->stored), AF_SIZE_UNKNOWN},
                     &decoded, error));
    stream->start = number * block_size;
    return af_buffer_append(&stream->piece, decoded.data, decoded.size, error);
}

/* Leaves the piece empty at the end. */
static annfeed_status expand_next(af_chunk_stream *stream, annfeed_error *error)
{
    if (!stream->zstd) {
        AF_TRY(AF_KEEP(stream->zstd, ZSTD_createDCtx(), error));
        ZSTD_DCtx_setParameter(stream->zstd, ZSTD_d_windowLogMax, ZSTD_WIDEST_WINDOW);
    }
    stream->start += stream->piece.size;
    AF_TRY(af_buffer_resize(&stream->piece, PIECE_BYTES, error));
    ZSTD_outBuffer output = {stream->piece.data, PIECE_BYTES, 0};
    for (stream->piece.size = 0; output.pos == 0;) {
        if (stream->input.pos == stream->input.size) {
            AF_TRY(read_piece(stream, stream->consumed, &stream->stored, error));
            stream->input = (ZSTD_inBuffer){stream->stored.data, stream->stored.size, 0};
            stream->consumed += stream->stored.size;
        }
        if (stream->input.size == 0 && stream->is_between_frames)
            break;
        size_t result = ZSTD_decompressStream(stream->zstd, &output, &stream->input);
        if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
            return af_fail_memory(error);
        if (ZSTD_isError(result) || (stream->input.size == 0 && output.pos == 0))
            return fail_damaged(error);
        stream->is_between_frames = result == 0;
    }
    stream->piece.size = output.pos;
    return ANNFEED_OK;
}

static annfeed_status move_towards(af_chunk_stream *stream, uint64_t position, annfeed_error *error)
{
    if (stream->packing != ZSTD || position < stream->start)
        begin_again(stream);
    if (stream->packing == ZSTD) {
        AF_TRY(expand_next(stream, error));
    } else if (stream->packing == BLOSC && !(stream->head[2] & BLOSC_MEMCPYED)) {
        AF_TRY(load_block(stream, position, error));
    } else {
        size_t skipped = stream->packing == BLOSC ? AF_BLOSC_HEADER_BYTES : 0;
        AF_TRY(read_piece(stream, position + skipped, &stream->piece, error));
        stream->start = position;
    }
    return stream->piece.size > 0 ? ANNFEED_OK : fail_damaged(error);
}

annfeed_status af_chunk_stream_read(af_chunk_stream *stream, uint64_t position, size_t size,
                                    void *target, annfeed_error *error)
{
    for (size_t done = 0, count; done < size; done += count) {
        while (position + done - stream->start >= stream->piece.size) {
            annfeed_status status = move_towards(stream, position + done, error);
            if (status != ANNFEED_OK) {
                begin_again(stream);
                return status;
            }
        }
        size_t at = position + done - stream->start;
        count = af_min_size(size - done, stream->piece.size - at);
        memcpy((uint8_t *)target + done, stream->piece.data + at, count);
    }
    return ANNFEED_OK;
}

annfeed_status af_chunk_stream_check(af_chunk_stream *stream, annfeed_error *error)
{
    while (stream->packing == ZSTD && stream->piece.size > 0)
        AF_TRY(expand_next(stream, error));
    begin_again(stream);
    if (stream->stored_size == stream->place->size)
        return ANNFEED_OK;
    uint32_t sum = 0;
    for (uint64_t at = 0; at < stream->stored_size; at += stream->stored.size) {
        AF_TRY(read_piece(stream, at, &stream->stored, error));
        sum = af_crc32c(sum, af_buffer_bytes(&stream->stored));
    }
    uint8_t stated[AF_CHECKSUM_BYTES];
    AF_TRY(read_stored(stream, stream->stored_size, sizeof stated, stated, error));
    return sum == af_load32(stated)
               ? ANNFEED_OK
               : af_fail(error, ANNFEED_ERROR_CORRUPT, "crc32c: the checksum does not match");
}

void af_chunk_streams_free(af_chunk_stream **streams)
{
    for (size_t i = 0; i < AF_CHUNK_STREAMS && streams[i]; i++) {
        af_buffer_free(&streams[i]->stored);
        af_buffer_free(&streams[i]->piece);
        af_decoder_free(streams[i]->decoder);
        ZSTD_freeDCtx(streams[i]->zstd);
        free(streams[i]);
    }
}
