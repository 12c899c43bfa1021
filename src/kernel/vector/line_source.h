/* A span, as the copies of each architecture load from it. */
#ifndef AF_KERNEL_VECTOR_LINE_SOURCE_H
#define AF_KERNEL_VECTOR_LINE_SOURCE_H

#include "kernel/internal.h"

/* Where items are loaded from. A plane of zeros is a few zero bytes that its mask keeps the loads
 * on, so it needs neither a branch nor memory traffic. */
typedef struct {
    size_t size;
    bool planar;
    const uint8_t *items;
    const uint8_t *planes[8];
    size_t masks[8];
} af_line_source;

AF_SPECIALISED af_line_source af_line_source_at(size_t size, bool planar, const af_span *span,
                                                size_t start)
{
    static const uint8_t zeros[AF_LINE_BYTES];
    af_line_source source = {.size = size, .planar = planar};
    if (!planar) {
        source.items = span->items + start * size;
        return source;
    }
#pragma GCC unroll 8
    for (size_t b = 0; b < size; b++) {
        source.planes[b] = span->planes[b] ? span->planes[b] + start : zeros;
        source.masks[b] = span->planes[b] ? SIZE_MAX : 0;
    }
    return source;
}

AF_SPECIALISED const void *af_plane_at(const af_line_source *source, size_t plane, size_t item)
{
    return source->planes[plane] + (item & source->masks[plane]);
}

#endif
