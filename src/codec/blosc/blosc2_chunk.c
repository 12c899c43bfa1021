/* A chunk is a Blosc 1 frame with a longer header, which lists up to six filters. A stream may also
 * be a run of one byte, and the whole chunk a run of one item. */
#include <blosc.h>
#include <math.h>

#include "codec/blosc/blosc2.h"
#include "codec/blosc/blosc_frame.h"
#include "kernel/row.h"

enum {
    FIRST_VERSION = 5, /* earlier ones are from before the first release */
    LAST_VERSION = 6,
    FLAGS_LONG_HEADER = BLOSC_DOSHUFFLE | BLOSC_DOBITSHUFFLE,
    PLUGIN_FORMAT = 6,
    RUN_TOKEN = 1,
    FILTER_SLOTS = 6,
};

/* Places in the header. */
enum {
    AT_FILTERS = 16,
    AT_PLUGIN = 22,
    AT_FILTER_SETTINGS = 24,
    AT_LAYOUT_FLAGS = 30,
    AT_MORE_FLAGS = 31,
};

/* In its last byte. */
enum {
    USES_DICTIONARY = 0x01,
    RUN_KIND = 0x70,
    RUN_KIND_SHIFT = 4,
};

enum {
    NO_FILTER,
    SHUFFLE,
    BIT_SHUFFLE,
    DELTA,
    TRUNCATION, /* leaves nothing to undo */
};

typedef struct {
    const af_step *step;
    af_blosc_frame frame;
    af_expand *expand;
    bool has_delta;
    uint8_t shuffles[FILTER_SLOTS]; /* as the writer applied them */
    int shuffle_count;
} chunk_reader;

annfeed_status af_blosc2_fill(const af_step *step, int kind, af_bytes item, uint8_t *target,
                              size_t size, annfeed_error *error)
{
    static const float nan32 = NAN;
    static const double nan64 = NAN;
    if (kind == AF_BLOSC2_ZEROS) {
        memset(target, 0, size);
        return ANNFEED_OK;
    }
    if (kind == AF_BLOSC2_UNINITIALISED)
        return af_blosc2_refuse(error, "%s", "uninitialised values");
    if (kind == AF_BLOSC2_NANS && item.size == sizeof nan32)
        item.data = (const uint8_t *)&nan32;
    else if (kind == AF_BLOSC2_NANS && item.size == sizeof nan64)
        item.data = (const uint8_t *)&nan64;
    else if (kind != AF_BLOSC2_REPEATED)
        item.data = NULL;
    if (!item.data || item.size == 0 || size % item.size != 0)
        return af_step_fail(step, error, "a run of one value is damaged");
    af_fill_items(target, (int64_t)(size / item.size), item.data, item.size);
    return ANNFEED_OK;
}

static annfeed_status read_header(const af_step *step, af_bytes stored, size_t size,
                                  af_blosc_frame *frame, annfeed_error *error)
{
    if (stored.size < AF_BLOSC2_CHUNK_HEADER_BYTES)
        return af_step_fail(step, error, "a header is cut short");
    const uint8_t *header = stored.data;
    *frame = af_blosc_header(header);
    if (frame->size != size || frame->stored.size > stored.size ||
        frame->stored.size < AF_BLOSC2_CHUNK_HEADER_BYTES || frame->type_size == 0)
        return af_step_fail(step, error, "a header is damaged");
    if (header[0] < FIRST_VERSION || header[0] > LAST_VERSION)
        return af_blosc2_refuse(error, "version %d of the chunk format", header[0]);
    if ((frame->flags & FLAGS_LONG_HEADER) != FLAGS_LONG_HEADER)
        return af_blosc2_refuse(error, "%s", "a header of Blosc 1");
    if (header[AT_LAYOUT_FLAGS] == 1)
        return af_blosc2_refuse(error, "%s", "blocks of variable length");
    if (header[AT_LAYOUT_FLAGS] || header[AT_MORE_FLAGS] & ~(RUN_KIND | USES_DICTIONARY))
        return af_blosc2_refuse(error, "the flags 0x%02x%02x", header[AT_LAYOUT_FLAGS],
                                header[AT_MORE_FLAGS]);
    return ANNFEED_OK;
}

