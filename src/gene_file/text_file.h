/* Reads a small text file that a person saved, whatever its encoding. */
#ifndef AF_GENE_FILE_TEXT_FILE_H
#define AF_GENE_FILE_TEXT_FILE_H

#include "base/memory.h"

/* Decodes UTF-8 or UTF-16, with or without a byte order mark, and else Latin-1. The result, to be
 * freed, is UTF-8 with "\n" ending lines, and plain spaces and quotes for typographic ones. The
 * message of a failure does not name the path. */
AF_MUST_USE annfeed_status af_text_file_read(const char *path, char **text, annfeed_error *error);

#endif
