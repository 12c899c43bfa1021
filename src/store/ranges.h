/* The byte ranges that one task will read: first listed, then fetched by other threads, and then
 * used where they lie. */
#ifndef AF_STORE_RANGES_H
#define AF_STORE_RANGES_H

#include "base/arithmetic.h"
#include "store/store.h"

/* Reading across a gap this small costs less than a second system call. */
#define AF_BRIDGED_GAP_BYTES (16 * AF_KIB)

typedef struct {
    af_object *object; /* the list's own copy, which neighbours share */
    uint64_t offset;
    uint64_t size;
    const uint8_t *bytes; /* NULL unless it has been fetched */
} af_range;

/* The zero value is empty. */
typedef struct {
    af_buffer items;
    size_t object_count;
    size_t last_found;
} af_ranges;

static inline af_range *af_ranges_items(const af_ranges *ranges)
{
    return (af_range *)ranges->items.data;
}

static inline size_t af_ranges_count(const af_ranges *ranges)
{
    return ranges->items.size / sizeof(af_range);
}

/* Extends the last range if it is near. A range that is left out, because it lies past the end or
 * the list is too long, is simply read later. */
void af_ranges_add(af_ranges *ranges, const af_object *object, uint64_t offset, uint64_t size);

/* Whether the last range ends beyond that offset of the object. */
bool af_ranges_have_passed(const af_ranges *ranges, const af_object *object, uint64_t offset);

/* NULL unless all those bytes have been fetched. */
const uint8_t *af_ranges_find(af_ranges *ranges, const af_object *object, uint64_t offset,
                              uint64_t size);

/* Starts readahead for them all. */
void af_ranges_readahead(const af_ranges *ranges, af_read_tally *tally);

void af_ranges_free(af_ranges *ranges);

#endif
