/* LZF, which h5py ships and libhdf5 lacks. A control byte's top three bits are 0 before a run of
 * literals, and otherwise the length of a match, 7 meaning that another byte adds to it.
 * BloscLZ, which c-blosc does not export, is LZF with longer and farther matches: a length goes on
 * while its bytes are 255, and the largest distance means that two more bytes add to it. */
#include "codec/compressors/compressors.h"

#define MAX_LITERALS 32
#define LONG_MATCH 7
#define FAR_MATCH 8192
#define WORD 8

/* `room` is at least `length`. */
static inline void copy_match(uint8_t *target, size_t distance, size_t length, size_t room)
{
    const uint8_t *source = target - distance;
    if (distance >= WORD && room >= length + WORD) {
        for (size_t i = 0; i < length; i += WORD)
            memcpy(target + i, source + i, WORD);
    } else if (distance == 1) {
        memset(target, *source, length);
    } else if (length > MAX_LITERALS) {
        /* What a match overlaps repeats, so each copy can be twice as long as the one before. */
        for (size_t done = 0; done < length; done += distance + done)
            memcpy(target + done, source, af_min_size(distance + done, length - done));
    } else {
        for (size_t i = 0; i < length; i++)
            target[i] = source[i];
    }
}

/* Reads what follows a match's control byte. False if the stream ends first. */
static inline bool take_match(bool is_blosc, af_bytes *stream, size_t control, size_t *length,
                              size_t *distance)
{
    *length = control / MAX_LITERALS + 2;
    for (bool goes_on = control / MAX_LITERALS == LONG_MATCH; goes_on && stream->size > 0;) {
        uint8_t more = *af_take(stream, 1).data;
        *length += more;
        goes_on = is_blosc && more == UINT8_MAX;
    }
    if (stream->size < 1)
        return false;
    *distance = (control % MAX_LITERALS << 8 | *af_take(stream, 1).data) + 1;
    if (!is_blosc || *distance != FAR_MATCH)
        return true;
    if (stream->size < 2)
        return false;
    *distance += __builtin_bswap16(af_load16(af_take(stream, 2).data));
    return true;
}

static inline __attribute__((always_inline)) af_expand_result expand(bool is_blosc, af_bytes stream,
                                                                     uint8_t *target, size_t *size)
{
    size_t capacity = *size;
    size_t done = 0;
    while (stream.size > 0) {
        size_t control = *af_take(&stream, 1).data;
        if (is_blosc && done == 0) /* the first is of literals, and its top bits are a marker */
            control %= MAX_LITERALS;
        size_t length = control + 1;
        size_t distance = 0;
        if (control < MAX_LITERALS
                ? length > stream.size
                : !take_match(is_blosc, &stream, control, &length, &distance) || distance > done)
            return AF_EXPAND_DAMAGED;
        size_t room = capacity - done;
        if (length > room)
            return AF_EXPAND_NEEDS_ROOM;
        /* A fixed size needs no call. */
        if (is_blosc && distance >= MAX_LITERALS && length <= MAX_LITERALS && room >= MAX_LITERALS)
            memcpy(target + done, target + done - distance, MAX_LITERALS);
        else if (distance > 0)
            copy_match(target + done, distance, length, room);
        else if (stream.size >= MAX_LITERALS && room >= MAX_LITERALS)
            memcpy(target + done, af_take(&stream, length).data, MAX_LITERALS);
        else
            memcpy(target + done, af_take(&stream, length).data, length);
        done += length;
    }
    *size = done;
    return AF_EXPANDED;
}

af_expand_result af_expand_lzf(af_contexts *contexts, af_bytes stream, uint8_t *target,
                               size_t *size)
{
    (void)contexts;
    return expand(false, stream, target, size);
}

af_expand_result af_expand_blosclz(af_contexts *contexts, af_bytes stream, uint8_t *target,
                                   size_t *size)
{
    (void)contexts;
    return expand(true, stream, target, size);
}