static annfeed_status choose_compressor(chunk_reader *reader, annfeed_error *error)
{
    static af_expand *const expanders[1 << (8 - AF_BLOSC_COMPRESSOR_SHIFT)] = {
        [BLOSC_BLOSCLZ_FORMAT] = af_expand_blosclz,
        [BLOSC_LZ4_FORMAT] = af_expand_lz4,
        [BLOSC_ZLIB_FORMAT] = af_expand_zlib,
        [BLOSC_ZSTD_FORMAT] = af_expand_zstd,
    };
    const uint8_t *header = reader->frame.stored.data;
    int format = reader->frame.flags >> AF_BLOSC_COMPRESSOR_SHIFT;
    reader->expand = expanders[format];
    if (format == PLUGIN_FORMAT)
        return af_blosc2_refuse(error, "codec plug-in %d", header[AT_PLUGIN]);
    if (!reader->expand || header[1] != AF_BLOSC_COMPRESSOR_VERSION)
        return af_blosc2_refuse(error, "compressor %d, version %d", format, header[1]);
    if (header[AT_MORE_FLAGS] & USES_DICTIONARY)
        return af_blosc2_refuse(error, "%s", "a dictionary");
    return ANNFEED_OK;
}

static const char *filter_name(int filter)
{
    enum {
        FIRST_PLUGIN = 32
    };
    static const char *const plugins[] = {"ndcell", "ndmean", "bytedelta", "bytedelta",
                                          "int_trunc"};
    size_t index = (size_t)(filter - FIRST_PLUGIN);
    return index < AF_COUNT(plugins) ? plugins[index] : "unnamed";
}

static annfeed_status choose_filters(chunk_reader *reader, annfeed_error *error)
{
    const uint8_t *header = reader->frame.stored.data;
    bool is_first = true;
    for (int slot = 0; slot < FILTER_SLOTS; slot++) {
        uint8_t filter = header[AT_FILTERS + slot];
        size_t setting = header[AT_FILTER_SETTINGS + slot];
        if (filter > TRUNCATION)
            return af_blosc2_refuse(error, "filter %d (%s)", filter, filter_name(filter));
        /* It has meant both a number of rounds and a width. */
        if (filter == SHUFFLE && setting != 0)
            return af_blosc2_refuse(error, "a shuffle with the setting %zu", setting);
        /* Blosc subtracts the unfiltered items even then, so cannot undo that itself. */
        if (filter == DELTA && !is_first)
            return af_blosc2_refuse(error, "%s", "delta after another filter");
        if (filter == SHUFFLE || filter == BIT_SHUFFLE)
            reader->shuffles[reader->shuffle_count++] = filter;
        reader->has_delta |= filter == DELTA;
        is_first &= filter == NO_FILTER;
    }
    return ANNFEED_OK;
}

/* A length of 0 or less is minus the byte of a run, and unless 0 is followed by a token. */
static annfeed_status read_stream(const chunk_reader *reader, af_bytes *rest, uint8_t *target,
                                  size_t size, annfeed_error *error)
{
    int64_t length = rest->size < AF_BLOSC_OFFSET_BYTES
                         ? INT64_MAX
                         : (int32_t)af_load32(af_take(rest, AF_BLOSC_OFFSET_BYTES).data);
    size_t stored = length < 0 ? 1 : (size_t)length;
    if (stored > rest->size)
        return af_step_fail(reader->step, error, "a block runs past the end of the chunk");
    af_bytes stream = af_take(rest, stored);
    if (length < 0 && (length < -UINT8_MAX || stream.data[0] != RUN_TOKEN))
        return af_step_fail(reader->step, error, AF_DAMAGED_STREAM);
    if (length <= 0)
        memset(target, (int)-length, size);
    else if (stored == size)
        memcpy(target, stream.data, size);
    else
        return af_step_expand_into(reader->step, reader->expand, stream, target, size, error);
    return ANNFEED_OK;
}

