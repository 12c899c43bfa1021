/* The Zarr codec "annfeed.packed", one chunk at a time, for readers and writers other than this
 * library's own. docs/internals/packed.md specifies it. The checksum is a codec of its own, and not
 * included.
 */
#ifndef ANNFEED_PACKED_H
#define ANNFEED_PACKED_H

#include "annfeed/common.h"

#define ANNFEED_ANY_SIZE SIZE_MAX

/* Borrowed, at any alignment. */
typedef struct {
    const void *data;
    size_t size;
} annfeed_bytes;

/* Scratch memory, for one thread at a time. A result lasts until the same function is called again
 * with the same packer. */
typedef struct annfeed_packer annfeed_packer;

ANNFEED_API annfeed_status annfeed_packer_create(annfeed_packer **packer, annfeed_error *error);
ANNFEED_API void annfeed_packer_free(annfeed_packer *packer);

/* The items are little-endian numbers of that type. Any values are restored bit for bit. */
ANNFEED_API annfeed_status annfeed_pack(annfeed_packer *packer, annfeed_bytes items,
                                        annfeed_dtype dtype, annfeed_bytes *chunk,
                                        annfeed_error *error);

/* `size` is the bytes that the items must take, or ANNFEED_ANY_SIZE for up to 2 GiB. A malformed
 * chunk, or one of another size, is ANNFEED_ERROR_CORRUPT. */
ANNFEED_API annfeed_status annfeed_unpack(annfeed_packer *packer, annfeed_bytes chunk, size_t size,
                                          annfeed_bytes *items, annfeed_error *error);

#endif
