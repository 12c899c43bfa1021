#include "base/utf8.h"

/* Of a character beyond ASCII; 0 if it is cut short, overlong, a surrogate or beyond U+10FFFF. */
static size_t character_size(const uint8_t *bytes, size_t available)
{
    uint8_t lead = bytes[0];
    size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0xc2 || lead > 0xf4 || size > available)
        return 0;
    uint8_t least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    if (bytes[1] < least || bytes[1] > most)
        return 0;
    for (size_t i = 2; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
    }
    return size;
}

size_t af_utf8_valid_size(af_bytes text)
{
    size_t valid = 0;
    while (valid < text.size) {
        const uint8_t *next = text.data + valid;
        size_t size = *next < 0x80 ? 1 : character_size(next, text.size - valid);
        if (size == 0)
            break;
        valid += size;
    }
    return valid;
}
