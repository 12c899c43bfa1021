/* BloscLZ, which c-blosc does not export. It is LZF with longer and farther matches: a length goes
 * on while its bytes are 255, and the largest distance means that two more bytes add to it. */
#include "codec/compressors/compressors.h"

enum {
    MAX_LITERALS = 32,
    LONG_MATCH = 7,
    FAR_MATCH = 8192,
};

/* Reads what follows a match's control byte. False if the stream ends first. */
static bool take_match(af_bytes *stream, size_t control, size_t *length, size_t *distance)
{
    *length = control / MAX_LITERALS + 2;
    for (bool goes_on = control / MAX_LITERALS == LONG_MATCH; goes_on && stream->size > 0;) {
        uint8_t more = *af_take(stream, 1).data;
        *length += more;
        goes_on = more == UINT8_MAX;
    }
    if (stream->size < 1)
        return false;
    *distance = (control % MAX_LITERALS << 8 | *af_take(stream, 1).data) + 1;
    if (*distance != FAR_MATCH)
        return true;
    if (stream->size < 2)
        return false;
    *distance += __builtin_bswap16(af_load16(af_take(stream, 2).data));
    return true;
}

/* What a match overlaps repeats, so each copy can be twice as long as the one before. */
static void copy_match(uint8_t *target, size_t distance, size_t length)
{
    for (; length > distance; distance *= 2) {
        memcpy(target, target - distance, distance);
        target += distance;
        length -= distance;
    }
    memcpy(target, target - distance, length);
}

af_expand_result af_expand_blosclz(af_contexts *contexts, af_bytes stream, uint8_t *target,
                                   size_t *size)
{
    (void)contexts;
    size_t capacity = *size;
    size_t done = 0;
    while (stream.size > 0) {
        size_t control = *af_take(&stream, 1).data;
        if (done == 0) /* the first is of literals, and its top bits are a marker */
            control %= MAX_LITERALS;
        size_t length = control + 1;
        size_t distance = 0;
        if (control < MAX_LITERALS
                ? length > stream.size
                : !take_match(&stream, control, &length, &distance) || distance > done)
            return AF_EXPAND_DAMAGED;
        if (length > capacity - done)
            return AF_EXPAND_NEEDS_ROOM;
        /* A fixed size needs no call. */
        bool is_short = length <= MAX_LITERALS && capacity - done >= MAX_LITERALS;
        if (distance == 0 && is_short && stream.size >= MAX_LITERALS)
            memcpy(target + done, af_take(&stream, length).data, MAX_LITERALS);
        else if (distance == 0)
            memcpy(target + done, af_take(&stream, length).data, length);
        else if (is_short && distance >= MAX_LITERALS)
            memcpy(target + done, target + done - distance, MAX_LITERALS);
        else
            copy_match(target + done, distance, length);
        done += length;
    }
    *size = done;
    return AF_EXPANDED;
}
