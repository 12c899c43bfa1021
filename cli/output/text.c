#include "output/text.h"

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

cli_exit cli_report_error(const annfeed_error *error)
{
    cli_complain("%s", error->message);
    return error->status == ANNFEED_ERROR_ARGUMENT ? CLI_WRONG_USAGE : CLI_FAILURE;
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
    cli_figure figure;
    snprintf(figure.text, sizeof figure.text, "%.1f %s", amount, units[unit]);
    return figure;
}

cli_figure cli_seconds(double seconds)
{
    cli_figure figure;
    if (seconds < 1)
        snprintf(figure.text, sizeof figure.text, "%.1f ms", seconds * 1e3);
    else if (seconds < 100)
        snprintf(figure.text, sizeof figure.text, "%.2f s", seconds);
    else if (seconds < 6000)
        snprintf(figure.text, sizeof figure.text, "%.1f min", seconds / 60);
    else
        snprintf(figure.text, sizeof figure.text, "%.1f h", seconds / 3600);
    return figure;
}
