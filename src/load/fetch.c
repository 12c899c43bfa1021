#include "load/fetch.h"

#include "base/arithmetic.h"
#include "base/platform.h"

#define PIECE_BYTES (4 * AF_MIB)

typedef struct {
    const af_object *object;
    uint64_t offset;
    size_t size;
    uint8_t *target;
    size_t list;
} piece;

typedef struct {
    af_range *range;
    size_t list;
} listed;

/* Local ranges are widened to whole blocks. */
static size_t block_size(const af_range *range)
{
    return range->object->store->is_remote ? 1 : AF_DIRECT_BLOCK;
}

static int compare_places(const void *first, const void *second)
{
    const af_range *a = ((const listed *)first)->range, *b = ((const listed *)second)->range;
    if (a->object->store != b->object->store)
        return (uintptr_t)a->object->store > (uintptr_t)b->object->store ? 1 : -1;
    int order = a->object == b->object ? 0 : strcmp(a->object->key, b->object->key);
    return order ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

/* Takes bytes from .. end - 1 of the range's object. */
static annfeed_status add_pieces(af_fetch *fetch, listed item, uint64_t from, uint64_t end,
                                 uint8_t *memory, annfeed_error *error)
{
    for (uint64_t at = from; at < end; at += PIECE_BYTES, fetch->piece_count++) {
        piece next = {item.range->object, at, af_min_size(end - at, PIECE_BYTES),
                      memory + (at - from), item.list};
        AF_TRY(af_buffer_append(&fetch->pieces, &next, sizeof next, error));
    }
    return ANNFEED_OK;
}

/* Each of these overlapping ranges becomes all of them, since a chunk in which two requests meet
 * is decoded by either. */
static void unite(const listed *items, size_t count, uint64_t end)
{
    for (size_t i = 0; i < count; i++) {
        af_range *range = items[i].range;
        if (range->bytes) {
            range->bytes = items[0].range->bytes;
            range->offset = items[0].range->offset;
            range->size = af_min_size(end, range->object->size) - range->offset;
        }
    }
}

/* Ranges that overlap share their memory, so no byte is read twice. Without a slab it only counts.
 */
static annfeed_status place_ranges(af_fetch *fetch, const listed *items, size_t count, size_t limit,
                                   annfeed_error *error)
{
    const af_object *object = NULL;
    uint64_t reached = 0; /* in that object; it lies at fetch->bytes in the slab */
    size_t first = 0;     /* of the ranges that overlap */
    fetch->bytes = 0;
    for (size_t i = 0; i < count; i++) {
        af_range *range = items[i].range;
        size_t block = block_size(range);
        bool overlaps = object && range->offset < reached && af_object_is(object, range->object);
        uint64_t from = overlaps ? reached : range->offset - range->offset % block;
        uint64_t end = af_max_size(af_round_up(range->offset + range->size, block), from);
        size_t start = overlaps ? fetch->bytes : af_round_up(fetch->bytes, block);
        if (end - from > limit || start + (end - from) > limit)
            continue;
        if (!overlaps) {
            unite(items + first, i - first, reached);
            first = i;
        }
        if (fetch->slab) {
            uint8_t *memory = fetch->slab->memory + start;
            AF_TRY(add_pieces(fetch, items[i], from, af_min_size(end, range->object->size), memory,
                              error));
            range->bytes = memory + (int64_t)(range->offset - from);
        }
        object = range->object;
        reached = end;
        fetch->bytes = start + (end - from);
    }
    unite(items + first, count - first, reached);
    return ANNFEED_OK;
}

annfeed_status af_fetch_plan(af_fetch *fetch, af_ranges *lists, size_t list_count, size_t limit,
                             af_slab_pool *pool, annfeed_error *error)
{
    size_t count = 0;
    for (size_t list = 0; list < list_count; list++)
        count += af_ranges_count(&lists[list]);
    listed *items;
    AF_TRY(AF_NEW(items, count, error));
    for (size_t list = 0, at = 0; list < list_count; list++) {
        for (size_t i = 0; i < af_ranges_count(&lists[list]); i++)
            items[at++] = (listed){af_ranges_items(&lists[list]) + i, list};
    }
    qsort(items, count, sizeof *items, compare_places);
    annfeed_status status;
    AF_CHECK(place_ranges(fetch, items, count, limit, error));
    if (fetch->bytes > 0) {
        af_slab_pool_begin_window(pool, fetch->bytes);
        AF_CHECK(af_slab_take(pool, fetch->bytes, &fetch->slab, error));
        af_withhold_pages(fetch->slab->memory, fetch->slab->capacity);
        status = place_ranges(fetch, items, count, limit, error);
    }
done:
    free(items);
    return status;
}

annfeed_status af_fetch_piece(const af_fetch *fetch, int64_t number, af_read_tally *tally,
                              size_t *list, annfeed_error *error)
{
    const piece *wanted = (const piece *)fetch->pieces.data + number;
    *list = wanted->list;
    return af_object_read_direct(wanted->object, wanted->offset, wanted->size, wanted->target,
                                 tally, error);
}

void af_fetch_free(af_fetch *fetch)
{
    af_slab_release(fetch->slab);
    af_buffer_free(&fetch->pieces);
    *fetch = (af_fetch){0};
}
