/* Ranges of a deflate stream. It can be entered only where the 32 KiB before are known, so one pass
 * over it notes such entrances. Messages give the cause, for the caller to prefix. */
#ifndef AF_STORE_INFLATION_H
#define AF_STORE_INFLATION_H

#include "store/store.h"

typedef struct {
    const af_object *file;
    uint64_t offset;
    uint64_t stored_size;
    uint64_t size;
    af_read_tally *tally;
} af_deflated;

/* Inflates all of it, and appends entrances at least `spacing` bytes apart. */
AF_MUST_USE annfeed_status af_inflation_survey(const af_deflated *stream, uint64_t spacing,
                                               af_buffer *entrances, uint32_t *crc,
                                               annfeed_error *error);

/* The range lies within the stream's size. Without entrances, this starts at the beginning. */
AF_MUST_USE annfeed_status af_inflation_read(const af_deflated *stream, af_bytes entrances,
                                             uint64_t offset, size_t size, void *target,
                                             annfeed_error *error);

#endif
