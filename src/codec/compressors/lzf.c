/* LZF, which h5py ships and libhdf5 lacks. A control byte's top three bits are 0 before a run of
 * literals, and otherwise the length of a match, 7 meaning that another byte adds to it. */
#include "codec/compressors/compressors.h"

#define MAX_LITERALS 32
#define LONG_MATCH 7
#define WORD 8

/* `room` is at least `length`. */
static void copy_match(uint8_t *target, size_t distance, size_t length, size_t room)
{
    const uint8_t *source = target - distance;
    if (distance >= WORD && room >= length + WORD) {
        for (size_t i = 0; i < length; i += WORD)
            memcpy(target + i, source + i, WORD);
    } else if (distance == 1) {
        memset(target, *source, length);
    } else {
        for (size_t i = 0; i < length; i++)
            target[i] = source[i];
    }
}

af_expand_result af_expand_lzf(af_contexts *contexts, af_bytes stream, uint8_t *target,
                               size_t *size)
{
    (void)contexts;
    size_t capacity = *size;
    size_t done = 0;
    while (stream.size > 0) {
        size_t control = *af_take(&stream, 1).data;
        size_t kind = control / MAX_LITERALS;
        size_t operands = kind == 0 ? control + 1 : kind == LONG_MATCH ? 2 : 1;
        if (operands > stream.size)
            return AF_EXPAND_DAMAGED;
        size_t room = capacity - done;
        bool has_slack = stream.size >= MAX_LITERALS && room >= MAX_LITERALS;
        const uint8_t *operand = af_take(&stream, operands).data;
        size_t length = kind == 0 ? operands : kind + 2 + (kind == LONG_MATCH ? operand[0] : 0);
        if (length > room)
            return AF_EXPAND_NEEDS_ROOM;
        if (kind != 0) {
            size_t distance = (control % MAX_LITERALS << 8 | operand[operands - 1]) + 1;
            if (distance > done)
                return AF_EXPAND_DAMAGED;
            copy_match(target + done, distance, length, room);
        } else if (has_slack) {
            memcpy(target + done, operand, MAX_LITERALS); /* a fixed size needs no call */
        } else {
            memcpy(target + done, operand, length);
        }
        done += length;
    }
    *size = done;
    return AF_EXPANDED;
}
