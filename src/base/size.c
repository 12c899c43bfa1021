/* Sizes as people type them, without strtod, which follows the locale. */
#include <string.h>
#include <strings.h>

#include "base/names.h"

#define DIGITS "0123456789"
#define LARGEST (UINT64_C(1) << 62)

/* Text from a web page or a word processor has spaces that do not break. */
static const char *after_spaces(const char *text)
{
    static const char *const spaces[] = {" ", "\t", "\r", "\n", "\v", "\f", "\u00a0", "\u202f"};
    for (size_t i = 0; i < AF_COUNT(spaces);) {
        bool found = af_starts_with(text, spaces[i]);
        text += found ? strlen(spaces[i]) : 0;
        i = found ? 0 : i + 1;
    }
    return text;
}

/* Whether the text is these two parts in any case, and then only spaces. */
static bool spells(const char *text, const char *prefix, const char *ending)
{
    size_t split = strlen(prefix);
    return strncasecmp(text, prefix, split) == 0 &&
           strncasecmp(text + split, ending, strlen(ending)) == 0 &&
           *after_spaces(text + split + strlen(ending)) == '\0';
}

/* 0 for what is no unit. */
static uint64_t unit_bytes(const char *unit)
{
    static const char *const prefixes[][4] = {
        {"", "", "", ""},
        {"k", "ki", "kilo", "kibi"},
        {"m", "mi", "mega", "mebi"},
        {"g", "gi", "giga", "gibi"},
        {"t", "ti", "tera", "tebi"},
        {"p", "pi", "peta", "pebi"},
    };
    for (size_t power = 0; power < AF_COUNT(prefixes); power++)
        for (size_t form = 0; form < AF_COUNT(prefixes[0]); form++) {
            const char *prefix = prefixes[power][form];
            bool is_short = strlen(prefix) <= 2;
            if (spells(unit, prefix, "byte") || spells(unit, prefix, "bytes") ||
                (is_short && (spells(unit, prefix, "") || spells(unit, prefix, "b"))))
                return UINT64_C(1) << (10 * power);
        }
    return 0;
}

uint64_t annfeed_parse_size(const char *text)
{
    const char *whole = after_spaces(text);
    const char *point = whole + strspn(whole, DIGITS);
    const char *fraction = point + (*point == '.');
    const char *end = fraction + strspn(fraction, DIGITS);
    uint64_t unit = unit_bytes(after_spaces(end));
    uint64_t bytes = 0;
    for (const char *digit = whole; digit < point; digit++) {
        uint64_t added = (uint64_t)(*digit - '0') * unit;
        if (bytes > (LARGEST - added) / 10)
            return LARGEST;
        bytes = bytes * 10 + added;
    }
    /* From the last digit on, rounding down at each step gives the same as doing so once. */
    uint64_t part = 0;
    while (end > fraction)
        part = ((uint64_t)(*--end - '0') * unit + part) / 10;
    return bytes + part < LARGEST ? bytes + part : LARGEST;
}
