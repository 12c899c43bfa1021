/* What a zip archive says about its members, from bytes alone. Messages give the cause, for the
 * caller to prefix. */
#ifndef AF_STORE_ZIP_DIRECTORY_H
#define AF_STORE_ZIP_DIRECTORY_H

#include "base/arithmetic.h"
#include "base/memory.h"

#define AF_ZIP_TAIL_BYTES (66 * AF_KIB) /* the end records and the longest comment */
#define AF_ZIP_HEADER_BYTES 30          /* of a local header, up to the member's name */
#define AF_MAX_ZIP_DIRECTORY_BYTES AF_GIB

enum {
    AF_ZIP_STORED = 0,
    AF_ZIP_DEFLATED = 8,
};

/* Where the central directory lies. */
typedef struct {
    uint64_t offset;
    uint64_t size;
    uint64_t count;
} af_zip_extent;

typedef struct {
    af_bytes name;
    uint64_t header_offset;
    uint64_t stored_size;
    uint64_t size;
    uint32_t crc;
    uint16_t method;
    bool is_encrypted;
} af_zip_member;

/* Sorted by name, each name once. Free `members`. */
typedef struct {
    af_zip_member *members;
    size_t count;
} af_zip_directory;

/* `tail` is the end of an archive of `file_size` bytes, and no longer than that. */
AF_MUST_USE annfeed_status af_zip_find_directory(af_bytes tail, uint64_t file_size,
                                                 af_zip_extent *extent, annfeed_error *error);

/* The names point into `bytes`, where Windows' separators are replaced. Of members with the same
 * name the last counts. A failed call may leave members to free. */
AF_MUST_USE annfeed_status af_zip_parse_directory(uint8_t *bytes, af_zip_extent extent,
                                                  af_zip_directory *directory,
                                                  annfeed_error *error);

/* The position of the first member whose name does not come before `name`. */
size_t af_zip_search(const af_zip_directory *directory, af_bytes name);

/* Where the member's data begins, given the AF_ZIP_HEADER_BYTES of its local header. False unless
 * they agree with the directory, and the data ends by `end`. */
bool af_zip_find_data(const af_zip_member *member, const uint8_t *header, uint64_t end,
                      uint64_t *offset);

#endif
