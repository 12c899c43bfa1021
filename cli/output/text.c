#include "output/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

void *cli_allocated(void *memory)
{
    if (!memory) {
        fputs("annfeed: out of memory\n", stderr);
        exit(CLI_FAILURE);
    }
    return memory;
}

/* In a list, where a leak checker finds it. */
void *cli_lasting(void *memory)
{
    static struct kept {
        void *memory;
        struct kept *before;
    } * last;
    struct kept *added = cli_allocated(malloc(sizeof *added));
    *added = (struct kept){cli_allocated(memory), last};
    last = added;
    return memory;
}

char *cli_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    return cli_allocated(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

void cli_complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = cli_vformat(format, arguments);
    va_end(arguments);
    fflush(stdout); /* keeps the order where both go to one place */
    fputs("annfeed: ", stderr);
    cli_print_escaped(stderr, message);
    fputc('\n', stderr);
    free(message);
}

void cli_finish(cli_exit result)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        cli_complain("cannot write the output: %s", strerror(errno));
        result = CLI_FAILURE;
    }
    exit((int)result);
}

void cli_require(annfeed_status status, const annfeed_error *error)
{
    if (status == ANNFEED_OK)
        return;
    cli_complain("%s", error->message);
    cli_finish(status == ANNFEED_ERROR_ARGUMENT ? CLI_WRONG_USAGE : CLI_FAILURE);
}

static bool is_printable(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool separates_or_reorders = code == 0x61c || code == 0x200e || code == 0x200f ||
                                 (code >= 0x2028 && code <= 0x202e) ||
                                 (code >= 0x2066 && code <= 0x2069);
    return !control && !separates_or_reorders;
}

cli_character cli_first_character(const char *text, size_t size)
{
    static const uint32_t least_code[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    const cli_character invalid = {.code = bytes[0], .size = 1};
    size_t length = bytes[0] < 0x80 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    if ((bytes[0] & 0xc0) == 0x80 || bytes[0] > 0xf4 || length > size)
        return invalid;
    uint32_t code = length == 1 ? bytes[0] : bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return invalid;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    if (code < least_code[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        return invalid;
    return (cli_character){code, length, true, is_printable(code)};
}

size_t cli_print_escaped(FILE *stream, const char *text)
{
    size_t columns = 0;
    for (const char *end = text + strlen(text); text < end;) {
        cli_character character = cli_first_character(text, (size_t)(end - text));
        char shown[16] = {0};
        if (character.printable) {
            memcpy(shown, text, character.size);
            int width = wcwidth((wchar_t)character.code);
            columns += width < 0 ? 1 : (size_t)width;
        } else {
            snprintf(shown, sizeof shown, character.size == 1 ? "\\x%02" PRIx32 : "\\u%04" PRIx32,
                     character.code);
            columns += strlen(shown);
        }
        if (stream)
            fputs(shown, stream);
        text += character.size;
    }
    return columns;
}

cli_figure cli_format(const char *format, ...)
{
    cli_figure figure;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(figure.text, sizeof figure.text, format, arguments);
    va_end(arguments);
    return figure;
}

cli_figure cli_count(int64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    cli_figure figure = {{0}};
    char *out = figure.text;
    for (int i = 0; i < length; i++) {
        *out++ = digits[i];
        if (i + 1 < length && (length - i) % 3 == 1 && digits[i] != '-')
            *out++ = ',';
    }
    return figure;
}

cli_figure cli_bytes(int64_t bytes)
{
    static const char *const units[] = {"kB", "MB", "GB", "TB"};
    double amount = (double)bytes / 1e3;
    size_t unit = 0;
    for (; amount >= 1e3 && unit + 1 < sizeof units / sizeof *units; unit++)
        amount /= 1e3;
    return cli_format("%.1f %s", amount, units[unit]);
}

cli_figure cli_seconds(double seconds)
{
    if (seconds < 1)
        return cli_format("%.1f ms", seconds * 1e3);
    if (seconds < 100)
        return cli_format("%.2f s", seconds);
    if (seconds < 6000)
        return cli_format("%.1f min", seconds / 60);
    return cli_format("%.1f h", seconds / 3600);
}
