/* Zip archives in memory, written as on Windows. */
#ifndef TESTS_SUPPORT_ZIP_FILES_H
#define TESTS_SUPPORT_ZIP_FILES_H

#include "store/zip_directory.h"

typedef struct {
    bool is_zip64;
    af_buffer bytes;
    af_buffer directory;
    uint64_t count;
} zip_file;

/* `stream` is written as it is, whatever the member claims. */
void zip_add_stream(zip_file *zip, af_zip_member member, const uint8_t *stream);
void zip_add(zip_file *zip, const char *name, uint16_t method, af_bytes contents);

/* Adds the marker that makes "top" the root, and the directory. Leaves `bytes` to free. */
void zip_finish(zip_file *zip);

bool zip_is_marker(af_bytes name);

#endif
