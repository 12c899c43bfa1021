#include "gene_file/csv.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>

#include "annfeed/gene_file.h"
#include "base/arithmetic.h"

#define MAX_MIB 64
#define NOT_TEXT "this is not plain text in UTF-8; unpack it, or save it as \"CSV UTF-8\""

static annfeed_status read_bytes(const char *path, af_buffer *bytes, annfeed_error *error)
{
    /* The size of a pipe is not known, and room that is never touched costs nothing. */
    AF_TRY(af_buffer_resize(bytes, MAX_MIB * AF_MIB + 1, error));
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return af_fail_system(error, errno, "cannot open it");
    bytes->size = fread(bytes->data, 1, bytes->size, stream);
    int failure = ferror(stream) ? errno : 0;
    (void)fclose(stream);
    if (failure)
        return af_fail_system(error, failure, "cannot read it");
    if (bytes->size > MAX_MIB * AF_MIB)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it is larger than %d MB; save only the column that is needed", MAX_MIB);
    return ANNFEED_OK;
}

/* What Excel saves as "Unicode text". */
static annfeed_status convert_utf16(af_buffer *text, annfeed_error *error)
{
    af_buffer utf8 = {0};
    AF_TRY(af_buffer_resize(&utf8, 2 * text->size, error));
    char *from = (char *)text->data, *to = (char *)utf8.data;
    size_t room = utf8.size;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter != -1) {
        (void)iconv(converter, &from, &text->size, &to, &room);
        (void)iconv_close(converter);
    }
    bool is_whole = text->size == 0;
    utf8.size -= room;
    af_buffer_free(text);
    *text = utf8;
    return is_whole ? ANNFEED_OK : af_fail(error, ANNFEED_ERROR_FORMAT, NOT_TEXT);
}

/* The one that most lines have outside quotes, or else the earliest of these, as decimal commas go
 * with tabs and semicolons. A space counts only between quotes, where R's write.table puts it. */
static char find_delimiter(const char *text)
{
    static const char delimiters[] = "\t;, ";
    int lines[sizeof delimiters] = {0};
    size_t best = 0;
    for (size_t i = 0; delimiters[i]; i++) {
        bool is_quoted = false, is_counted = false;
        for (const char *at = text; *at; at++) {
            is_quoted ^= *at == '"';
            if (*at == '\n' || *at == '\r')
                is_quoted = is_counted = false;
            if (*at != delimiters[i] || is_quoted || is_counted)
                continue;
            is_counted = *at != ' ' || (at > text && at[-1] == '"' && at[1] == '"');
            lines[i] += is_counted;
        }
        best = lines[i] > lines[best] ? i : best;
    }
    return delimiters[best];
}

/* Moves the text between the quotes to `*end`. Returns what follows, or NULL if they stay open. */
static char *unquote(char *at, char **end)
{
    for (at++; at[0] != '"' || at[1] == '"'; at++) {
        if (*at == '\0')
            return NULL;
        at += *at == '"';
        *(*end)++ = *at;
    }
    return at + 1;
}

bool annfeed_name_needs_apostrophe(const char *name)
{
    const char *rest = name + strspn(name, "'");
    return *rest && (strchr("=+-@ \t\r\n", *rest) || strchr(" \t", rest[strlen(rest) - 1]));
}

static const char *trim(char *start, char *end)
{
    *end = '\0';
    if (*start == '\'' && annfeed_name_needs_apostrophe(start))
        return start + 1;
    while (end > start && strchr(" \t", end[-1]))
        end--;
    *end = '\0';
    return start + strspn(start, " \t");
}

static annfeed_status split(char *at, af_csv *csv, annfeed_error *error)
{
    const char stops[] = {find_delimiter(at), '\r', '\n', '\0'};
    const char *padding = stops[0] == ' ' ? "" : " ";
    af_csv_field field = {.row = csv->rows};
    for (char stop = '\n'; stop != '\0'; at++) {
        char *start = at + strspn(at, padding), *end = start;
        at = *start == '"' ? unquote(start, &end) : (end += strcspn(start, stops));
        if (!at || !strchr(stops, *(at += strspn(at, padding))))
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "line %d: the quotes do not pair up; close or remove the one there",
                           field.row + 1);
        at += at[0] == '\r' && at[1] == '\n';
        stop = *at;
        field.text = trim(start, end);
        if (*field.text)
            AF_TRY(af_buffer_append(&csv->fields, &field, sizeof field, error));
        field.row += stop != stops[0];
        field.column = stop == stops[0] ? field.column + 1 : 0;
    }
    csv->rows = field.row - 1;
    return ANNFEED_OK;
}

annfeed_status af_csv_split(af_csv *csv, annfeed_error *error)
{
    af_buffer *text = &csv->text;
    if (memchr(text->data, '\0', text->size))
        return af_fail(error, ANNFEED_ERROR_FORMAT, NOT_TEXT);
    AF_TRY(af_buffer_append(text, "", 1, error));
    char *start = (char *)text->data;
    return split(strncmp(start, "\xef\xbb\xbf", 3) == 0 ? start + 3 : start, csv, error);
}

bool af_is_utf16(af_bytes start)
{
    return start.size >= 2 && (af_load16(start.data) == 0xfeff || af_load16(start.data) == 0xfffe);
}

annfeed_status af_csv_read(const char *path, af_csv *csv, annfeed_error *error)
{
    AF_TRY(read_bytes(path, &csv->text, error));
    if (af_is_utf16(af_buffer_bytes(&csv->text)))
        AF_TRY(convert_utf16(&csv->text, error));
    return af_csv_split(csv, error);
}
