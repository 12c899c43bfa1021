/* An LZ4 block decoder for the byte planes of counts and indices, which hold a sequence every few
 * bytes, many of them overlapping their own output. liblz4 branches on the overlap and
 * mispredicts; here one byte shuffle serves every distance. For one file of each architecture,
 * which defines AF_VECTORS and shuffle.
 *
 * A sequence is a token, literals, a distance and a match. Each half of the token is a length, 15
 * meaning that more bytes add to it. The last sequence stops after its literals. */
#ifndef AF_KERNEL_VECTOR_LZ4_H
#define AF_KERNEL_VECTOR_LZ4_H

#include "kernel/internal.h"

#define VECTOR ((size_t)16)
#define MORE 15
#define MIN_MATCH 4

/* What a short sequence may touch: its literals and its match, in whole vectors. */
#define SHORT_LITERALS (4 * VECTOR)
#define INPUT_MARGIN (SHORT_LITERALS + VECTOR)
#define OUTPUT_MARGIN (SHORT_LITERALS + 2 * VECTOR)

#define EIGHT(at, period)                                                                          \
    (at) % (period), ((at) + 1) % (period), ((at) + 2) % (period), ((at) + 3) % (period),          \
        ((at) + 4) % (period), ((at) + 5) % (period), ((at) + 6) % (period), ((at) + 7) % (period)
#define CYCLE(period)                                                                              \
    {                                                                                              \
        EIGHT(0, period), EIGHT(8, period), EIGHT(16, period), EIGHT(24, period)                   \
    }

/* CYCLES[d - 1]: shuffles that repeat a vector's first d bytes over two vectors. */
static const _Alignas(32) uint8_t CYCLES[VECTOR][2 * VECTOR] = {
    CYCLE(1), CYCLE(2),  CYCLE(3),  CYCLE(4),  CYCLE(5),  CYCLE(6),  CYCLE(7),  CYCLE(8),
    CYCLE(9), CYCLE(10), CYCLE(11), CYCLE(12), CYCLE(13), CYCLE(14), CYCLE(15), CYCLE(16),
};

typedef struct {
    const uint8_t *in;
    const uint8_t *in_end;
    uint8_t *start;
    uint8_t *out;
    uint8_t *out_end;
} cursor;

typedef uint8_t vector __attribute__((vector_size(VECTOR)));

/* Byte i of the result is byte picks[i] of `bytes`. */
AF_VECTORS AF_SPECIALISED vector shuffle(vector bytes, vector picks);

AF_VECTORS AF_SPECIALISED vector load(const uint8_t *source)
{
    vector bytes;
    memcpy(&bytes, source, sizeof bytes);
    return bytes;
}

AF_VECTORS AF_SPECIALISED void store(uint8_t *target, vector bytes)
{
    memcpy(target, &bytes, sizeof bytes);
}

/* Decodes sequences with at most four vectors of literals and two of match. Stops before any other,
 * before a damaged one, and near either end. */
AF_VECTORS AF_SPECIALISED void decode_short_sequences(cursor *at)
{
    if ((size_t)(at->in_end - at->in) < INPUT_MARGIN ||
        (size_t)(at->out_end - at->out) < OUTPUT_MARGIN)
        return;
    const uint8_t *in = at->in;
    uint8_t *out = at->out;
    size_t token = *in;
    while (in <= at->in_end - INPUT_MARGIN && out <= at->out_end - OUTPUT_MARGIN) {
        size_t literals = token >> 4;
        size_t length = (token & MORE) + (size_t)MIN_MATCH;
        const uint8_t *next = in + 1;
        if (__builtin_expect(literals == MORE, 0)) {
            literals += *next++;
            if (literals > SHORT_LITERALS)
                break;
            memcpy(out + VECTOR, next + VECTOR, SHORT_LITERALS - VECTOR);
        }
        store(out, load(next));
        size_t distance = af_load16(next + literals);
        next += literals + 2;
        token = *next;
        uint8_t *match = out + literals;
        if (__builtin_expect(distance - 1 >= (size_t)(match - at->start), 0))
            break;
        const uint8_t *cycle = CYCLES[af_min_size(distance - 1, VECTOR - 1)];
        const uint8_t *source = match - distance;
        vector bytes = load(source);
        store(match, shuffle(bytes, load(cycle)));
        if (__builtin_expect(length > VECTOR, 0)) {
            size_t continues = length == MORE + MIN_MATCH;
            length += continues * token;
            next += continues;
            token = *next;
            if (length > 2 * VECTOR)
                break;
            store(match + VECTOR,
                  distance > VECTOR ? load(source + VECTOR) : shuffle(bytes, load(cycle + VECTOR)));
        }
        in = next;
        out = match + length;
    }
    at->in = in;
    at->out = out;
}

/* SIZE_MAX if the input ends first. */
AF_VECTORS AF_SPECIALISED size_t read_length(cursor *at, size_t nibble, size_t least)
{
    size_t length = least + nibble;
    for (bool more = nibble == MORE; more;) {
        if (at->in == at->in_end)
            return SIZE_MAX;
        more = *at->in == UINT8_MAX;
        length += *at->in++;
    }
    return length;
}

AF_VECTORS AF_SPECIALISED void copy_match(cursor *at, size_t distance, size_t length)
{
    const uint8_t *source = at->out - distance;
    if (distance == 1) {
        memset(at->out, *source, length);
        at->out += length;
        return;
    }
    while (length > 0) { /* each copy doubles what the next can take */
        size_t part = af_min_size(length, (size_t)(at->out - source));
        memcpy(at->out, source, part);
        at->out += part;
        length -= part;
    }
}

typedef enum {
    GOES_ON,
    ENDED,     /* the input and the output together */
    OVERFLOWS, /* the output is full, and the input holds more */
    DAMAGED,
} outcome;

AF_VECTORS AF_SPECIALISED outcome decode_any_sequence(cursor *at)
{
    if (at->in == at->in_end)
        return DAMAGED;
    size_t token = *at->in++;
    size_t literals = read_length(at, token >> 4, 0);
    if (literals > (size_t)(at->in_end - at->in))
        return DAMAGED;
    size_t room = (size_t)(at->out_end - at->out);
    memcpy(at->out, at->in, af_min_size(literals, room));
    if (literals > room)
        return OVERFLOWS;
    at->in += literals;
    at->out += literals;
    room -= literals;
    if (at->in_end - at->in < 2)
        return at->in == at->in_end && room == 0 ? ENDED : DAMAGED;

    size_t distance = af_load16(at->in);
    at->in += 2;
    size_t length = read_length(at, token & MORE, MIN_MATCH);
    if (length == SIZE_MAX || distance - 1 >= (size_t)(at->out - at->start))
        return DAMAGED;
    copy_match(at, distance, af_min_size(length, room));
    return length > room ? OVERFLOWS : GOES_ON;
}

/* The kernel. */
AF_VECTORS AF_SPECIALISED bool decode_lz4(af_bytes stream, uint8_t *target, size_t size, bool whole)
{
    cursor at = {stream.data, stream.data + stream.size, target, target, target + size};
    outcome result = GOES_ON;
    while (result == GOES_ON) {
        decode_short_sequences(&at);
        result = decode_any_sequence(&at);
    }
    return result == ENDED || (result == OVERFLOWS && !whole);
}

#endif
