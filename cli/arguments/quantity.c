#include "arguments/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "annfeed/annfeed.h"
#include "arguments/options.h"

#define DIGITS "0123456789"
#define SPACES " \t\r\n"

bool cli_read_whole_number(const char *text, uint64_t *number)
{
    text += strspn(text, SPACES);
    text += *text == '+';
    size_t leading = strspn(text, DIGITS);
    bool may_be_grouped = leading <= 3 && *text != '0';
    for (*number = 0; isdigit((unsigned char)*text);) {
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *text++ - '0', number))
            return false;
        text += may_be_grouped && (*text == ',' || *text == '_') && strspn(text + 1, DIGITS) == 3;
    }
    return leading > 0 && text[strspn(text, SPACES)] == '\0';
}

void cli_parse_size(const char *name, const char *value, void *bytes)
{
    uint64_t *into = bytes;
    *into = annfeed_parse_size(value);
    if (*into == 0)
        CLI_REFUSE("%s takes a size such as 500MB or 1.5GB, not '%s'", name, value);
}

static bool has_unit(const char *value)
{
    while (*value && !isalpha((unsigned char)*value))
        value++;
    return *value != '\0';
}

void cli_parse_extent(const char *name, const char *value, void *extent)
{
    cli_extent *into = extent;
    uint64_t rows = 0;
    *into = (cli_extent){0};
    if (has_unit(value))
        into->bytes = annfeed_parse_size(value);
    else if (cli_read_whole_number(value, &rows) && rows <= INT64_MAX)
        into->rows = (int64_t)rows;
    if (into->rows == 0 && into->bytes == 0)
        CLI_REFUSE("%s takes a number of rows or a size such as 1.5GB, not '%s'", name, value);
}

void cli_parse_seed(const char *name, const char *value, void *seed)
{
    cli_seed *into = seed;
    into->given = cli_read_whole_number(value, &into->value);
    if (!into->given)
        CLI_REFUSE("%s takes a whole number from 0 to %" PRIu64 ", not '%s'", name, UINT64_MAX,
                   value);
}
