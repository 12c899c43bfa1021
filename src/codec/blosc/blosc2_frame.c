/* A contiguous frame is a header with named metalayers, the chunks, one more chunk that holds their
 * offsets, and a trailer. The header is in MessagePack, with its numbers at fixed places. */
#include <inttypes.h>

#include "codec/blosc/blosc2.h"

enum {
    AT_MAGIC = 1,
    AT_HEADER_SIZE = 11,
    AT_FRAME_SIZE = 16,
    AT_FLAGS = 25,
    AT_FRAME_TYPE = 26,
    AT_DECODED_SIZE = 30,
    AT_STORED_SIZE = 39,
    AT_TYPE_SIZE = 48,
    AT_CHUNK_SIZE = 58,
    AT_LAYER_MAP = 91,
    AT_LAYER_NAMES = 94,
};

enum {
    VERSION_BITS = 0x0f,
    FIRST_VERSION = 2,
    LAST_VERSION = 3,
    FLAG_WIDE_OFFSETS = 0x10,
    OFFSET_BYTES = 8,
    OFFSET_IS_RUN = 0x80, /* in its top byte, with the kind of run */
    SHORT_TEXT = 0xa0,    /* plus its length */
    MAX_SHORT_TEXT = 31,
    BYTES_TAG = 0xc6,
    MAP_TAG = 0xde,
    NUMBER_BYTES = 5, /* with its tag */
};

typedef struct {
    af_bytes header;
    af_bytes chunks;
    af_bytes offsets; /* and the trailer */
    size_t size;      /* of all chunks, decoded */
    size_t chunk_size;
    size_t type_size;
} blosc2_frame;

static annfeed_status fail_header(const af_step *step, annfeed_error *error)
{
    return af_step_fail(step, error, "the frame's header is damaged");
}

static annfeed_status open_frame(const af_step *step, af_bytes stored, blosc2_frame *frame,
                                 annfeed_error *error)
{
    static const char magic[] = "\xa8"
                                "b2frame";
    const uint8_t *header = stored.data;
    if (stored.size < AT_LAYER_NAMES || memcmp(header + AT_MAGIC, magic, sizeof magic) != 0)
        return fail_header(step, error);
    uint64_t stated = af_load_big64(header + AT_FRAME_SIZE);
    if (stated != stored.size)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "blosc2: the chunk has %zu bytes, but its header says %" PRIu64, stored.size,
                       stated);
    int version = header[AT_FLAGS] & VERSION_BITS;
    if (version < FIRST_VERSION || version > LAST_VERSION)
        return af_blosc2_refuse(error, "version %d of the frame format", version);
    if ((header[AT_FLAGS] & ~VERSION_BITS) != FLAG_WIDE_OFFSETS || header[AT_FRAME_TYPE] != 0)
        return af_blosc2_refuse(error, "a sparse frame or pieces of variable length (0x%02x%02x)",
                                header[AT_FLAGS], header[AT_FRAME_TYPE]);
    size_t header_size = af_load_big32(header + AT_HEADER_SIZE);
    uint64_t chunks_size = af_load_big64(header + AT_STORED_SIZE);
    frame->size = af_load_big64(header + AT_DECODED_SIZE);
    frame->chunk_size = af_load_big32(header + AT_CHUNK_SIZE);
    frame->type_size = af_load_big32(header + AT_TYPE_SIZE);
    if (header_size < AT_LAYER_NAMES || header_size > stored.size ||
        chunks_size > stored.size - header_size || header[AT_LAYER_MAP] != MAP_TAG ||
        frame->size == 0 || frame->chunk_size == 0 || frame->chunk_size > INT32_MAX)
        return fail_header(step, error);
    frame->header = af_take(&stored, header_size);
    frame->chunks = af_take(&stored, chunks_size);
    frame->offsets = stored;
    return ANNFEED_OK;
}

static bool names_shape(af_bytes name)
{
    return af_compare_bytes(name, af_text_bytes("b2nd")) == 0 ||
           af_compare_bytes(name, af_text_bytes("caterva")) == 0; /* its former name */
}

