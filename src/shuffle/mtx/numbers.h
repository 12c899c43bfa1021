/* Numbers in a line of text, which must end in a line feed or a carriage return. Each function
 * returns what follows the number, or NULL if there is none. */
#ifndef AF_SHUFFLE_MTX_NUMBERS_H
#define AF_SHUFFLE_MTX_NUMBERS_H

#include "base/memory.h"

#define AF_MAX_DIGITS 18

static inline bool af_is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static inline const char *af_parse_whole(const char *text, int64_t *number)
{
    const char *at = text;
    uint64_t sum = 0;
    for (; af_is_digit(*at); at++)
        sum = sum * 10 + (uint64_t)(*at - '0');
    *number = (int64_t)sum;
    return at == text || at - text > AF_MAX_DIGITS ? NULL : at;
}

/* Rounds as strtod does, whatever the locale. */
const char *af_parse_real(const char *text, double *number);

#endif
