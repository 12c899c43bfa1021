#include "load/fetch.h"

#include "base/arithmetic.h"
#include "base/pages.h"

#define PIECE_BYTES (4 * AF_MIB)

typedef struct {
    const af_object *object;
    uint64_t offset;
    size_t size;
    uint8_t *target;
    size_t list;
} piece;

/* Local ranges are widened to whole blocks. */
static size_t lead_in(const af_range *range)
{
    return range->object->store->is_remote ? 0 : range->offset % AF_DIRECT_BLOCK;
}

static size_t room_for(const af_range *range)
{
    return af_round_up(lead_in(range) + range->size, AF_DIRECT_BLOCK);
}

static annfeed_status add_pieces(af_fetch *fetch, af_range *range, size_t list, uint8_t *memory,
                                 annfeed_error *error)
{
    size_t size = lead_in(range) + range->size;
    for (size_t done = 0; done < size; done += PIECE_BYTES, fetch->piece_count++) {
        piece next = {range->object, range->offset - lead_in(range) + done,
                      af_min_size(size - done, PIECE_BYTES), memory + done, list};
        AF_TRY(af_buffer_append(&fetch->pieces, &next, sizeof next, error));
    }
    range->bytes = memory + lead_in(range);
    return ANNFEED_OK;
}

/* Without a slab it only counts. */
static annfeed_status place_ranges(af_fetch *fetch, af_ranges *lists, size_t list_count,
                                   size_t limit, annfeed_error *error)
{
    fetch->bytes = 0;
    for (size_t list = 0; list < list_count; list++) {
        for (size_t i = 0; i < af_ranges_count(&lists[list]); i++) {
            af_range *range = af_ranges_items(&lists[list]) + i;
            if (range->size > limit || fetch->bytes + room_for(range) > limit)
                continue;
            if (fetch->slab)
                AF_TRY(add_pieces(fetch, range, list, fetch->slab->memory + fetch->bytes, error));
            fetch->bytes += room_for(range);
        }
    }
    return ANNFEED_OK;
}

annfeed_status af_fetch_plan(af_fetch *fetch, af_ranges *lists, size_t list_count, size_t limit,
                             af_slab_pool *pool, annfeed_error *error)
{
    AF_TRY(place_ranges(fetch, lists, list_count, limit, error));
    if (fetch->bytes == 0)
        return ANNFEED_OK;
    af_slab_pool_begin_window(pool, fetch->bytes);
    AF_TRY(af_slab_take(pool, fetch->bytes, &fetch->slab, error));
    af_withhold_pages(fetch->slab->memory, fetch->slab->capacity);
    return place_ranges(fetch, lists, list_count, limit, error);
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