/* Leaves `layer` alone if there is none. False for damage. */
static bool find_shape_layer(af_bytes header, af_bytes *layer)
{
    af_bytes names = header;
    af_take(&names, AT_LAYER_NAMES);
    for (int left = __builtin_bswap16(af_load16(header.data + AT_LAYER_MAP + 1)); left > 0;
         left--) {
        size_t length = names.size > 0 ? (size_t)*af_take(&names, 1).data - SHORT_TEXT : SIZE_MAX;
        if (length > MAX_SHORT_TEXT || length + NUMBER_BYTES > names.size)
            return false;
        af_bytes name = af_take(&names, length);
        size_t offset = af_load_big32(af_take(&names, NUMBER_BYTES).data + 1);
        if (!names_shape(name))
            continue;
        if (offset > header.size - NUMBER_BYTES || header.data[offset] != BYTES_TAG)
            return false;
        af_take(&header, offset);
        size_t size = af_load_big32(af_take(&header, NUMBER_BYTES).data + 1);
        *layer = (af_bytes){header.data, size};
        return size <= header.size;
    }
    return true;
}

/* Holds all that decoding will take, in memory and time, to the size that the step expects. */
static annfeed_status describe(const af_step *step, const blosc2_frame *frame, af_b2nd *array,
                               annfeed_error *error)
{
    af_bytes layer = {0};
    if (!find_shape_layer(frame->header, &layer))
        return fail_header(step, error);
    if (!layer.data) { /* then the filter reads only the first chunk */
        size_t size = frame->size;
        AF_TRY(af_step_check_size(step, size, error));
        *array =
            (af_b2nd){1, {size}, {size}, {size}, .item_size = 1, .size = size, .chunk_count = 1};
        return size > frame->chunk_size
                   ? af_blosc2_refuse(error, "%s", "a frame of several pieces and no shape")
                   : ANNFEED_OK;
    }
    AF_TRY(af_b2nd_open(step, layer, frame->chunk_size, array, error));
    AF_TRY(af_step_check_size(step, array->size, error));
    if (frame->size != array->chunk_count * frame->chunk_size)
        return fail_header(step, error);
    /* The filter's blocks fit in the array, so padding less than doubles each axis. */
    if (frame->size > (array->size << (array->ndim + 1)) + AF_MIB)
        return af_blosc2_refuse(error, "%zu bytes to pad %zu", frame->size, array->size);
    if (array->chunk_count * OFFSET_BYTES > array->size + AF_MIB)
        return af_blosc2_refuse(error, "%zu pieces for %zu bytes", array->chunk_count, array->size);
    return ANNFEED_OK;
}

static annfeed_status decode_chunk(const af_step *step, const blosc2_frame *frame, size_t chunk,
                                   uint8_t *target, size_t size, annfeed_error *error)
{
    uint64_t offset = af_load64(step->contexts->offsets.data + chunk * OFFSET_BYTES);
    int top = (int)(offset >> 56);
    if (top & OFFSET_IS_RUN && offset << 8 == 0)
        return af_blosc2_fill(step, top - OFFSET_IS_RUN, (af_bytes){NULL, frame->type_size}, target,
                              size, error);
    af_bytes rest = frame->chunks;
    if (offset > rest.size)
        return af_step_fail(step, error, "an offset is out of range");
    af_take(&rest, offset);
    return af_blosc2_decode(step, rest, target, size, error);
}

static annfeed_status decode_array(const af_step *step, const blosc2_frame *frame,
                                   const af_b2nd *array, annfeed_error *error)
{
    if (af_b2nd_is_plain(array))
        return decode_chunk(step, frame, 0, step->output->data, array->size, error);
    af_buffer *padded = &step->contexts->padded;
    AF_TRY(af_scratch_resize(padded, frame->chunk_size, error));
    for (size_t chunk = 0; chunk < array->chunk_count; chunk++) {
        AF_TRY(decode_chunk(step, frame, chunk, padded->data, padded->size, error));
        af_b2nd_place(array, chunk, padded->data, step->output->data);
    }
    return ANNFEED_OK;
}

annfeed_status af_undo_blosc2(const af_step *step, af_bytes *bytes, annfeed_error *error)
{
    blosc2_frame frame;
    af_b2nd array;
    af_buffer *offsets = &step->contexts->offsets;
    AF_TRY(open_frame(step, *bytes, &frame, error));
    AF_TRY(describe(step, &frame, &array, error));
    AF_TRY(af_scratch_resize(offsets, array.chunk_count * OFFSET_BYTES, error));
    AF_TRY(af_blosc2_decode(step, frame.offsets, offsets->data, offsets->size, error));
    AF_TRY(af_step_reserve(step, array.size, error));
    AF_TRY(decode_array(step, &frame, &array, error));
    *bytes = af_buffer_bytes(step->output);
    return ANNFEED_OK;
}
