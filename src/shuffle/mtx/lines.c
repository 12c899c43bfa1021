#include "shuffle/mtx/lines.h"

#include <errno.h>

#include "base/arithmetic.h"

#define MAX_LINE_BYTES AF_MIB
#define READ_BYTES (256 * AF_KIB)

annfeed_status af_lines_open(const char *path, af_lines *lines, annfeed_error *error)
{
    *lines = (af_lines){gzopen(path, "rbe"), .handed_out = 0};
    if (!lines->file)
        return af_fail_system(error, errno, "cannot open it");
    (void)gzbuffer(lines->file, READ_BYTES / 4);
    return af_buffer_resize(&lines->text, 0, error);
}

/* What could be read before a failure comes first, so that the caller knows the line. */
static annfeed_status read_more(af_lines *lines, bool *has_ended, annfeed_error *error)
{
    af_buffer *text = &lines->text;
    size_t held = text->size;
    AF_TRY(af_buffer_resize(text, held + READ_BYTES, error));
    int count = lines->is_cut ? 0 : gzread(lines->file, text->data + held, READ_BYTES), problem;
    text->size = held + (size_t)af_max(count, 0);
    *has_ended = count <= 0;
    /* Asked after every read, since the next one makes zlib 1.3.2 forget that the file was cut. */
    (void)gzerror(lines->file, &problem);
    lines->is_cut = problem == Z_BUF_ERROR;
    if (problem == Z_OK || !*has_ended)
        return ANNFEED_OK;
    if (problem == Z_ERRNO)
        return af_fail_system(error, errno, "cannot read it");
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s",
                   lines->is_cut ? "the gzip file is cut short"
                                 : "its gzip data cannot be unpacked from about here on");
}

/* Of the bytes up to the last `end` and with it; 0 if there is none. */
static size_t size_through_last(const uint8_t *bytes, size_t size, char end)
{
    while (size > 0 && bytes[size - 1] != (uint8_t)end)
        size--;
    return size;
}

/* A carriage return at the very end may have its line feed still to come. */
static size_t whole_lines_size(const af_buffer *text)
{
    size_t size = size_through_last(text->data, text->size, '\n');
    return size > 0 ? size : size_through_last(text->data, text->size - 1, '\r');
}

annfeed_status af_lines_next(af_lines *lines, af_bytes *text, annfeed_error *error)
{
    af_buffer *held = &lines->text;
    held->size -= lines->handed_out;
    memmove(held->data, held->data + lines->handed_out, held->size);
    lines->handed_out = 0;
    for (bool has_ended = false; lines->handed_out == 0 && !has_ended;) {
        if (held->size > MAX_LINE_BYTES)
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "the line is longer than %zu MiB; check that this is the right file",
                           MAX_LINE_BYTES / AF_MIB);
        AF_TRY(read_more(lines, &has_ended, error));
        if (has_ended && held->size > 0)
            AF_TRY(af_buffer_append(held, "\n", 1, error));
        lines->handed_out = has_ended ? held->size : whole_lines_size(held);
    }
    *text = (af_bytes){held->data, lines->handed_out};
    return ANNFEED_OK;
}

void af_lines_close(af_lines *lines)
{
    if (lines->file)
        (void)gzclose(lines->file);
    af_buffer_free(&lines->text);
    *lines = (af_lines){0};
}