static annfeed_status read_block(const chunk_reader *reader, af_bytes rest, uint8_t *target,
                                 size_t size, annfeed_error *error)
{
    const af_blosc_frame *frame = &reader->frame;
    bool split = !(frame->flags & AF_BLOSC_FLAG_UNSPLIT) && size == frame->block_size;
    size_t streams = split ? frame->type_size : 1;
    if (size % streams != 0)
        return af_step_fail(reader->step, error, "a header is damaged");
    uint8_t *scratch = reader->step->contexts->block.data;
    uint8_t *filtered = reader->shuffle_count > 0 ? scratch : target;
    for (size_t done = 0; done < size; done += size / streams)
        AF_TRY(read_stream(reader, &rest, filtered + done, size / streams, error));
    for (int i = reader->shuffle_count - 1; i >= 0; i--) {
        if (reader->shuffles[i] == SHUFFLE)
            af_unshuffle_bytes((af_bytes){filtered, size}, frame->type_size, target);
        else
            af_unshuffle_bits((af_bytes){filtered, size}, frame->type_size, scratch + size, target);
        if (i > 0)
            memcpy(filtered, target, size);
    }
    return ANNFEED_OK;
}

/* The first block holds each word XOR the one before, and later blocks are XOR the first. */
static void undo_delta(const af_blosc_frame *frame, uint8_t *chunk, size_t start, size_t size)
{
    size_t type_size = frame->type_size;
    size_t word = type_size % 8 == 0 ? 8 : type_size == 2 || type_size == 4 ? type_size : 1;
    size_t distance = start == 0 ? word : start;
    for (size_t i = distance; i < start + size / word * word; i++)
        chunk[i] ^= chunk[i - distance];
}

static annfeed_status read_blocks(const chunk_reader *reader, uint8_t *target, annfeed_error *error)
{
    const af_blosc_frame *frame = &reader->frame;
    if (frame->block_size == 0)
        return af_step_fail(reader->step, error, "the block size is zero");
    size_t count = (frame->size - 1) / frame->block_size + 1;
    size_t table_end = AF_BLOSC2_CHUNK_HEADER_BYTES + count * AF_BLOSC_OFFSET_BYTES;
    if (table_end > frame->stored.size)
        return af_step_fail(reader->step, error, "a header is cut short");
    if (reader->shuffle_count > 0)
        AF_TRY(af_scratch_resize(&reader->step->contexts->block,
                                 2 * af_min_size(frame->block_size, frame->size), error));
    const uint8_t *table = frame->stored.data + AF_BLOSC2_CHUNK_HEADER_BYTES;
    for (size_t block = 0; block < count; block++) {
        size_t offset = af_load32(table + block * AF_BLOSC_OFFSET_BYTES);
        if (offset < table_end || offset > frame->stored.size)
            return af_step_fail(reader->step, error, "a block's offset is out of range");
        af_bytes rest = frame->stored;
        af_take(&rest, offset);
        size_t start = block * frame->block_size;
        size_t size = af_min_size(frame->block_size, frame->size - start);
        AF_TRY(read_block(reader, rest, target + start, size, error));
        if (reader->has_delta)
            undo_delta(frame, target, start, size);
    }
    return ANNFEED_OK;
}

annfeed_status af_blosc2_decode(const af_step *step, af_bytes stored, uint8_t *target, size_t size,
                                annfeed_error *error)
{
    chunk_reader reader = {.step = step};
    AF_TRY(read_header(step, stored, size, &reader.frame, error));
    af_bytes body = reader.frame.stored;
    af_take(&body, AF_BLOSC2_CHUNK_HEADER_BYTES);
    int run = (stored.data[AT_MORE_FLAGS] & RUN_KIND) >> RUN_KIND_SHIFT;
    if (run == AF_BLOSC2_REPEATED)
        return af_blosc2_fill(step, run, body, target, size, error);
    if (run != 0 && body.size == 0)
        return af_blosc2_fill(step, run, (af_bytes){NULL, reader.frame.type_size}, target, size,
                              error);
    if (run != 0 || (reader.frame.flags & BLOSC_MEMCPYED && body.size != size))
        return af_step_fail(step, error, "a header is damaged");
    if (reader.frame.flags & BLOSC_MEMCPYED) {
        memcpy(target, body.data, size);
        return ANNFEED_OK;
    }
    AF_TRY(choose_compressor(&reader, error));
    AF_TRY(choose_filters(&reader, error));
    return read_blocks(&reader, target, error);
}
