#include "gene_file/text_file.h"

#include <errno.h>
#include <stdio.h>

#include "base/arithmetic.h"
#include "base/utf8.h"

#define MAX_MIB 64
#define NOT_TEXT "this is %s, not plain text; %s"
#define SAVE_AS_TEXT "save it as CSV or text"

typedef enum {
    UTF8,
    UTF16_LITTLE,
    UTF16_BIG,
    LATIN1,
} encoding;

static const uint32_t invalid = UINT32_MAX;

static bool starts_with(af_bytes bytes, const char *prefix)
{
    return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

static annfeed_status refuse_known_formats(af_bytes bytes, annfeed_error *error)
{
    static const struct {
        const char *magic, *name, *advice;
    } formats[] = {
        {"PK\3\4", "an Excel workbook or another zip archive", SAVE_AS_TEXT},
        {"\xd0\xcf\x11\xe0", "an Excel workbook or another Office file", SAVE_AS_TEXT},
        {"\x1f\x8b", "a gzip file", "unpack it first"},
        {"\x89HDF", "an HDF5 file", "write the names to a text file"},
        {"{\\rtf", "rich text", SAVE_AS_TEXT},
        {"%PDF-", "a PDF file", SAVE_AS_TEXT},
    };
    for (size_t i = 0; i < AF_COUNT(formats); i++)
        if (starts_with(bytes, formats[i].magic))
            return af_fail(error, ANNFEED_ERROR_FORMAT, NOT_TEXT, formats[i].name,
                           formats[i].advice);
    return ANNFEED_OK;
}

static annfeed_status read_all(FILE *stream, af_buffer *bytes, annfeed_error *error)
{
    while (!feof(stream)) {
        char piece[4096];
        size_t size = fread(piece, 1, sizeof piece, stream);
        if (ferror(stream))
            return af_fail_system(error, errno, "cannot read it");
        AF_TRY(af_buffer_append(bytes, piece, size, error));
        AF_TRY(refuse_known_formats(af_buffer_bytes(bytes), error));
        if (bytes->size > MAX_MIB * (size_t)AF_MIB)
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "it is larger than %d MB; save only the column that is needed", MAX_MIB);
    }
    return ANNFEED_OK;
}

/* The take_ functions remove one character from bytes that are not empty. */
static uint32_t take_byte(af_bytes *rest)
{
    rest->size--;
    return *rest->data++;
}

/* The bytes are known to be well formed. */
static uint32_t take_utf8(af_bytes *rest)
{
    uint32_t code = take_byte(rest);
    if (code < 0x80)
        return code;
    size_t more = code < 0xe0 ? 1 : code < 0xf0 ? 2 : 3;
    code &= 0x3fU >> more;
    for (size_t i = 0; i < more; i++)
        code = code << 6 | (take_byte(rest) & 0x3f);
    return code;
}

static uint32_t take_unit(af_bytes *rest, encoding order)
{
    if (rest->size < 2)
        return invalid;
    uint32_t first = take_byte(rest);
    uint32_t second = take_byte(rest);
    return order == UTF16_BIG ? first << 8 | second : second << 8 | first;
}

static uint32_t take_utf16(af_bytes *rest, encoding order)
{
    uint32_t high = take_unit(rest, order);
    if (high < 0xd800 || high > 0xdfff)
        return high;
    uint32_t low = take_unit(rest, order);
    if (high > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return invalid;
    return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}

/* Windows keeps its curly quotes where Latin-1 has control codes. */
static uint32_t take_latin1(af_bytes *rest)
{
    uint32_t code = take_byte(rest);
    return code == 0x91 || code == 0x92 ? '\'' : code == 0x93 || code == 0x94 ? '"' : code;
}

static encoding detect(af_bytes bytes)
{
    size_t zeros[2] = {0};
    for (size_t i = 0; i < bytes.size; i++)
        zeros[i % 2] += bytes.data[i] == 0;
    if (starts_with(bytes, "\xfe\xff") || zeros[0] > bytes.size / 4)
        return UTF16_BIG;
    if (starts_with(bytes, "\xff\xfe") || zeros[1] > bytes.size / 4)
        return UTF16_LITTLE;
    return af_utf8_valid_size(bytes) == bytes.size ? UTF8 : LATIN1;
}

/* 0 for what is invisible: byte order marks, zero-width spaces, and the end-of-file of DOS. */
static uint32_t plain_form(uint32_t code)
{
    if (code == 0xfeff || (code >= 0x200b && code <= 0x200f) || code == 0x2060 || code == 0x1a)
        return 0;
    if (code == 0xa0 || (code >= 0x2000 && code <= 0x200a) || code == 0x202f || code == 0x3000)
        return ' ';
    if (code == '\r' || code == '\v' || code == '\f' || code == 0x2028 || code == 0x2029)
        return '\n';
    return code == 0x2018 || code == 0x2019 ? '\'' : code == 0x201c || code == 0x201d ? '"' : code;
}

static annfeed_status append_utf8(af_buffer *text, uint32_t code, annfeed_error *error)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    uint8_t bytes[4] = {(uint8_t)(leads[more] | code >> (6 * more))};
    for (size_t i = 1; i <= more; i++)
        bytes[i] = (uint8_t)(0x80 | (code >> (6 * (more - i)) & 0x3f));
    return af_buffer_append(text, bytes, more + 1, error);
}

static annfeed_status decode(af_bytes rest, af_buffer *text, annfeed_error *error)
{
    if (starts_with(rest, "\xef\xbb\xbf"))
        rest = (af_bytes){rest.data + 3, rest.size - 3};
    encoding kind = detect(rest);
    for (uint32_t previous = 0; rest.size > 0;) {
        uint32_t code = kind == UTF8     ? take_utf8(&rest)
                        : kind == LATIN1 ? take_latin1(&rest)
                                         : take_utf16(&rest, kind);
        uint32_t plain = previous == '\r' && code == '\n' ? 0 : plain_form(code);
        if (code == invalid || code == 0 ||
            (plain && plain < ' ' && plain != '\t' && plain != '\n'))
            return af_fail(error, ANNFEED_ERROR_FORMAT, NOT_TEXT, "a binary or damaged file",
                           SAVE_AS_TEXT " in UTF-8");
        if (plain)
            AF_TRY(append_utf8(text, plain, error));
        previous = code;
    }
    return append_utf8(text, 0, error);
}

annfeed_status af_text_file_read(const char *path, char **text, annfeed_error *error)
{
    *text = NULL;
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return af_fail_system(error, errno, "cannot open it");
    af_buffer bytes = {0};
    af_buffer decoded = {0};
    annfeed_status status;
    AF_CHECK(read_all(stream, &bytes, error));
    AF_CHECK(decode(af_buffer_bytes(&bytes), &decoded, error));
    *text = (char *)decoded.data;
    decoded = (af_buffer){0};
done:
    (void)fclose(stream);
    af_buffer_free(&bytes);
    af_buffer_free(&decoded);
    return status;
}
