#include "store/ranges.h"

/* And this one less than a second request to a server. */
#define REMOTE_GAP_BYTES (256 * AF_KIB)

enum {
    MAX_OBJECTS = 1024 /* of one list; each takes a KiB */
};

void af_ranges_add(af_ranges *ranges, const af_object *object, uint64_t offset, uint64_t size)
{
    if (size == 0 || !af_object_holds(object, offset, size))
        return;
    size_t count = af_ranges_count(ranges);
    af_range *last = count ? af_ranges_items(ranges) + count - 1 : NULL;
    uint64_t gap = object->store->is_remote ? REMOTE_GAP_BYTES : AF_BRIDGED_GAP_BYTES;
    bool shares = last && af_object_is(last->object, object);
    if (shares && offset >= last->offset && offset <= last->offset + last->size + gap) {
        if (offset + size > last->offset + last->size)
            last->size = offset + size - last->offset;
        return;
    }
    af_range range = {shares ? last->object : NULL, offset, size, NULL};
    if (!shares &&
        (ranges->object_count == MAX_OBJECTS || AF_NEW(range.object, 1, NULL) != ANNFEED_OK))
        return;
    if (!shares)
        *range.object = *object;
    if (af_buffer_append(&ranges->items, &range, sizeof range, NULL) == ANNFEED_OK)
        ranges->object_count += !shares;
    else if (!shares)
        free(range.object);
}

bool af_ranges_have_passed(const af_ranges *ranges, const af_object *object, uint64_t offset)
{
    size_t count = af_ranges_count(ranges);
    const af_range *last = count ? af_ranges_items(ranges) + count - 1 : NULL;
    return last && last->offset + last->size > offset && af_object_is(last->object, object);
}

/* They are wanted in nearly the order in which they were listed. */
const uint8_t *af_ranges_find(af_ranges *ranges, const af_object *object, uint64_t offset,
                              uint64_t size)
{
    size_t count = af_ranges_count(ranges);
    for (size_t i = 0; i < count; i++) {
        size_t number = (ranges->last_found + i) % count;
        const af_range *range = af_ranges_items(ranges) + number;
        if (offset >= range->offset && size <= range->size &&
            offset - range->offset <= range->size - size && af_object_is(range->object, object)) {
            ranges->last_found = number;
            return range->bytes ? range->bytes + (offset - range->offset) : NULL;
        }
    }
    return NULL;
}

void af_ranges_readahead(const af_ranges *ranges, af_read_tally *tally)
{
    const af_range *range = af_ranges_items(ranges);
    for (size_t i = 0; i < af_ranges_count(ranges); i++)
        af_object_readahead(range[i].object, range[i].offset, range[i].size, tally);
}

void af_ranges_free(af_ranges *ranges)
{
    const af_range *range = af_ranges_items(ranges);
    for (size_t i = 0, count = af_ranges_count(ranges); i < count; i++) {
        if (i + 1 == count || range[i + 1].object != range[i].object)
            free(range[i].object);
    }
    af_buffer_free(&ranges->items);
    *ranges = (af_ranges){0};
}
