/* An LZ4 block encoder for byte planes. Those of counts and indices use few symbols, so liblz4
 * finds a four-byte match nearly everywhere and takes it, at three bytes each. Asking for ten
 * gives under half as many sequences: smaller, and quicker to write and to read. */
#include "codec/compressors/compressors.h"

enum {
    WORD = 8,
    SHORTEST = 10,  /* match that is looked for */
    QUICKEST = 16,  /* the longest that decoders copy in one step */
    MIN_MATCH = 4,  /* of the format */
    MORE = 15,      /* in either half of a token: more bytes add to the length */
    HASH_BITS = 13, /* the table stays in the first-level cache */
    MARGIN = 24,    /* no match starts this near the end: the format wants 12, whole loads more */
    SKIP_SHIFT = 5, /* steps lengthen after 32 misses, so that noise is only sampled */
    SEQUENCE_SLACK = 1 + 16 + 2 + 2, /* token, a whole copy of literals, distance, lengths */
};

static inline size_t hash(const uint8_t *bytes)
{
    uint64_t mixed = af_load64(bytes) * 0x9e3779b97f4a7c15U +
                     af_load64(bytes + SHORTEST - WORD) * 0xc2b2ae3d27d4eb4fU;
    return (size_t)(mixed >> (64 - HASH_BITS));
}

static inline bool match(const uint8_t *here, const uint8_t *earlier)
{
    return ((af_load64(here) ^ af_load64(earlier)) |
            (af_load64(here + SHORTEST - WORD) ^ af_load64(earlier + SHORTEST - WORD))) == 0;
}

/* Compares whole words that start before `end`. */
static inline size_t common_length(const uint8_t *here, const uint8_t *earlier, const uint8_t *end)
{
    size_t length = SHORTEST;
    for (; here + length < end; length += WORD) {
        uint64_t difference = af_load64(here + length) ^ af_load64(earlier + length);
        if (difference)
            return length + (size_t)__builtin_ctzll(difference) / 8;
    }
    return length;
}

static inline uint8_t *write_length(uint8_t *out, size_t length)
{
    if (length < MORE)
        return out;
    for (length -= MORE; length >= UINT8_MAX; length -= UINT8_MAX)
        *out++ = UINT8_MAX;
    *out++ = (uint8_t)length;
    return out;
}

static inline uint8_t token(size_t literals, size_t match)
{
    return (uint8_t)(af_min_size(literals, MORE) << 4 | af_min_size(match, MORE));
}

static inline uint8_t *write_literals(uint8_t *out, uint8_t lengths, af_bytes literals)
{
    *out++ = lengths;
    out = write_length(out, literals.size);
    memcpy(out, literals.data, literals.size);
    return out + literals.size;
}

static inline uint8_t *write_sequence(uint8_t *out, af_bytes literals, size_t distance,
                                      size_t length)
{
    length -= MIN_MATCH;
    if (literals.size < MORE) {
        *out = token(literals.size, length);
        memcpy(out + 1, literals.data, 16);
        out += 1 + literals.size;
    } else {
        out = write_literals(out, token(MORE, length), literals);
    }
    memcpy(out, &(uint16_t){(uint16_t)distance}, sizeof(uint16_t));
    return write_length(out + sizeof(uint16_t), length);
}

static inline bool has_room(const uint8_t *out, const uint8_t *end, size_t literals, size_t length)
{
    return literals + (literals + length) / 128 + SEQUENCE_SLACK <= (size_t)(end - out);
}

size_t af_lz4_write(af_bytes plane, uint8_t *target, size_t room)
{
    if (plane.size <= MARGIN)
        return 0;
    uint16_t last_seen[1 << HASH_BITS] = {0};
    const uint8_t *in = plane.data;
    size_t limit = plane.size - MARGIN;
    uint8_t *out = target;
    size_t written = 0;
    size_t pace = 1 << SKIP_SHIFT;
    for (size_t at = 1; at < limit;) {
        uint16_t *seen = &last_seen[hash(in + at)];
        size_t earlier = *seen;
        *seen = (uint16_t)at;
        if (!match(in + at, in + earlier)) {
            at += pace++ >> SKIP_SHIFT;
            continue;
        }
        size_t length = common_length(in + at, in + earlier, in + limit);
        /* A few bytes more would cost every reader a mispredicted branch. */
        length = length < (size_t)2 * QUICKEST ? af_min_size(length, QUICKEST) : length;
        if (!has_room(out, target + room, at - written, length))
            return 0;
        out = write_sequence(out, (af_bytes){in + written, at - written}, at - earlier, length);
        written = at += length;
        pace = 1 << SKIP_SHIFT;
    }
    af_take(&plane, written);
    if (!has_room(out, target + room, plane.size, 0))
        return 0;
    return (size_t)(write_literals(out, token(plane.size, 0), plane) - target);
}
