/* Counts, and the gaps between a row's indices, nearly always fit a byte. Storing them so is as
 * small as compressing them and many times as quick. The form is a byte for each item of four
 * bytes, and then, whole, the items that no byte can stand for. */
#ifndef AF_EXTSORT_SMALL_NUMBERS_H
#define AF_EXTSORT_SMALL_NUMBERS_H

#include "base/memory.h"

/* What a byte holds. */
typedef enum {
    AF_SMALL_NONE, /* the items are not in this form */
    AF_SMALL_INTEGER,
    AF_SMALL_FLOAT,
    AF_SMALL_GAP, /* from the integer before it */
} af_small_kind;

af_small_kind af_small_kind_of(annfeed_dtype dtype, bool mostly_ascend);

/* `target` has room for twice `count` bytes. Returns the size, or 0 if too few items are small. */
size_t af_small_write(af_small_kind kind, const void *items, size_t count, uint8_t *target);

/* Decodes items first .. end - 1 of `count`; false if `stored` is too short. */
bool af_small_read(af_small_kind kind, af_bytes stored, size_t count, size_t first, size_t end,
                   void *target);

#endif
