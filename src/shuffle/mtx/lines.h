/* A text file, gzipped or not, some whole lines at a time. Messages do not name the file. */
#ifndef AF_SHUFFLE_MTX_LINES_H
#define AF_SHUFFLE_MTX_LINES_H

#include <zlib.h>

#include "base/memory.h"

/* The zero value can be closed, as can what a failed call leaves. */
typedef struct {
    gzFile file;
    af_buffer text;
    size_t handed_out; /* of the text */
    bool is_cut;
} af_lines;

AF_MUST_USE annfeed_status af_lines_open(const char *path, af_lines *lines, annfeed_error *error);

/* Lasts until the next call, and is empty only at the end. Its last byte is a line feed or a
 * carriage return, also where the file's is not. */
AF_MUST_USE annfeed_status af_lines_next(af_lines *lines, af_bytes *text, annfeed_error *error);
void af_lines_close(af_lines *lines);

#endif
