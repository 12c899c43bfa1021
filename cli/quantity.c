#include "quantity.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "text.h"

#define DIGITS "0123456789"

static bool read_whole_number(const char *text, uint64_t *number)
{
    errno = 0;
    *number = strtoull(text, NULL, 10);
    return errno == 0 && text[0] != '\0' && text[strspn(text, DIGITS)] == '\0';
}

/* 0 for what is no unit. */
static uint64_t unit_bytes(const char *unit)
{
    static const char prefixes[] = "kmgt";
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    const char *rest = prefix ? unit + 1 : unit;
    if (*rest && strcasecmp(rest, "b") != 0 && !(prefix && strcasecmp(rest, "ib") == 0))
        return 0;
    return prefix ? UINT64_C(1) << (10 * (prefix - prefixes + 1)) : 1;
}

static bool read_size(const char *text, uint64_t *bytes)
{
    char *end = NULL;
    double amount = strtod(text, &end);
    if (end != text + strspn(text, DIGITS "."))
        return false;
    amount *= (double)unit_bytes(end + strspn(end, " "));
    if (amount < 1 || amount >= (double)INT64_MAX)
        return false;
    *bytes = (uint64_t)amount;
    return true;
}

bool cli_parse_size(const char *name, const char *value, void *bytes)
{
    if (read_size(value, bytes))
        return true;
    cli_complain("%s takes a size such as 500MB or 1.5GB, not '%s'", name, value);
    return false;
}

bool cli_parse_extent(const char *name, const char *value, void *extent)
{
    uint64_t number = 0;
    bool has_unit = value[strspn(value, DIGITS ". ")] != '\0';
    if (has_unit ? read_size(value, &number)
                 : read_whole_number(value, &number) && number > 0 && number <= INT64_MAX) {
        *(cli_extent *)extent =
            has_unit ? (cli_extent){.bytes = number} : (cli_extent){.rows = (int64_t)number};
        return true;
    }
    cli_complain("%s takes a number of rows or a size such as 1.5GB, not '%s'", name, value);
    return false;
}

bool cli_parse_seed(const char *name, const char *value, void *seed)
{
    cli_seed *into = seed;
    into->given = read_whole_number(value, &into->value);
    if (!into->given)
        cli_complain("%s takes a whole number from 0 to %" PRIu64 ", not '%s'", name, UINT64_MAX,
                     value);
    return into->given;
}
