/* By zlib, since libdeflate can neither stop within a stream nor start there. */
#include "store/inflation.h"

#include <libdeflate.h>
#include <zlib.h>

#include "base/arithmetic.h"

#define WINDOW_BYTES (32 * AF_KIB)
#define BUFFER_BYTES (64 * AF_KIB)

/* Of z_stream.data_type. */
enum {
    UNUSED_BITS = 7,
    IN_LAST_BLOCK = 64,
    BETWEEN_BLOCKS = 128,
};

typedef struct {
    uint64_t position;
    uint64_t stored_bit;
    uInt window_size;
    uint8_t window[WINDOW_BYTES];
} entrance;

typedef struct {
    const af_deflated *stream;
    z_stream zlib;
    uint64_t fetched; /* the stored bytes before this have been given to zlib */
    uint64_t position;
    uint8_t input[BUFFER_BYTES];
    uint8_t unwanted[BUFFER_BYTES];
} cursor;

static annfeed_status open_cursor(const af_deflated *stream, cursor **self, annfeed_error *error)
{
    AF_TRY(AF_KEEP(*self, af_reallocate(NULL, 1, sizeof **self), error));
    memset(*self, 0, offsetof(cursor, input));
    (*self)->stream = stream;
    return inflateInit2(&(*self)->zlib, -MAX_WBITS) == Z_OK ? ANNFEED_OK : af_fail_memory(error);
}

static void close_cursor(cursor *self)
{
    if (self)
        inflateEnd(&self->zlib);
    free(self);
}

static annfeed_status fetch(cursor *self, annfeed_error *error)
{
    const af_deflated *stream = self->stream;
    size_t size = af_min_size(BUFFER_BYTES, stream->stored_size - self->fetched);
    AF_TRY(af_object_read(stream->file, stream->offset + self->fetched, size, self->input,
                          stream->tally, error));
    self->fetched += size;
    self->zlib.next_in = self->input;
    self->zlib.avail_in = (uInt)size;
    return ANNFEED_OK;
}

/* Inflates towards `end`, but no further than a buffer or the end of a block. */
static annfeed_status advance(cursor *self, uint8_t *target, uint64_t end, annfeed_error *error)
{
    if (af_store_is_given_up())
        return af_fail(error, ANNFEED_ERROR_CANCELLED, "the read was cancelled");
    if (self->zlib.avail_in == 0)
        AF_TRY(fetch(self, error));
    self->zlib.next_out = target;
    self->zlib.avail_out = (uInt)af_min_size(BUFFER_BYTES, end - self->position);
    int result = inflate(&self->zlib, Z_BLOCK);
    self->position += (uint64_t)(self->zlib.next_out - target);
    if (result == Z_MEM_ERROR)
        return af_fail_memory(error);
    /* The end of a block may take no further byte, which zlib calls a lack of progress. */
    if (result == Z_OK || (result == Z_BUF_ERROR && self->zlib.data_type & BETWEEN_BLOCKS) ||
        (result == Z_STREAM_END && self->position == end))
        return ANNFEED_OK;
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "its deflated data is damaged or cut short");
}

static annfeed_status note_entrance(cursor *self, af_buffer *entrances, annfeed_error *error)
{
    AF_TRY(af_buffer_resize(entrances, entrances->size + sizeof(entrance), error));
    entrance *added = (entrance *)(entrances->data + entrances->size) - 1;
    added->position = self->position;
    added->stored_bit =
        8 * (self->fetched - self->zlib.avail_in) - (uint64_t)(self->zlib.data_type & UNUSED_BITS);
    inflateGetDictionary(&self->zlib, added->window, &added->window_size);
    return ANNFEED_OK;
}

annfeed_status af_inflation_survey(const af_deflated *stream, uint64_t spacing,
                                   af_buffer *entrances, uint32_t *crc, annfeed_error *error)
{
    annfeed_status status;
    cursor *self;
    *crc = 0;
    AF_CHECK(open_cursor(stream, &self, error));
    for (uint64_t noted = 0; self->position < stream->size;) {
        int state = self->zlib.data_type & (BETWEEN_BLOCKS | IN_LAST_BLOCK);
        if (state == BETWEEN_BLOCKS && self->position - noted >= spacing) {
            AF_CHECK(note_entrance(self, entrances, error));
            noted = self->position;
        }
        AF_CHECK(advance(self, self->unwanted, stream->size, error));
        *crc =
            libdeflate_crc32(*crc, self->unwanted, (size_t)(self->zlib.next_out - self->unwanted));
    }
done:
    close_cursor(self);
    return status;
}

static annfeed_status enter(cursor *self, const entrance *at, annfeed_error *error)
{
    self->position = at->position;
    self->fetched = at->stored_bit / 8;
    AF_TRY(fetch(self, error));
    int used_bits = (int)(at->stored_bit % 8);
    if (used_bits > 0) {
        inflatePrime(&self->zlib, 8 - used_bits, *self->zlib.next_in++ >> used_bits);
        self->zlib.avail_in--;
    }
    bool is_set = inflateSetDictionary(&self->zlib, at->window, at->window_size) == Z_OK;
    return is_set ? ANNFEED_OK : af_fail_memory(error);
}

annfeed_status af_inflation_read(const af_deflated *stream, af_bytes entrances, uint64_t offset,
                                 size_t size, void *target, annfeed_error *error)
{
    const entrance *all = (const entrance *)entrances.data;
    size_t passed = 0;
    while (passed < entrances.size / sizeof *all && all[passed].position <= offset)
        passed++;
    annfeed_status status;
    cursor *self;
    AF_CHECK(open_cursor(stream, &self, error));
    if (passed > 0)
        AF_CHECK(enter(self, &all[passed - 1], error));
    while (self->position < offset)
        AF_CHECK(advance(self, self->unwanted, offset, error));
    while (self->position < offset + size)
        AF_CHECK(
            advance(self, (uint8_t *)target + (self->position - offset), offset + size, error));
done:
    close_cursor(self);
    return status;
}
